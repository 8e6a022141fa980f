// A convolution and its epilogue, in the forms for which cuDNN has its best engines.
#include <algorithm>
#include <numeric>

#include "backends/gpu/cuda/cudnn/graph.h"
#include "backends/gpu/cuda/recent_cache.h"

namespace stretto::gpu::cuda::cudnn {
namespace {

using op::UnaryFn;

/// The engine that fuses any epilogue has one tile for all shapes, and never splits a sum. That pays only while sums
/// are so short that writing the output, and reading it again for the activation, would take most of the time.
constexpr int64_t kLongestFusedSum = 512;

/// The library has no convolution along one axis.
ConvProblem with_two_axes_or_more(ConvProblem problem) {
  if (problem.strides.size() != 1) return problem;
  for (Ints* shape : {&problem.x, &problem.weights, &problem.y}) shape->insert(shape->begin() + 1, 1);
  for (Ints* steps : {&problem.strides, &problem.dilations}) steps->insert(steps->begin(), 1);
  for (Ints* padding : {&problem.pad_before, &problem.pad_after}) padding->insert(padding->begin(), 0);
  return problem;
}

/// The library lists channels second, wherever they lie.
Layout channels_last(const Ints& shape) {
  Ints order = iota(0, std::ssize(shape) - 1);
  order.insert(order.begin() + 1, std::ssize(shape) - 1);
  return permuted(shape, order);
}

/// Precompiled engines, chosen by shape, take a bare convolution or one with [a residual,] a bias [and ReLU].
bool is_precompiled(const ConvProblem& problem) {
  const bool is_linear = problem.activation.fn == UnaryFn::kIdentity;
  return problem.bias ? is_linear || problem.activation == op::kRelu : is_linear && !problem.residual;
}

Ints family_of(const ConvProblem& p) {
  constexpr int64_t kWidestAccess = 8;
  Ints single_axes;  // They decide which operands count as broadcast.
  for (const int64_t size : p.y) single_axes.push_back(size == 1 ? 1 : 0);
  const Ints kernel(p.weights.begin() + 1, p.weights.end() - 1);
  return key_of(p.dtype, kernel, p.strides, p.dilations, p.pad_before, p.pad_after, p.groups, p.bias, p.residual,
                p.activation, single_axes, std::gcd(p.weights.back(), kWidestAccess),
                std::gcd(p.y.back() / p.groups, kWidestAccess));
}

TensorId with_scalar(Graph& graph, cudnnPointwiseMode_t mode, TensorId x, float value) {
  return graph.pointwise(mode, x, graph.scalar(value, x));
}

/// Not a ReLU with limits: the library takes that for its precompiled pattern, and then finds no engine.
TensorId clamp(Graph& graph, TensorId x, float low, float high) {
  return with_scalar(graph, CUDNN_POINTWISE_MIN, with_scalar(graph, CUDNN_POINTWISE_MAX, x, low), high);
}

TensorId hard_sigmoid(Graph& graph, TensorId x, float slope, float offset) {
  const TensorId scaled = with_scalar(graph, CUDNN_POINTWISE_MUL, x, slope);
  return clamp(graph, with_scalar(graph, CUDNN_POINTWISE_ADD, scaled, offset), 0, 1);
}

std::optional<TensorId> activate(Graph& graph, TensorId x, const op::Unary& activation) {
  if (activation == op::kRelu) return graph.pointwise(CUDNN_POINTWISE_RELU_FWD, x);
  switch (activation.fn) {
    case UnaryFn::kIdentity: return x;
    case UnaryFn::kSigmoid: return graph.pointwise(CUDNN_POINTWISE_SIGMOID_FWD, x);
    case UnaryFn::kTanh: return graph.pointwise(CUDNN_POINTWISE_TANH_FWD, x);
    case UnaryFn::kSilu: return graph.pointwise(CUDNN_POINTWISE_SWISH_FWD, x);
    case UnaryFn::kGelu: return graph.pointwise(CUDNN_POINTWISE_GELU_FWD, x);
    case UnaryFn::kGeluTanh: return graph.pointwise(CUDNN_POINTWISE_GELU_APPROX_TANH_FWD, x);
    case UnaryFn::kClamp: return clamp(graph, x, activation.a, activation.b);
    case UnaryFn::kHardSigmoid: return hard_sigmoid(graph, x, activation.a, activation.b);
    case UnaryFn::kHardSwish: return graph.pointwise(CUDNN_POINTWISE_MUL, x, hard_sigmoid(graph, x, 1.0F / 6, 0.5F));
    case UnaryFn::kLeakyRelu:
      return graph.pointwise(activation.a <= 1 ? CUDNN_POINTWISE_MAX : CUDNN_POINTWISE_MIN, x,
                             with_scalar(graph, CUDNN_POINTWISE_MUL, x, activation.a));
    default: return std::nullopt;
  }
}

bool is_suitable(const ConvProblem& problem) {
  const auto crops = [](const Ints& padding) { return std::ranges::min(padding) < 0; };
  if (problem.dtype != DType::kF32 && !is_half(problem.dtype)) return false;
  if (problem.strides.empty() || problem.strides.size() > 3) return false;
  if (crops(problem.pad_before) || crops(problem.pad_after)) return false;
  // The fusing engine computes float32 in TF32.
  return is_precompiled(problem) ||
         (is_half(problem.dtype) && product(std::span(problem.weights).subspan(1)) <= kLongestFusedSum);
}

}  // namespace

std::optional<Graph> graph_of(const ConvProblem& problem) {
  if (!is_suitable(problem)) return std::nullopt;
  const ConvProblem p = with_two_axes_or_more(problem);
  const Layout result = channels_last(p.y);
  Graph graph(p.dtype, is_precompiled(p) ? Ints{} : family_of(p));

  const TensorId x = graph.input(kData, channels_last(p.x));
  const TensorId weights = graph.input(kWeights, channels_last(p.weights));
  TensorId y = graph.convolve(x, weights, {p.strides, p.dilations, p.pad_before, p.pad_after}, result);
  // The precompiled engines match only this order.
  if (p.residual) y = graph.pointwise(CUDNN_POINTWISE_ADD, y, graph.input(kResidual, result));
  if (p.bias) {
    Ints shape(p.y.size(), 1);
    shape.back() = p.y.back();
    y = graph.pointwise(CUDNN_POINTWISE_ADD, y, graph.input(kBias, channels_last(shape)));
  }
  const std::optional<TensorId> activated = activate(graph, y, p.activation);
  if (!activated) return std::nullopt;
  graph.set_output(*activated, result);
  return graph;
}

}  // namespace stretto::gpu::cuda::cudnn
