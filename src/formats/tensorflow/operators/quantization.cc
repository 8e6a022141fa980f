// Quantisation as training simulates it, and weights that are stored as integers.
#include <array>
#include <cmath>
#include <limits>

#include "formats/tensorflow/operators.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

using op::UnaryFn;

/// How many values the attribute num_bits allows.
double level_count(int64_t bits) {
  if (bits < 1 || bits > 32) throw invalid("cannot quantise to {} bits", bits);
  return std::ldexp(1.0, static_cast<int>(bits));
}

Value* round_half_up(Builder& b, Value* x) { return b.unary(UnaryFn::kFloor, b.add(x, 0.5)); }

/// The range is first nudged, so that 0 is one of the levels.
Value* fake_quantize(Builder& b, const Call& node, Value* low, Value* high) {
  const double first = node.flag("narrow_range") ? 1 : 0;
  const double last = level_count(node.integer("num_bits", 8)) - 1;
  Value* scale = b.div(b.sub(high, low), last - first);
  Value* zero_point = round_half_up(b, b.min(b.max(b.sub(first, b.div(low, scale)), first), last));
  Value* nudged_low = b.mul(b.sub(first, zero_point), scale);
  Value* nudged_high = b.mul(b.sub(last, zero_point), scale);
  Value* inverse = b.div(last - first, b.sub(high, low));
  Value* shifted = b.sub(b.max(b.min(node.input(0), nudged_high), nudged_low), nudged_low);
  return b.mul(round_half_up(b, b.sub(b.mul(shifted, inverse), round_half_up(b, b.mul(b.sub(0, nudged_low), inverse)))),
               scale);
}

Items fake_quantize_by_attributes(Builder& b, const Call& node) {
  return fake_quantize(b, node, b.scalar(DType::kF32, node.real("min", -6)),
                       b.scalar(DType::kF32, node.real("max", 6)));
}

/// A range that training has left empty gives zeros.
Items fake_quantize_by_inputs(Builder& b, const Call& node) {
  Value* y = fake_quantize(b, node, node.input(1), node.input(2));
  Value* is_empty = b.min(b.equal(node.input(1), 0), b.equal(node.input(2), 0));
  return known_sizes(is_empty) == Shape{0} ? y : b.select(is_empty, b.scalar(y, 0), y);
}

/// Input 1 or 2: one end of the range, for the whole tensor or along the attribute axis.
Value* range_end(Builder& b, const Call& node, size_t input) {
  const int64_t axis = node.integer("axis", -1);
  return axis == -1 ? node.scalar(input) : align_to_axis(b, node.input(input), axis, node.input(0)->rank());
}

/// The scale is the greatest that lets both ends of the range fit.
Items quantize_and_dequantize(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const double levels = level_count(node.input_count() > 3 ? node.fixed_integer(3) : node.integer("num_bits", 8));
  const bool is_signed = node.flag("signed_input", true);
  const double first = is_signed ? (node.flag("narrow_range") ? 1 : 0) - (levels / 2) : 0;
  const double last = (is_signed ? levels / 2 : levels) - 1;
  Ints axes = iota(0, x->rank());
  std::erase(axes, node.integer("axis", -1));
  const bool is_given = node.flag("range_given", node.kind().ends_with("V3"));
  const auto scale_for = [&](double level, size_t input, op::ReduceFn fn) {
    Value* end = is_given ? range_end(b, node, input) : b.reduce(fn, x, axes);
    return b.select(b.less(0, b.mul(end, level)), b.div(level, end), b.scalar(x, std::numeric_limits<float>::max()));
  };
  Value* scale = b.min(scale_for(first, 1, op::ReduceFn::kMin), scale_for(last, 2, op::ReduceFn::kMax));
  Value* steps = b.mul(x, scale);
  if (is_given) steps = b.min(b.max(steps, first), last);
  const bool to_even = node.choice<bool>("round_mode", {{"HALF_TO_EVEN", true}, {"HALF_UP", false}});
  return b.div(to_even ? b.unary(UnaryFn::kRound, steps) : round_half_up(b, steps), scale);
}

enum class Mode { kCombined, kMinFirst, kScaled };

Items dequantize_by_range(Builder& b, const Call& node) {
  const DType stored = node.input(0)->dtype();
  const double levels = level_count(8 * size_of(stored));
  const double first = is_unsigned(stored) ? 0 : -levels / 2;
  Value* steps = b.cast(node.input(0), DType::kF32);
  Value* low = range_end(b, node, 1);
  Value* high = range_end(b, node, 2);
  const auto mode = node.choice<Mode>(
      "mode", {{"MIN_COMBINED", Mode::kCombined}, {"MIN_FIRST", Mode::kMinFirst}, {"SCALED", Mode::kScaled}});
  Value* y = nullptr;
  if (mode == Mode::kScaled) {
    Value* scale = b.div(high, first + levels - 1);
    y = b.mul(steps, first == 0 ? scale : b.max(scale, b.div(low, first + (node.flag("narrow_range") ? 1 : 0))));
  } else {
    Value* scale = b.div(b.sub(high, low), levels - 1);
    if (mode == Mode::kMinFirst) {
      Value* whole = b.mul(b.unary(UnaryFn::kSign, low), round_half_up(b, b.unary(UnaryFn::kAbs, b.div(low, scale))));
      low = b.select(b.equal(scale, 0), low, b.mul(whole, scale));
    }
    y = b.add(b.mul(b.sub(steps, first), scale), low);
  }
  return b.cast(y, node.dtype("dtype", DType::kF32));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Dequantize", dequantize_by_range},
    {"FakeQuantWithMinMaxArgs", fake_quantize_by_attributes},
    {"FakeQuantWithMinMaxVars", fake_quantize_by_inputs},
    {"FakeQuantWithMinMaxVarsPerChannel", fake_quantize_by_inputs},
    {"QuantizeAndDequantizeV2", quantize_and_dequantize},
    {"QuantizeAndDequantizeV3", quantize_and_dequantize},
    {"QuantizeAndDequantizeV4", quantize_and_dequantize},
});

}  // namespace

Operators quantization_operators() { return kOperators; }

}  // namespace stretto::tensorflow
