// Elementwise functions of several tensors and numbers, whose types are promoted.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

using op::BinaryFn;
using op::UnaryFn;

struct Pair {
  Value* x;
  Value* y;
};

DType common_type(const Call& c) { return result_type({c.item(0), c.item(1)}); }
Pair operands(const Call& c, DType dtype) { return {c.operand(0, dtype), c.operand(1, dtype)}; }
Pair promoted(const Call& c) { return operands(c, common_type(c)); }
Pair floats(const Call& c) { return operands(c, float_type(common_type(c))); }

/// A number keeps its float32 value beside a 16-bit tensor, so that 0 times -1e9 is 0.
DType scaling_type(const Call& c, DType result) {
  const auto* factor = c.item(1).as<TensorRef>();
  return is_half(result) && (factor == nullptr || factor->dtype() != result) ? DType::kF32 : result;
}

Result add(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  return b.binary(x->dtype() == DType::kBool ? BinaryFn::kOr : BinaryFn::kAdd, x, times(b, c, y, "alpha"));
}

Result add_relu(Builder& b, const Call& c) { return relu(b, add(b, c).values[0]); }

Result subtract(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  return b.sub(x, times(b, c, y, "alpha"));
}

Result subtract_from(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  return b.sub(y, times(b, c, x, "alpha"));
}

Result multiply(Builder& b, const Call& c) {
  const DType dtype = common_type(c);
  const auto [x, y] = operands(c, scaling_type(c, dtype));
  return b.cast(b.binary(dtype == DType::kBool ? BinaryFn::kAnd : BinaryFn::kMul, x, y), dtype);
}

Result floor_divide(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  return b.cast(floor_quotient(b, widen(b, x), widen(b, y)), x->dtype());
}

Result truncating_divide(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  const auto is_size = [&](const Value* z) {
    const std::optional<Shape> known = known_sizes(z);
    return known && known->size() == 1 && is_natural(b, known->at(0));
  };
  return is_size(x) && is_size(y) ? floor_quotient(b, x, y) : truncate(b, b.div(x, y));
}

Result divide(Builder& b, const Call& c) {
  if (c.has("rounding_mode")) {
    return c.choice<Converter>("rounding_mode", {{"floor", floor_divide}, {"trunc", truncating_divide}})(b, c);
  }
  const DType dtype = float_type(common_type(c));
  const auto [x, y] = operands(c, scaling_type(c, dtype));
  return b.cast(b.div(x, y), dtype);
}

template <BinaryFn Fn>
Result plain(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  return b.binary(Fn, x, y);
}

Result pow(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  if (known_sizes(x) && known_sizes(y) == Shape{2} && y->rank() == 0) return b.mul(x, x);
  return x->dtype() == DType::kBool ? b.max(x, b.logical_not(y)) : b.binary(BinaryFn::kPow, x, y);
}

template <BinaryFn Fn>
Result reversed(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  return b.binary(Fn, y, x);
}

Result differs(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  return b.logical_not(b.equal(x, y));
}

template <BinaryFn Fn>
Result logical(Builder& b, const Call& c) {
  const auto [x, y] = operands(c, DType::kBool);
  return b.binary(Fn, x, y);
}

template <BinaryFn Fn>
Result ignoring_nan(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  return b.select(b.is_nan(x), y, b.select(b.is_nan(y), x, b.binary(Fn, x, y)));
}

Result atan2(Builder& b, const Call& c) {
  const auto [y, x] = floats(c);
  return angle_of(b, y, x);
}

Result hypot(Builder& b, const Call& c) {
  const auto [x, y] = operands(c, DType::kF64);
  return b.cast(b.sqrt(b.add(b.mul(x, x), b.mul(y, y))), float_type(common_type(c)));
}

Result copy_sign(Builder& b, const Call& c) {
  const auto [x, y] = floats(c);
  return b.select(b.less(b.add(y, b.div(1, y)), 0), negate(b, absolute(b, x)), absolute(b, x));
}

Result log_add_exp(Builder& b, const Call& c) {
  const auto [x, y] = floats(c);
  Value* gap = b.select(b.equal(x, y), b.scalar(x, 0), absolute(b, b.sub(x, y)));
  return b.add(b.max(x, y), b.unary(UnaryFn::kSoftplus, negate(b, gap)));
}

Result x_log_y(Builder& b, const Call& c) {
  const auto [x, y] = floats(c);
  return b.select(b.min(b.equal(x, 0), b.equal(y, y)), b.scalar(x, 0), b.mul(x, b.log(y)));
}

Result is_close(Builder& b, const Call& c) {
  const auto [x, y] = floats(c);
  Value* gap = absolute(b, b.sub(x, y));
  Value* allowed = b.add(b.mul(absolute(b, y), c.real("rtol")), c.real("atol"));
  Value* close = b.max(b.equal(x, y), b.min(is_finite(b, gap), b.less_equal(gap, allowed)));
  return c.flag("equal_nan") ? b.max(close, b.min(b.is_nan(x), b.is_nan(y))) : close;
}

Item all_true(Builder& b, const Call& c, Value* truths) {
  return make_number(c.memory(), b.reduce(op::ReduceFn::kMin, truths, iota(0, truths->rank())));
}

Result all_close(Builder& b, const Call& c) { return all_true(b, c, is_close(b, c).values[0]); }

Result all_equal(Builder& b, const Call& c) {
  const auto [x, y] = promoted(c);
  if (x->rank() != y->rank()) return Item(false);
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (b.assume_constant(is_equal(x->size(axis), y->size(axis)), "whether the shapes agree") == 0) return Item(false);
  }
  return all_true(b, c, b.equal(x, y));
}

