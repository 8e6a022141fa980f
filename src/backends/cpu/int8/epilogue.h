// From the sums of an int8 layer to its results: scales, bias, residual, activation and requantisation.
#pragma once

#include <memory>

#include "backends/cpu/int8/grids.h"
#include "backends/cpu/simd/byte_rows.h"
#include "backends/cpu/typed_rows.h"
#include "runtime/backend.h"

namespace stretto::cpu {

/// Some rows and columns of a layer's sums, in a buffer with kByteRowSlack to spare.
struct SumBlock {
  void* sums;
  bool floats;  ///< Otherwise they are int32.
  int64_t stride;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
  const float* row_scales = nullptr;  ///< For these rows; null for 1.
};

class Epilogue {
 public:
  /// `scales` has what one unit of each column's sum stands for. Null if the node's bias, or the parameters of its
  /// residual or result, are not constants that this takes.
  static std::shared_ptr<const Epilogue> make(Isa isa, const Node& node, const op::Unary& activation,
                                              std::vector<float> scales);

  /// Writes the block's part of the frame's output, and may overwrite the sums.
  void run(const Frame& frame, const SumBlock& block) const;

  Epilogue(Isa isa, const op::Unary& activation, std::vector<float> scales, std::vector<float> bias,
           std::optional<Grid> residual, Grid result);

 private:
  const ByteKernels* kernels_;
  Activation activation_;
  int64_t columns_;
  std::vector<float> scales_;
  std::vector<float> bias_;
  std::optional<Grid> residual_;
  Grid result_;
  /// Whether an activation other than a clamp needs the real numbers, before they are quantised.
  bool in_two_steps_;
  Rescale settings_{};
};

}  // namespace stretto::cpu
