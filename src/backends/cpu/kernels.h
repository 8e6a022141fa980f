// The operators that the cpu back end takes. Declaring a `lower` here is all the registration that one needs.
//
// Each file named below plans in ordinary code, and calls the vector loops of simd/ through tables of functions.
#pragma once

#include <optional>

#include "backends/cpu/isa.h"
#include "backends/cpu/weights.h"
#include "ir/layer_set.h"
#include "runtime/backend.h"

namespace stretto::cpu {

/// What all kernels of one engine share. It outlives them.
struct Machine {
  Isa isa;
  WeightCache weights;
  /// What the constant weights of products are stored in, but for those of `keep_f32`.
  DType precision = DType::kF32;
  LayerSet keep_f32;

  /// The cache, if that input of the node is a constant.
  WeightCache* cache_for(const Node& node, size_t input) {
    return node.input(input)->constant() != nullptr ? &weights : nullptr;
  }
};

inline bool is_f32(const Node& node) { return node.input(0)->dtype() == DType::kF32; }

using MaybeKernel = std::optional<Kernel>;

// sources.cc
MaybeKernel lower(const op::Sizes& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Iota& op, const Node& node, Machine& machine);

// elementwise.cc
MaybeKernel lower(const op::Unary& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Binary& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Select& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Cast& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Chain& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Quantize& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Dequantize& op, const Node& node, Machine& machine);
MaybeKernel lower_quantized_chain(const Node& node, Machine& machine);

// movement.cc
MaybeKernel lower(const op::Bitcast& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Transpose& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Slice& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Expand& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Concat& op, const Node& node, Machine& machine);

// pad.cc
MaybeKernel lower(const op::Pad& op, const Node& node, Machine& machine);

// gather.cc
MaybeKernel lower(const op::Gather& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::GatherElements& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::GatherNd& op, const Node& node, Machine& machine);

// scatter.cc
MaybeKernel lower(const op::ScatterElements& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::ScatterNd& op, const Node& node, Machine& machine);

// non_zero.cc
MaybeKernel lower(const op::NonZero& op, const Node& node, Machine& machine);

// reduce.cc
MaybeKernel lower(const op::Reduce& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::Cumulative& op, const Node& node, Machine& machine);

// top_k.cc
MaybeKernel lower(const op::TopK& op, const Node& node, Machine& machine);

// normalize.cc
MaybeKernel lower(const op::Softmax& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::LayerNorm& op, const Node& node, Machine& machine);

// group_norm.cc
MaybeKernel lower(const op::GroupNorm& op, const Node& node, Machine& machine);

// matmul.cc
MaybeKernel lower(const op::MatMul& op, const Node& node, Machine& machine);

// conv.cc
MaybeKernel lower(const op::Conv& op, const Node& node, Machine& machine);

// conv_transpose.cc
MaybeKernel lower(const op::ConvTranspose& op, const Node& node, Machine& machine);

// int8/quantized.cc
MaybeKernel lower(const op::Quantized& op, const Node& node, Machine& machine);

// narrow_matmul.cc
/// A Quantized MatMul whose left operand is float32.
MaybeKernel lower_weight_only(const Node& node, Machine& machine);

// pool.cc
MaybeKernel lower(const op::Pool& op, const Node& node, Machine& machine);

// attention.cc
MaybeKernel lower(const op::Attention& op, const Node& node, Machine& machine);

// recurrent.cc
MaybeKernel lower(const op::Recurrent& op, const Node& node, Machine& machine);

// resize.cc
MaybeKernel lower(const op::Resize& op, const Node& node, Machine& machine);

// sample.cc
MaybeKernel lower(const op::GridSample& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::RoiAlign& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::EmbeddingBag& op, const Node& node, Machine& machine);

// nms.cc
MaybeKernel lower(const op::Nms& op, const Node& node, Machine& machine);

// detection_boxes.cc
MaybeKernel lower(const op::PriorBoxes& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::DecodeBoxes& op, const Node& node, Machine& machine);

// detection.cc
MaybeKernel lower(const op::MulticlassNms& op, const Node& node, Machine& machine);
MaybeKernel lower(const op::DetectionOutput& op, const Node& node, Machine& machine);

// detection_search.cc
MaybeKernel lower(const op::FindCandidates& op, const Node& node, Machine& machine);

}  // namespace stretto::cpu
