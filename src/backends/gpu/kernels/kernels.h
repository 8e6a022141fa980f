// The operators that run on a device. A `lower` returns nothing for a node that it leaves to the host.
#pragma once

#include <optional>

#include "backends/gpu/libraries.h"
#include "backends/gpu/routine.h"
#include "runtime/backend.h"

namespace stretto::gpu {

/// Both outlive the kernels.
struct Target {
  Gpu& gpu;
  Libraries& libraries;
};

using MaybeKernel = std::optional<Kernel>;

// elementwise.cc
MaybeKernel lower(const op::Unary& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Binary& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Chain& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Select& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Cast& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Iota& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Quantize& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Dequantize& op, const Node& node, const Target& target);

// movement.cc
MaybeKernel lower(const op::Sizes& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Bitcast& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Transpose& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Slice& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Expand& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Concat& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Pad& op, const Node& node, const Target& target);

// gather.cc
MaybeKernel lower(const op::Gather& op, const Node& node, const Target& target);
MaybeKernel lower(const op::GatherElements& op, const Node& node, const Target& target);
MaybeKernel lower(const op::GatherNd& op, const Node& node, const Target& target);

// reduce.cc
MaybeKernel lower(const op::Reduce& op, const Node& node, const Target& target);
MaybeKernel lower(const op::TopK& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Cumulative& op, const Node& node, const Target& target);

// normalize.cc
MaybeKernel lower(const op::Softmax& op, const Node& node, const Target& target);
MaybeKernel lower(const op::LayerNorm& op, const Node& node, const Target& target);
MaybeKernel lower(const op::GroupNorm& op, const Node& node, const Target& target);

// detection.cc
MaybeKernel lower(const op::DecodeBoxes& op, const Node& node, const Target& target);
MaybeKernel lower(const op::FindCandidates& op, const Node& node, const Target& target);

// One file each.
MaybeKernel lower(const op::Quantized& op, const Node& node, const Target& target);
MaybeKernel lower(const op::MatMul& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Conv& op, const Node& node, const Target& target);
MaybeKernel lower(const op::ConvTranspose& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Pool& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Attention& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Recurrent& op, const Node& node, const Target& target);
MaybeKernel lower(const op::Resize& op, const Node& node, const Target& target);

/// The call of a kernel whose buffers are the node's first `input_count` inputs, its outputs, and then the fault if
/// there is an `explain`.
Call call_of(std::string_view name, Dispatch dispatch, size_t input_count,
             std::function<Error(const Fault&)> explain = {});

/// The call of a kernel that solves a node's problem.
Call call_of(const LibraryKernel& kernel);
LibraryOperands operands_of(const Frame& frame);

/// The shape with its last axis counted in packs.
Ints in_packs(Ints shape, int64_t lanes);

}  // namespace stretto::gpu
