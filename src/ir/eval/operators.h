// One plain implementation for each operator that is neither fused nor dynamic. The shape rule has passed, and the
// outputs are allocated and not all empty.
#pragma once

#include <span>

#include "ir/ops.h"

namespace stretto::eval {

using Tensors = std::span<const Tensor>;

// elementwise.cc
void run(const op::Sizes& op, Tensors in, Tensors out);
void run(const op::Iota& op, Tensors in, Tensors out);
void run(const op::Unary& op, Tensors in, Tensors out);
void run(const op::Binary& op, Tensors in, Tensors out);
void run(const op::Select& op, Tensors in, Tensors out);
void run(const op::Cast& op, Tensors in, Tensors out);

// movement.cc
void copy_bytes(const Tensor& from, const Tensor& to);
void run(const op::Bitcast& op, Tensors in, Tensors out);
void run(const op::Reshape& op, Tensors in, Tensors out);
void run(const op::Transpose& op, Tensors in, Tensors out);
void run(const op::Slice& op, Tensors in, Tensors out);
void run(const op::Concat& op, Tensors in, Tensors out);
void run(const op::Expand& op, Tensors in, Tensors out);
void run(const op::Pad& op, Tensors in, Tensors out);

// indexing.cc
void run(const op::Gather& op, Tensors in, Tensors out);
void run(const op::GatherElements& op, Tensors in, Tensors out);
void run(const op::GatherNd& op, Tensors in, Tensors out);
void run(const op::ScatterElements& op, Tensors in, Tensors out);
void run(const op::ScatterNd& op, Tensors in, Tensors out);
void run(const op::NonZero& op, Tensors in, Tensors out);

// reductions.cc
void run(const op::Reduce& op, Tensors in, Tensors out);
void run(const op::Cumulative& op, Tensors in, Tensors out);
void run(const op::TopK& op, Tensors in, Tensors out);

// matrices.cc
void run(const op::MatMul& op, Tensors in, Tensors out);
void run(const op::Determinant& op, Tensors in, Tensors out);

// windows.cc
void run(const op::Conv& op, Tensors in, Tensors out);
void run(const op::ConvTranspose& op, Tensors in, Tensors out);
void run(const op::Pool& op, Tensors in, Tensors out);

// resampling.cc
void run(const op::Resize& op, Tensors in, Tensors out);
void run(const op::GridSample& op, Tensors in, Tensors out);
void run(const op::RoiAlign& op, Tensors in, Tensors out);

// recurrent.cc
void run(const op::Recurrent& op, Tensors in, Tensors out);

// nms.cc
void run(const op::Nms& op, Tensors in, Tensors out);

// detection.cc
void run(const op::PriorBoxes& op, Tensors in, Tensors out);
void run(const op::DecodeBoxes& op, Tensors in, Tensors out);
void run(const op::MulticlassNms& op, Tensors in, Tensors out);
void run(const op::DetectionOutput& op, Tensors in, Tensors out);
void run(const op::FindCandidates& op, Tensors in, Tensors out);

}  // namespace stretto::eval
