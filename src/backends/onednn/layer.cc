#include "backends/onednn/layer.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/int8/grids.h"

namespace stretto::onednn {
namespace {

using Product = decltype(Problem::op);

constexpr int64_t kMaxSpatialRank = 3;
// A core does about this many multiply-adds in a cycle.
constexpr double kProductsPerCycle = 16;

/// The MatMul or Conv that an operator is, or has inside.
std::optional<Product> product_of(const Op& op) {
  const Op inner = std::holds_alternative<op::Quantized>(op) ? inner_op(std::get<op::Quantized>(op)) : op;
  if (const auto* matmul = std::get_if<op::MatMul>(&inner)) return *matmul;
  if (const auto* conv = std::get_if<op::Conv>(&inner)) return *conv;
  return std::nullopt;
}

op::Unary& activation_of(Product& op) {
  return std::visit([](auto& kind) -> op::Unary& { return kind.activation; }, op);
}

bool takes_weights(const Product& op, const Tensor* weights) {
  if (weights == nullptr || weights->count() == 0) return false;
  if (std::holds_alternative<op::Conv>(op)) return weights->rank() > 2 && weights->rank() <= kMaxSpatialRank + 2;
  return product(IntSpan(weights->shape()).first(weights->rank() - 2)) == 1;
}

bool is_scalar(const Value* x) {
  return x == nullptr || std::ranges::all_of(x->shape(), [](const Dim& size) { return size == 1; });
}

bool is_constant(const Value* x) { return x == nullptr || x->constant() != nullptr; }

bool is_always_zero(const Value* x) {
  return x == nullptr ||
         (is_constant(x) && std::ranges::count(x->constant()->to_vector<float>(), 0.0F) == x->constant()->count());
}

/// Nothing unless the value is float32, or has one constant zero point and one constant scale that can be divided by.
std::optional<cpu::Grid> plain_grid(DType dtype, const Coded& x) {
  const std::optional<cpu::Grid> grid = cpu::grid_of(dtype, x.scale, x.zero_point);
  return grid && std::isnormal(grid->scale) ? grid : std::nullopt;
}

float zero_point_of(const cpu::Grid& grid) { return static_cast<float>(grid.zero - grid.flip()); }

/// Nothing unless the weights are int8 about 0, with constant scales that differ only from output to output.
std::optional<std::vector<float>> scales_by_output(const Product& op, const Coded& weights) {
  if (weights.values->dtype() != DType::kI8 || !is_always_zero(weights.zero_point)) return std::nullopt;
  const Tensor& values = *weights.values->constant();
  const auto* matmul = std::get_if<op::MatMul>(&op);
  const int64_t axis = matmul == nullptr ? 0 : values.rank() - (matmul->transpose_b ? 2 : 1);
  return cpu::along_axis(weights.scale, 1, values.shape(), axis);
}

/// oneDNN adds a residual's integers as they are, so all before that is counted in the residual's steps.
void add_residual(Layer& layer, const cpu::Grid& residual) {
  layer.problem.residual = residual.dtype;
  layer.problem.factor = residual.scale;
  for (float& scale : layer.weight_scales) scale /= residual.scale;
  for (float& bias : layer.bias) bias = (bias / residual.scale) - zero_point_of(residual);
}

std::optional<Layer> integer_layer(const Node& node, Product op) {
  const op::Quantized& quantized = *node.as<op::Quantized>();
  std::vector<Coded> in = coded_operands(quantized, node.inputs());
  const std::optional<cpu::Grid> result = plain_grid(quantized.to, in.back());
  in.pop_back();
  in.resize(kResidual + 1);
  const bool scaled_once = in[kData].scale != nullptr && is_scalar(in[kData].scale) && is_scalar(in[kData].zero_point);
  if (!scaled_once || in[kBias].scale != nullptr || !is_constant(in[kBias].values)) return std::nullopt;
  const Value* addend = in[kResidual].values;
  const std::optional<cpu::Grid> residual =
      plain_grid(addend != nullptr ? addend->dtype() : DType::kF32, in[kResidual]);
  std::optional<std::vector<float>> scales = scales_by_output(op, in[kWeights]);
  if (!result || !residual || !scales) return std::nullopt;

  Layer layer{.problem = {.dtype = in[kData].values->dtype(),
                          .zero_point = !is_always_zero(in[kData].zero_point),
                          .bias = true,
                          .result = quantized.to,
                          .result_scale = result->scale,
                          .result_zero_point = zero_point_of(*result)},
              .fused = activation_of(op),
              .weight_scales = std::move(*scales),
              .scale_input = quantized.scale_of(kData),
              .zero_input = quantized.zero_of(kData)};
  if (in[kBias].values != nullptr) layer.bias = in[kBias].values->constant()->to_vector<float>();
  layer.bias.resize(layer.weight_scales.size());
  if (addend != nullptr) add_residual(layer, *residual);
  return layer;
}

std::optional<Layer> float_layer(const Node& node, Product op, DType precision) {
  if (node.output()->dtype() != DType::kF32) return std::nullopt;
  // A depthwise convolution waits for its image, so rounding that first would only cost time.
  const auto* conv = std::get_if<op::Conv>(&op);
  const bool depthwise = conv != nullptr && conv->groups > 1 && node.input(kWeights)->size(1) == 1;
  return Layer{.problem = {.dtype = depthwise ? DType::kF32 : precision,
                           .bias = node.input(kBias) != nullptr,
                           .residual = node.input(kResidual) != nullptr ? std::optional(DType::kF32) : std::nullopt},
               .fused = activation_of(op)};
}

}  // namespace

Problem Layer::at(const Site& site) const {
  Problem sized = problem;
  sized.op = product_of(site.op).value_or(Product());
  activation_of(sized.op) = fused;
  sized.x = site.inputs[kData].shape();
  sized.weights = site.inputs[kWeights].shape();
  sized.y = site.outputs[0].shape();
  const int64_t rows = site.outputs[0].count() / sized.y.back();
  if (std::holds_alternative<op::MatMul>(sized.op)) {
    sized.x = {rows, sized.x.back()};
    sized.weights.erase(sized.weights.begin(), sized.weights.end() - 2);
    sized.y = {rows, sized.y.back()};
  }
  // A few rows take as long as several do, since they wait for the weights.
  const double products =
      static_cast<double>(std::max<int64_t>(rows, 4)) * static_cast<double>(site.inputs[kWeights].count());
  sized.threads =
      static_cast<int>(std::min<int64_t>(Team::useful_tasks(products / kProductsPerCycle, site.threads), site.threads));
  return sized;
}

Operands Layer::operands(const Frame& frame, const void* packed_weights) const {
  Operands in{frame.inputs[kData],
              packed_weights,
              problem.bias ? frame.input(kBias) : nullptr,
              problem.residual ? frame.inputs[kResidual] : nullptr,
              frame.outputs[0],
              frame.scratch};
  if (!is_integer(problem.dtype)) return in;
  in.bias = bias.data();
  in.weight_scales = weight_scales.data();
  in.scale = *frame.input(scale_input);
  if (problem.zero_point) {
    in.zero_point = problem.dtype == DType::kI8 ? int32_t{*frame.input<int8_t>(zero_input)}
                                                : int32_t{*frame.input<uint8_t>(zero_input)};
  }
  return in;
}

std::optional<Layer> layer_of(const Node& node, DType precision, const Module& module, Kernels kernels) {
  const std::optional<Product> op = product_of(node.op());
  if (!op || !takes_weights(*op, node.input(kWeights)->constant())) return std::nullopt;
  std::optional<Layer> layer =
      node.is_any<op::Quantized>() ? integer_layer(node, *op) : float_layer(node, *op, precision);
  if (!layer || !module.computes(layer->problem.dtype, kernels)) return std::nullopt;
  // oneDNN's clamp would turn NaN into a number. Where the result is quantised, that happens anyway.
  const bool floats = layer->problem.result == DType::kF32;
  if (module.fuses(layer->fused) && !(floats && layer->fused.fn == op::UnaryFn::kClamp)) return layer;
  std::swap(layer->fused, layer->after);
  return floats ? layer : std::nullopt;
}

}  // namespace stretto::onednn