Result clamp_between(Builder& b, const Call& c) {
  const DType dtype = result_type({c.item(0), c.item("min"), c.item("max")});
  Value* x = c.operand(0, dtype);
  Value* low = c.operand("min", dtype);
  Value* high = c.operand("max", dtype);
  if ((low == nullptr || low->rank() == 0) && (high == nullptr || high->rank() == 0)) return clamp(b, x, low, high);
  if (low != nullptr) x = b.max(x, low);
  return high != nullptr ? b.min(x, high) : x;
}

Result where(Builder& b, const Call& c) {
  const DType dtype = result_type({c.item(1), c.item(2)});
  return b.select(c.operand(0, DType::kBool), c.operand(1, dtype), c.operand(2, dtype));
}

Result masked_fill(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return b.select(c.operand("mask", DType::kBool), c.operand("value", x->dtype()), x);
}

Result lerp(Builder& b, const Call& c) {
  const auto [start, end] = promoted(c);
  return b.add(start, b.mul(b.sub(end, start), c.operand("weight", start->dtype())));
}

template <BinaryFn Fn>
Result add_combined(Builder& b, const Call& c) {
  const DType dtype = result_type({c.item(0), c.item(1), c.item(2)});
  return b.add(c.operand(0, dtype), b.binary(Fn, times(b, c, c.operand(1, dtype), "value"), c.operand(2, dtype)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"add(Operand self, Operand other, Scalar alpha=1)", add},
    {"_add_relu(Tensor self, Operand other, Scalar alpha=1)", add_relu},
    {"sub|subtract(Operand self, Operand other, Scalar alpha=1)", subtract},
    {"rsub(Operand self, Operand other, Scalar alpha=1)", subtract_from},
    {"mul|multiply(Operand self, Operand other)", multiply},
    {"div|divide|true_divide(Operand self, Operand other, str? rounding_mode=None)", divide},
    {"floor_divide|floordiv(Operand self, Operand other)", floor_divide},
    {"remainder(Operand self, Operand other)", plain<BinaryFn::kMod>},
    {"fmod(Tensor self, Operand other)", plain<BinaryFn::kRem>},
    {"pow(Operand self, Operand exponent)", pow},
    {"maximum|max(Tensor self, Tensor other)", plain<BinaryFn::kMax>},
    {"minimum|min(Tensor self, Tensor other)", plain<BinaryFn::kMin>},
    {"fmax(Tensor self, Tensor other)", ignoring_nan<BinaryFn::kMax>},
    {"fmin(Tensor self, Tensor other)", ignoring_nan<BinaryFn::kMin>},
    {"atan2|arctan2(Tensor self, Tensor other)", atan2},
    {"hypot(Tensor self, Tensor other)", hypot},
    {"copysign(Tensor self, Operand other)", copy_sign},
    {"logaddexp(Tensor self, Tensor other)", log_add_exp},
    {"xlogy(Operand self, Operand other)", x_log_y},
    {"eq(Operand self, Operand other)", plain<BinaryFn::kEqual>},
    {"ne|not_equal(Operand self, Operand other)", differs},
    {"lt|less(Operand self, Operand other)", plain<BinaryFn::kLess>},
    {"le|less_equal(Operand self, Operand other)", plain<BinaryFn::kLessEqual>},
    {"gt|greater(Operand self, Operand other)", reversed<BinaryFn::kLess>},
    {"ge|greater_equal(Operand self, Operand other)", reversed<BinaryFn::kLessEqual>},
    {"isclose(Tensor self, Tensor other, float rtol=1e-5, float atol=1e-8, bool equal_nan=False)", is_close},
    {"allclose(Tensor self, Tensor other, float rtol=1e-5, float atol=1e-8, bool equal_nan=False)", all_close},
    {"equal(Tensor self, Tensor other)", all_equal},
    {"bitwise_and|__and__(Operand self, Operand other)", plain<BinaryFn::kAnd>},
    {"bitwise_or|__or__(Operand self, Operand other)", plain<BinaryFn::kOr>},
    {"bitwise_xor|__xor__(Operand self, Operand other)", plain<BinaryFn::kXor>},
    {"bitwise_left_shift|__lshift__(Operand self, Operand other)", plain<BinaryFn::kShiftLeft>},
    {"bitwise_right_shift|__rshift__(Operand self, Operand other)", plain<BinaryFn::kShiftRight>},
    {"logical_and(Tensor self, Tensor other)", logical<BinaryFn::kAnd>},
    {"logical_or(Tensor self, Tensor other)", logical<BinaryFn::kOr>},
    {"logical_xor(Tensor self, Tensor other)", logical<BinaryFn::kXor>},
    {"clamp|clip(Tensor self, Operand? min=None, Operand? max=None)", clamp_between},
    {"clamp_min(Tensor self, Operand min)", clamp_between},
    {"clamp_max(Tensor self, Operand max)", clamp_between},
    {"where(Tensor condition, Operand self, Operand other)", where},
    {"masked_fill(Tensor self, Tensor mask, Operand value)", masked_fill},
    {"lerp(Tensor self, Tensor end, Operand weight)", lerp},
    {"addcmul(Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1)", add_combined<BinaryFn::kMul>},
    {"addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1)", add_combined<BinaryFn::kDiv>},
});

}  // namespace

Operators binary_operators() { return kOperators; }

}  // namespace stretto::torch
