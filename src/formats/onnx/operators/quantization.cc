// Quantisation. Integer products are exact.
#include "ir/composites/quantization.h"

#include <algorithm>
#include <array>

#include "formats/onnx/operators.h"
#include "formats/onnx/operators/shared.h"
#include "ir/composites/arithmetic.h"

namespace stretto::onnx {
namespace {

/// The scale or zero point of the first input. Null if it is absent.
Value* parameter(Builder& b, const Call& node, Value* given) {
  return spread_parameter(b, given, node.input(0), node.integer("axis", 1), node.integer("block_size", 0));
}

Items quantize_linear(Builder& b, const Call& node) {
  Value* zero_point = parameter(b, node, node.optional(2));
  Value* scale = b.cast(parameter(b, node, node.input(1)), node.dtype("precision", node.input(1)->dtype()));
  const DType dtype = zero_point != nullptr ? zero_point->dtype() : node.dtype("output_dtype", DType::kU8);
  return quantize(b, node.input(0), scale, zero_point, dtype);
}

Items dequantize_linear(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const int64_t block = node.integer("block_size", 0);
  const int64_t axis = block > 0 ? normalize_axis(node.integer("axis", 1), x->rank()) : 0;
  const auto is_by_blocks = [&](const Value* given) {
    return given == nullptr || (given->rank() == x->rank() && given->size(axis) * block == x->size(axis));
  };
  Value* y = block > 0 && is_by_blocks(node.input(1)) && is_by_blocks(node.optional(2))
                 ? dequantize_blocks(b, {x, node.input(1), node.optional(2)}, axis, block)
                 : dequantize(b, x, parameter(b, node, node.input(1)), parameter(b, node, node.optional(2)));
  return b.cast(y, node.dtype("output_dtype", node.input(1)->dtype()));
}

Items dynamic_quantize(Builder& b, const Call& node) {
  const Coded y = quantize_dynamically(b, node.input(0));
  return {y.values, y.scale, y.zero_point};
}

/// A parameter of a product's left operand, for which a vector has one element for each row.
Value* for_rows(Builder& b, Value* parameter) {
  if (parameter == nullptr || parameter->rank() != 1) return parameter;
  return parameter->size(0) == 1 ? b.reshape(parameter, {}) : b.unsqueeze(parameter, {1});
}

Value* integer_product(Builder& b, Value* left, Value* left_zero, Value* right, Value* right_zero) {
  left_zero = for_rows(b, left_zero);
  if (left->rank() < 2 || right->rank() < 2) {
    return b.matmul(centered_integers(b, left, left_zero), centered_integers(b, right, right_zero));
  }
  return apply_quantized(b, {.op = op::MatMul{}, .to = DType::kI32},
                         {{left, nullptr, left_zero}, {right, nullptr, right_zero}});
}

/// The result is channels last. The bias may be null.
Value* integer_convolution(Builder& b, const Call& node, Value* x_zero, Value* weights, Value* weights_zero,
                           Value* bias) {
  Value* x = b.to_channels_last(node.input(0));
  Value* sums =
      apply_quantized(b, {.op = convolution_of(b, node, x, weights), .to = DType::kI32},
                      {{x, nullptr, x_zero}, {weights, nullptr, spread_parameter(b, weights_zero, weights, 0)}});
  return bias != nullptr ? b.add(sums, bias) : sums;
}

/// Brings int32 sums to the output's scale and zero point, which are the node's inputs 6 and 7.
Value* requantize(Builder& b, const Call& node, Value* sums, Value* input_scale, Value* weights_scale) {
  Value* factor = widen(b, b.div(b.mul(input_scale, weights_scale), for_rows(b, node.input(6))));
  return round_to_steps(b, b.mul(b.cast(sums, factor->dtype()), factor), for_rows(b, node.input(7)),
                        node.input(7)->dtype());
}

Items matmul_integer(Builder& b, const Call& node) {
  return integer_product(b, node.input(0), node.optional(2), node.input(1), node.optional(3));
}

/// Whether a QLinearMatMul or QLinearConv has fixed scales and zero points, as quantisers write them. That is
/// built from real numbers, which the passes turn into one kernel. Any other is spelled out on integers.
bool has_fixed_grids(const Call& node) {
  const auto is_fixed = [&](size_t index) { return node.input(index)->constant() != nullptr; };
  return std::ranges::all_of(Ints{1, 2, 4, 5, 6, 7}, is_fixed) && node.input(1)->dtype() == DType::kF32 &&
         node.input(1)->constant()->count() == 1 && node.input(6)->constant()->count() == 1;
}

Value* real_data(Builder& b, const Call& node) { return dequantize(b, node.input(0), node.scalar(1), node.scalar(2)); }

Value* quantized_result(Builder& b, const Call& node, Value* y) {
  return quantize(b, y, node.scalar(6), node.scalar(7), node.input(7)->dtype());
}

Items linear_matmul(Builder& b, const Call& node) {
  if (has_fixed_grids(node) && node.input(3)->rank() > 1) {
    return quantized_result(b, node,
                            b.matmul(real_data(b, node), dequantize(b, node.input(3), node.input(4), node.input(5))));
  }
  Value* sums = integer_product(b, node.input(0), node.optional(2), node.input(3), node.optional(5));
  return requantize(b, node, sums, for_rows(b, node.input(1)), node.input(4));
}

Items conv_integer(Builder& b, const Call& node) {
  return b.to_channels_first(
      integer_convolution(b, node, node.optional_scalar(2), node.input(1), node.optional(3), nullptr));
}

Items linear_conv(Builder& b, const Call& node) {
  if (has_fixed_grids(node)) {
    const auto by_channel = [&](size_t index) { return spread_parameter(b, node.input(index), node.input(3), 0); };
    Value* weights = dequantize(b, node.input(3), by_channel(4), by_channel(5));
    Value* bias = node.optional(8);
    if (bias != nullptr) bias = dequantize(b, bias, b.mul(node.scalar(1), node.input(4)), nullptr);
    Value* y = convolve(b, node, b.to_channels_last(real_data(b, node)), weights, bias);
    return b.to_channels_first(quantized_result(b, node, y));
  }
  Value* sums =
      integer_convolution(b, node, node.optional_scalar(2), node.input(3), node.optional(5), node.optional(8));
  return b.to_channels_first(requantize(b, node, sums, node.scalar(1), node.input(4)));
}

Value* scaled_product(Builder& b, const Coded& left, const Coded& right, Value* bias) {
  Value* sums = integer_product(b, left.values, left.zero_point, right.values, right.zero_point);
  Value* y = dequantize(b, sums, b.mul(widen(b, for_rows(b, left.scale)), widen(b, right.scale)), nullptr);
  return b.cast(bias != nullptr ? b.add(y, widen(b, bias)) : y, right.scale->dtype());
}

Items matmul_integer_to_float(Builder& b, const Call& node) {
  return scaled_product(b, {node.input(0), node.input(2), node.optional(4)},
                        {node.input(1), node.input(3), node.optional(5)}, node.optional(6));
}

Items dynamic_matmul(Builder& b, const Call& node) {
  return scaled_product(b, quantize_dynamically(b, node.input(0)), {node.input(1), node.input(2), node.optional(3)},
                        node.optional(4));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", dynamic_quantize},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", linear_conv},
    {"QLinearMatMul", linear_matmul},
    {"QuantizeLinear", quantize_linear},
    {"com.microsoft::DequantizeLinear", dequantize_linear},
    {"com.microsoft::DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft::MatMulIntegerToFloat", matmul_integer_to_float},
    {"com.microsoft::QuantizeLinear", quantize_linear},
});

}  // namespace

Operators quantization_operators() { return kOperators; }

}  // namespace stretto::onnx
