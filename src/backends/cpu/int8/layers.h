// The layers that run on bytes. Each declines a node whose weights and parameters are not constants that it takes.
#pragma once

#include "backends/cpu/int8/byte_gemm.h"
#include "backends/cpu/kernels.h"

namespace stretto::cpu {

/// What a convolution or matrix product prepares once, for all its plans.
struct ByteProduct {
  std::shared_ptr<const ByteWeights> weights;
  std::shared_ptr<const Epilogue> epilogue;
  /// Of the left operand, unless its parameters differ by row or come with the run.
  std::optional<Grid> input;
};

// products.cc
MaybeKernel lower_bytes(const op::MatMul& op, const Node& node, Machine& machine);
MaybeKernel lower_bytes(const op::Conv& op, const Node& node, Machine& machine);

// byte_winograd.cc
/// Nothing where the direct method is better.
std::optional<Call> plan_byte_winograd(Isa isa, WeightCache& cache, const ByteProduct& layer, const Site& site);

// byte_depthwise.cc
/// For a layer that `suits_depthwise`. Nothing where `depthwise_on_bytes` must serve.
MaybeKernel depthwise_by_dots(const op::Window& window, const ByteProduct& layer, Isa isa);

// windows.cc
bool suits_depthwise(const ByteProduct& layer, const Node& node);
Kernel depthwise_on_bytes(const ByteProduct& layer, Isa isa);
MaybeKernel lower_bytes(const op::Pool& op, const Node& node, Machine& machine);
MaybeKernel lower_bytes(const op::Reduce& op, const Node& node, Machine& machine);

}  // namespace stretto::cpu
