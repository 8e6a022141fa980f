// Arithmetic, comparisons and logic on several tensors, and casts.
#include "ir/composites/arithmetic.h"

#include <array>
#include <limits>

#include "formats/paddle/operators.h"

namespace stretto::paddle {
namespace {

using op::BinaryFn;

DType promoted(DType first, DType second) {
  if (is_float(first) != is_float(second)) return is_float(first) ? first : second;
  if (first != second && is_half(first) && is_half(second)) return DType::kF32;
  return first == DType::kBool || size_of(second) > size_of(first) ? second : first;
}

/// In a legacy program the operand of lower rank may start at any axis of the other, and its last 1s do not count.
Value* start_at_axis(Builder& b, Value* x, int64_t axis, int64_t rank) {
  if (axis < 0) axis += rank - x->rank() + 1;
  Shape shape = x->shape();
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  if (axis < 0 || axis > rank - std::ssize(shape)) {
    throw invalid("an operand of shape {} cannot start at axis {} of {}", to_string(x->shape()), axis, rank);
  }
  shape.resize(rank - axis, 1);
  return b.reshape(x, std::move(shape));
}

std::pair<Value*, Value*> operands(Builder& b, const Call& c) {
  const DType dtype = promoted(c.input("X")->dtype(), c.input("Y")->dtype());
  Value* x = b.cast(c.input("X"), dtype);
  Value* y = b.cast(c.input("Y"), dtype);
  const int64_t axis = c.integer("axis", -1);
  if (axis == -1 || x->rank() == y->rank()) return {x, y};
  if (x->rank() < y->rank()) return {start_at_axis(b, x, axis, y->rank()), y};
  return {x, start_at_axis(b, y, axis, x->rank())};
}

template <BinaryFn Fn>
Items binary(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  return b.binary(Fn, x, y);
}

template <BinaryFn Fn>
Items swapped(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  return b.binary(Fn, y, x);
}

/// On bools, a sum is "or" and a product is "and".
template <BinaryFn Fn, BinaryFn Logical>
Items ring(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  return b.binary(x->dtype() == DType::kBool ? Logical : Fn, x, y);
}

template <BinaryFn Fn>
Items ignoring_nan(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  return b.select(b.is_nan(x), y, b.select(b.is_nan(y), x, b.binary(Fn, x, y)));
}

Items divide(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  // Whether the quotient of integers is a float depends on Paddle 3's version.
  const DType dtype = c.is_legacy() ? x->dtype() : c.declared_result().dtype.value_or(x->dtype());
  return b.div(b.cast(x, dtype), b.cast(y, dtype));
}

Items floor_divide(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  Value* quotient = b.div(b.sub(x, b.binary(BinaryFn::kMod, x, y)), y);
  return is_float(x->dtype()) ? b.unary(op::UnaryFn::kRound, quotient) : quotient;
}

Items not_equal(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  return b.logical_not(b.equal(x, y));
}

Items equal_all(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  if (provably_different(x->shape(), y->shape())) return b.scalar(DType::kBool, 0);
  return b.reduce(op::ReduceFn::kMin, b.equal(x, b.reshape(y, x->shape())), iota(0, x->rank()), false);
}

Value* truths(Builder& b, const Call& c, Key key) { return b.cast(c.input(key), DType::kBool); }

template <BinaryFn Fn>
Items logical(Builder& b, const Call& c) {
  return b.binary(Fn, truths(b, c, "X"), truths(b, c, "Y"));
}

Items logical_not(Builder& b, const Call& c) { return b.logical_not(truths(b, c, "X")); }

Items where(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  return b.select(truths(b, c, "Condition"), x, y);
}

Items masked_fill(Builder& b, const Call& c) {
  Value* x = c.input("X");
  return b.select(truths(b, c, "Mask"), b.cast(c.input("Value"), x->dtype()), x);
}

Items add_all(Builder& b, const Call& c) {
  Value* total = nullptr;
  for (Value* x : c.inputs("X")) total = total != nullptr ? b.add(total, x) : x;
  return total;
}

Items lerp(Builder& b, const Call& c) {
  const auto [x, y] = operands(b, c);
  return b.add(x, b.mul(c.input("Weight"), b.sub(y, x)));
}

// ---- With numbers ----

Items scale(Builder& b, const Call& c) {
  Value* x = c.input("X");
  if (x->dtype() == DType::kBool && c.real("ScaleTensor|scale", 1) == 1 && c.real("bias", 0) == 0) return x;
  Value* factor = c.scalar("ScaleTensor|scale", x->dtype(), 1);
  Value* bias = c.scalar("bias", x->dtype(), 0);
  const auto multiply = [&](Value* y) { return known_sizes(factor) == Shape{1} ? y : b.mul(y, factor); };
  const auto shift = [&](Value* y) { return known_sizes(bias) == Shape{0} ? y : b.add(y, bias); };
  return c.flag("bias_after_scale", true) ? shift(multiply(x)) : multiply(shift(x));
}

Items increment(Builder& b, const Call& c) {
  Value* x = c.input("X");
  return b.add(x, c.scalar("step|value", x->dtype(), 1));
}

Items raise(Builder& b, const Call& c) {
  Value* x = c.input("X");
  return power(b, x, c.scalar("FactorTensor|factor|y", is_float(x->dtype()) ? x->dtype() : DType::kF64, 1));
}

Items clip(Builder& b, const Call& c) {
  Value* x = c.input("X");
  // For "no bound" Paddle writes a float, which may lie past the ends of an integer type.
  const auto bound = [&](Key key) {
    if (is_float(x->dtype())) return c.scalar(key, x->dtype());
    return saturate(b, c.scalar(key, DType::kF64), x->dtype());
  };
  return clamp(b, x, bound("Min|min"), bound("Max|max"));
}

Items cast(Builder& b, const Call& c) { return b.cast(c.input("X"), c.dtype("out_dtype|dtype")); }

constexpr std::string_view kPair = "X Y -> Out";

constexpr auto kOperators = std::to_array<Operator>({
    {"bitwise_and", "bitwise_and", kPair, binary<BinaryFn::kAnd>},
    {"bitwise_or", "bitwise_or", kPair, binary<BinaryFn::kOr>},
    {"bitwise_xor", "bitwise_xor", kPair, binary<BinaryFn::kXor>},
    {"cast", "cast", "X -> Out", cast},
    {"clip", "clip", "X Min Max -> Out", clip},
    {"elementwise_add", "add", kPair, ring<BinaryFn::kAdd, BinaryFn::kOr>},
    {"elementwise_div", "divide", kPair, divide},
    {"elementwise_floordiv", "floor_divide", kPair, floor_divide},
    {"elementwise_fmax", "fmax", kPair, ignoring_nan<BinaryFn::kMax>},
    {"elementwise_fmin", "fmin", kPair, ignoring_nan<BinaryFn::kMin>},
    {"elementwise_max", "maximum", kPair, binary<BinaryFn::kMax>},
    {"elementwise_min", "minimum", kPair, binary<BinaryFn::kMin>},
    {"elementwise_mod", "remainder", kPair, binary<BinaryFn::kMod>},
    {"elementwise_mul", "multiply", kPair, ring<BinaryFn::kMul, BinaryFn::kAnd>},
    {"elementwise_pow", "elementwise_pow", kPair, binary<BinaryFn::kPow>},
    {"elementwise_sub", "subtract", kPair, binary<BinaryFn::kSub>},
    {"equal", "equal", kPair, binary<BinaryFn::kEqual>},
    {"equal_all", "equal_all", kPair, equal_all},
    {"greater_equal", "greater_equal", kPair, swapped<BinaryFn::kLessEqual>},
    {"greater_than", "greater_than", kPair, swapped<BinaryFn::kLess>},
    {"increment", "increment", "X -> Out", increment},
    {"lerp", "lerp", "X Y Weight -> Out", lerp},
    {"less_equal", "less_equal", kPair, binary<BinaryFn::kLessEqual>},
    {"less_than", "less_than", kPair, binary<BinaryFn::kLess>},
    {"logical_and", "logical_and", kPair, logical<BinaryFn::kAnd>},
    {"logical_not", "logical_not", "X -> Out", logical_not},
    {"logical_or", "logical_or", kPair, logical<BinaryFn::kOr>},
    {"logical_xor", "logical_xor", kPair, logical<BinaryFn::kXor>},
    {"", "masked_fill", "X Mask Value -> Out", masked_fill},
    {"not_equal", "not_equal", kPair, not_equal},
    {"pow", "pow", "X -> Out", raise},
    {"scale", "scale", "X ScaleTensor -> Out", scale},
    {"sum", "add_n", "X -> Out", add_all},
    {"where", "where", "Condition X Y -> Out", where},
});

}  // namespace

Operators arithmetic_operators() { return kOperators; }

}  // namespace stretto::paddle
