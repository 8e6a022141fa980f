// Paddle's quantisation, which is symmetric, and keeps its whole numbers in floats.
//
// A "scale" here is a range: the greatest magnitude, which the greatest whole number stands for.
#include "ir/composites/quantization.h"

#include <array>
#include <functional>

#include "formats/paddle/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

constexpr int64_t kGreatestInt8 = 127;
constexpr int64_t kGreatestInt16 = 32767;

int64_t greatest_of_bits(int64_t bits) {
  if (bits < 2 || bits > 16) throw unsupported("quantisation to {} bits is not supported", bits);
  return (int64_t{1} << (bits - 1)) - 1;
}

int64_t greatest_number(const Call& c) {
  const int64_t greatest = c.integer("qmax", greatest_of_bits(c.integer("bit_length", 8)));
  // Paddle marks its 8-bit floats by their ranges.
  if (greatest < 1 || greatest > kGreatestInt16 || (greatest & (greatest + 1)) != 0) {
    throw unsupported("only integers are supported, but qmax is {}", greatest);
  }
  return greatest;
}

/// The real size of one step. A channel of zeros has the range 0, by which nothing may be divided.
Value* step_size(Builder& b, Value* range, double greatest) {
  constexpr double kLeastRange = 1e-30;
  return b.div(b.max(widen(b, range), kLeastRange), greatest);
}

/// The 8-bit integers that x holds as floats, or x itself where that is not known.
Value* as_integers(Builder& b, Value* x) {
  const Node* node = x->producer();
  if (node != nullptr && node->as<op::Cast>() != nullptr && is_integer(node->input(0)->dtype())) return node->input(0);
  if (x->constant() == nullptr || !is_float(x->dtype())) return x;
  const std::vector<float> numbers = x->constant()->to_vector<float>();
  const Tensor integers = Tensor::of(DType::kI8, x->constant()->shape(), numbers);
  return integers.to_vector<float>() == numbers ? b.constant(integers) : x;
}

// ---- To integers ----

/// Rounding type 0 saturates like the integer type. Type 1 clips to the range first, and so never gives the least.
Value* to_integers(Builder& b, const Call& c, Value* range, int64_t usual_rounding) {
  const int64_t greatest = greatest_number(c);
  Value* x = widen(b, c.input("X"));
  range = widen(b, range);
  Value* step = step_size(b, range, static_cast<double>(greatest));
  if (c.integer("round_type", usual_rounding) != 0) {
    x = clamp(b, x, b.unary(op::UnaryFn::kNeg, range), range);
  } else if (greatest != kGreatestInt8) {
    x = clamp(b, x, b.mul(step, static_cast<double>(-greatest - 1)), range);
  }
  Value* integers = quantize(b, x, step, nullptr, greatest > kGreatestInt8 ? DType::kI16 : DType::kI8);
  const std::optional<Tensor> stored = constant_value(integers);
  return stored ? b.constant(*stored) : integers;
}

/// The range of the whole of X, or, by `quant_axis`, of each of its channels. It broadcasts to X.
Value* measured_range(Builder& b, const Call& c) {
  Value* x = c.input("X");
  Ints axes = iota(0, x->rank());
  const bool per_channel = c.kind().starts_with("fake_channel_wise");
  if (per_channel) std::erase(axes, normalize_axis(c.integer("quant_axis", 0), x->rank()));
  Value* range = b.reduce(op::ReduceFn::kMax, b.unary(op::UnaryFn::kAbs, x), axes, per_channel);
  const std::optional<Tensor> stored = constant_value(range);
  return stored ? b.constant(*stored) : range;
}

/// Paddle reads ranges in a row, and its own quantiser stores some as [1, channels].
Value* in_a_row(Builder& b, Value* ranges) { return merge_axes(b, ranges, 0, ranges->rank()); }

Value* stored_range(Builder& b, const Call& c) {
  return spread_parameter(b, in_a_row(b, c.input("InScale|Scale")), c.input("X"), c.integer("quant_axis", 0));
}

template <Value* (*Range)(Builder&, const Call&), bool Restores>
Items fake_quantize(Builder& b, const Call& c) {
  Value* range = Range(b, c);
  Value* y = to_integers(b, c, range, 1);
  if (Restores) y = dequantize(b, y, step_size(b, range, static_cast<double>(greatest_number(c))), nullptr);
  return {b.cast(y, c.input("X")->dtype()), merge_axes(b, range, 0, range->rank())};
}

/// Paddle's kernels take no notice of the zero point.
Items quantize_linear(Builder& b, const Call& c) {
  if (c.flag("only_observer")) return c.input("X");
  return b.cast(to_integers(b, c, stored_range(b, c), 0), c.input("X")->dtype());
}

// ---- From integers ----

Items dequantize_linear(Builder& b, const Call& c) {
  if (c.flag("only_observer")) return c.input("X");
  Value* step = step_size(b, stored_range(b, c), static_cast<double>(greatest_number(c)));
  return b.cast(dequantize(b, as_integers(b, c.input("X")), step, nullptr), c.input("Scale")->dtype());
}

