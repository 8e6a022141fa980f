// Which nodes oneDNN can run, and what they are in its terms.
#pragma once

#include <optional>
#include <vector>

#include "backends/onednn/library.h"
#include "runtime/backend.h"

namespace stretto::onednn {

/// A product with constant weights, before its sizes are known.
struct Layer {
  Problem problem;  ///< Without its operator, sizes and threads.
  /// The activation is one of these: oneDNN's, or one that follows it.
  op::Unary fused;
  op::Unary after;

  /// For integers, one of each for every output.
  std::vector<float> weight_scales;
  std::vector<float> bias;
  /// For integers, the inputs that hold the scale and the zero point of x.
  size_t scale_input = 0;
  size_t zero_input = 0;

  Problem at(const Site& site) const;
  Operands operands(const Frame& frame, const void* packed_weights) const;
};

/// Nothing for a node that is left to cpu. One in float32 is computed in `precision`.
std::optional<Layer> layer_of(const Node& node, DType precision, const Module& module, Kernels kernels);

}  // namespace stretto::onednn
