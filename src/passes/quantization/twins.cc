#include "passes/quantization/twins.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace stretto::quantization {
namespace {

bool is_transposed(const Layer& layer) {
  const auto* matmul = layer.node->as<op::MatMul>();
  return matmul != nullptr && !matmul->transpose_b;
}

int64_t groups_of(const Layer& layer) {
  const auto* conv = layer.node->as<op::Conv>();
  return conv != nullptr ? conv->groups : 1;
}

bool needs_headroom(const Layer& layer) {
  return (layer.mode == Mode::kInt8 || layer.mode == Mode::kPerToken) && !layer.is_depthwise();
}

WeightMatrix matrix_of(const Layer& layer) { return {*layer.weights()->constant(), is_transposed(layer)}; }

/// A list of the recipe that has a number for each of the layer's input channels, or is empty.
const std::vector<float>& checked(const std::vector<float>& list, const Layer& layer) {
  const int64_t channels = layer.weights()->size(is_transposed(layer) ? 0 : 1).value() * groups_of(layer);
  if (!list.empty() && std::ssize(list) != channels) {
    throw invalid_argument("the ranges are for another model: they give layer {} {}, but it has {}", quote(layer.name),
                           plural(std::ssize(list), "input channel"), channels);
  }
  return list;
}

Value* vector_constant(Builder& b, const std::vector<float>& values) {
  return b.constant(Tensor::of(DType::kF32, {std::ssize(values)}, values));
}

/// The layer's bias, plus what the rounding of its weights loses on average.
Value* corrected_bias(Builder& b, const Layer& layer, const WeightMatrix& exact, const RoundedWeights& rounded,
                      std::span<const float> smoothing) {
  Value* bias = layer.node->input(kBias);
  std::vector<float> means = checked(layer.settings->means, layer);
  if (means.empty() || layer.mode == Mode::kInt4Weights || (bias != nullptr && bias->constant() == nullptr))
    return bias;
  if (!smoothing.empty()) std::ranges::transform(means, smoothing, means.begin(), std::divides());
  std::vector<float> sums = rounding_losses(exact, rounded, means, groups_of(layer));
  if (bias != nullptr) std::ranges::transform(sums, bias->constant()->to_vector<float>(), sums.begin(), std::plus());
  return vector_constant(b, sums);
}

/// In the shape of a convolution's weights.
RoundedWeights as_filters(const RoundedWeights& rounded, const Ints& shape) {
  Ints per_channel(shape.size(), 1);
  per_channel[0] = shape[0];
  return {rounded.steps.reshaped(shape), rounded.scales.reshaped(per_channel)};
}

}  // namespace

Value* Twins::of_layer(const Layer& layer) {
  Builder b(*layer.graph, *layer.node);
  try {
    return layer.is_table() ? of_table(b, layer) : of_product(b, layer);
  } catch (const Error& error) {
    throw error.kind() == ErrorKind::kInvalidArgument ? error : error.within(describe(layer.node->origin()));
  }
}

Value* Twins::of_light_node(const Place& place) const {
  Builder b(*place.graph, *place.node);
  Values inputs = place.node->inputs();
  for (Value*& x : inputs) x = rounded(b, x);
  return b.apply(place.node->op(), std::move(inputs));
}

Value* Twins::rounded(Builder& b, Value* x) const {
  const auto found = selection_.coded.find(x);
  if (found == selection_.coded.end()) return x;
  const auto [low, high] = found->second;
  const float step = (high - low) / 255;
  Value* scale = b.scalar(DType::kF32, step);
  Value* zero_point = b.scalar(DType::kU8, std::round(-low / step));
  return dequantize(b, quantize(b, x, scale, zero_point, DType::kU8), scale, zero_point);
}

const Twins::Tokens& Twins::tokens_of(Builder& b, Value* x) {
  Tokens& tokens = tokens_[x];
  if (tokens.rounded != nullptr) return tokens;
  tokens.smoothing = smoothing_for(x);
  if (!tokens.smoothing.empty()) {
    std::vector<float> inverses = tokens.smoothing;
    for (float& factor : inverses) factor = 1 / factor;
    x = b.mul(x, vector_constant(b, inverses));
  }
  tokens.rounded = dequantize(b, quantize_dynamically(b, x, {x->rank() - 1}));
  return tokens;
}

// The layers that read one value, such as those of queries, keys and values, share its smoothing.
std::vector<float> Twins::smoothing_for(const Value* x) const {
  std::span<const float> input_peaks;
  std::vector<float> weight_peaks;
  for (const Layer& layer : selection_.layers) {
    if (layer.mode != Mode::kPerToken || layer.data() != x || layer.settings->peaks.empty()) continue;
    input_peaks = checked(layer.settings->peaks, layer);
    weight_peaks.resize(input_peaks.size());
    matrix_of(layer).raise_column_peaks(weight_peaks);
  }
  return input_peaks.empty() ? std::vector<float>() : smoothing_factors(input_peaks, weight_peaks);
}

Value* Twins::of_table(Builder& b, const Layer& layer) {
  const Coded table = constants_for(b, layer, round_to_int8(matrix_of(layer)), false);
  return dequantize(b, b.gather(table.values, layer.data(), 0), b.gather(table.scale, layer.data(), 0), nullptr);
}

Value* Twins::of_product(Builder& b, const Layer& layer) {
  Op op = layer.node->op();
  Values inputs = layer.node->inputs();
  inputs.resize(kResidual + 1);
  WeightMatrix matrix = matrix_of(layer);
  std::span<const float> smoothing;
  if (layer.mode == Mode::kInt8) {
    for (const size_t index : {kData, kResidual}) inputs[index] = rounded(b, inputs[index]);
  } else if (layer.mode == Mode::kPerToken) {
    const Tokens& tokens = tokens_of(b, layer.data());
    inputs[kData] = tokens.rounded;
    smoothing = tokens.smoothing;
    if (!smoothing.empty()) matrix.scale_columns(smoothing);
  }

  RoundedWeights weights =
      layer.mode == Mode::kInt4Weights ? round_to_int4(matrix) : round_to_int8(matrix, needs_headroom(layer));
  inputs[kBias] = corrected_bias(b, layer, matrix, weights, smoothing);
  Ints shape{matrix.rows(), matrix.columns()};
  if (auto* matmul = std::get_if<op::MatMul>(&op)) {
    matmul->transpose_b = true;
  } else {
    shape = layer.weights()->constant()->shape();
    weights = as_filters(weights, shape);
  }
  inputs[kWeights] = b.reshape(dequantize(b, constants_for(b, layer, weights, !smoothing.empty())), to_shape(shape));
  return b.apply(std::move(op), std::move(inputs));
}

Coded Twins::constants_for(Builder& b, const Layer& layer, const RoundedWeights& weights, bool smoothed) {
  const auto make = [&] { return Coded{b.constant(weights.steps), b.constant(weights.scales)}; };
  if (smoothed) return make();
  Coded& shared = constants_[{layer.weights(), is_transposed(layer), layer.mode}];
  if (shared.values == nullptr) shared = make();
  return shared;
}

}  // namespace stretto::quantization