/// x with `change` applied to what it is transposed or reshaped from. Null where `change` gives null.
Value* change_source(Builder& b, Value* x, const std::function<Value*(Value*)>& change) {
  std::vector<const Node*> moves;
  for (const Node* node = x->producer();
       node != nullptr && (node->as<op::Transpose>() != nullptr || node->as<op::Reshape>() != nullptr);
       node = x->producer()) {
    moves.push_back(node);
    x = node->input(0);
  }
  x = change(x);
  for (auto move = moves.rbegin(); x != nullptr && move != moves.rend(); ++move) x = b.apply((*move)->op(), {x});
  return x;
}

/// The steps of a product's two operands. That of the weights is one number, or a vector for the result's `axis`.
struct Steps {
  Value* data;
  Value* weights;
  int64_t axis;
};

/// The same product of dequantised operands, if `product` is one of 8-bit integers held in floats; else null.
/// `result` is the product as the model sees it.
Value* product_of_dequantized(Builder& b, Value* product, const Value* result, const Steps& steps) {
  const Node* node = product->producer();
  if (node == nullptr || node->inputs().size() != 2 || product->dtype() != DType::kF32) return nullptr;
  const bool is_conv = node->as<op::Conv>() != nullptr;
  if (!is_conv && node->as<op::MatMul>() == nullptr) return nullptr;
  const int64_t channel_axis = is_conv && result != product ? 1 : result->rank() - 1;
  const bool per_channel = stretto::product(steps.weights->shape()) != 1;
  if (per_channel && (steps.axis != channel_axis || result->size(channel_axis) != product->size(-1))) return nullptr;

  const auto restore = [&](Value* x, Value* step) -> Value* {
    Value* integers = as_integers(b, x);
    if (integers->dtype() != DType::kI8) return nullptr;
    return dequantize(b, integers, spread_parameter(b, step, integers, is_conv ? 0 : -1), nullptr);
  };
  Value* data = change_source(b, node->input(0), [&](Value* x) { return restore(x, steps.data); });
  Value* weights = data != nullptr ? restore(node->input(1), steps.weights) : nullptr;
  return weights != nullptr ? b.apply(node->op(), {data, weights}) : nullptr;
}

/// Older models multiply the whole numbers and scale the result. The graph has the scales on the operands.
Value* dequantize_product(Builder& b, Value* x, const Steps& steps) {
  if (Value* y = change_source(b, x, [&](Value* product) { return product_of_dequantized(b, product, x, steps); })) {
    return y;
  }
  return dequantize(b, as_integers(b, x), b.mul(steps.data, spread_parameter(b, steps.weights, x, steps.axis)),
                    nullptr);
}

/// After a product, max_range holds the range of the weights too.
Items dequantize_max_abs(Builder& b, const Call& c) {
  Value* step = step_size(b, c.scalar("Scale", DType::kF32), kGreatestInt8);
  const double rest = kGreatestInt8 / static_cast<double>(c.real("max_range"));
  return dequantize_product(b, c.input("X"), {step, b.scalar(DType::kF32, rest), 0});
}

/// One scale is that of weights. Two are those of a product's weights and data.
Items dequantize_channels(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const Values ranges = c.inputs("Scales");
  Ints bits = c.integers("quant_bits");
  bits.resize(ranges.size(), 8);
  const auto step = [&](size_t i) {
    return step_size(b, in_a_row(b, ranges[i]), static_cast<double>(greatest_of_bits(bits[i])));
  };
  if (ranges.size() == 1) {
    return dequantize(b, as_integers(b, x), spread_parameter(b, step(0), x, c.integer("quant_axis", 0)), nullptr);
  }
  return dequantize_product(b, x, {b.reshape(step(1), {}), step(0), c.integer("x_num_col_dims", 1)});
}

Items observe(Builder& /*b*/, const Call& c) { return c.input("X"); }

constexpr Operator in_both(std::string_view kinds, std::string_view slots, Converter convert) {
  return {kinds, kinds, slots, convert};
}

constexpr auto kOperators = std::to_array<Operator>({
    in_both("dequantize_linear", "X Scale -> Y", dequantize_linear),
    in_both("fake_channel_wise_dequantize_max_abs", "X Scales -> Out", dequantize_channels),
    in_both("fake_dequantize_max_abs dequantize_abs_max", "X Scale -> Out", dequantize_max_abs),
    in_both("fake_quantize_abs_max fake_channel_wise_quantize_abs_max", "X -> Out OutScale",
            fake_quantize<measured_range, false>),
    in_both("fake_quantize_dequantize_abs_max fake_channel_wise_quantize_dequantize_abs_max", "X -> Out OutScale",
            fake_quantize<measured_range, true>),
    in_both("fake_quantize_dequantize_moving_average_abs_max", "X InScale -> Out", fake_quantize<stored_range, true>),
    in_both("fake_quantize_moving_average_abs_max fake_quantize_range_abs_max", "X InScale -> Out",
            fake_quantize<stored_range, false>),
    in_both("moving_average_abs_max_scale", "X -> Out", observe),
    in_both("quantize_linear", "X Scale -> Y", quantize_linear),
});

}  // namespace

Operators quantization_operators() { return kOperators; }

}  // namespace stretto::paddle
