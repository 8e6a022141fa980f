// Elementwise operations of keras.ops and TensorFlow. Operands are promoted to one type, as in NumPy.
#include <array>
#include <cmath>
#include <numbers>

#include "formats/keras/operations/forwarding.h"
#include "formats/keras/shared.h"
#include "ir/composites/arithmetic.h"

namespace stretto::keras {
namespace {

using enum op::BinaryFn;
using enum op::UnaryFn;
using op::BinaryFn;
using op::UnaryFn;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// ---- One operand ----

Results convert(Builder& b, const Call& call) {
  Value* x = call.input();
  return b.cast(x, call["dtype"].dtype(x->dtype()));
}

Results saturate_cast(Builder& b, const Call& call) {
  const DType dtype = call["dtype"].dtype();
  return is_integer(dtype) ? saturate(b, to_real(b, call.input()), dtype) : b.cast(call.input(), dtype);
}

template <UnaryFn Fn>
Results on_numbers(Builder& b, const Call& call) {
  return b.unary(Fn, call.input());
}

template <UnaryFn Fn>
Results on_reals(Builder& b, const Call& call) {
  return b.unary(Fn, call.real_input());
}

template <Value* (*Function)(Builder&, Value*)>
Results by_formula(Builder& b, const Call& call) {
  return Function(b, call.real_input());
}

Value* rsqrt(Builder& b, Value* x) { return b.unary(kReciprocal, b.sqrt(x)); }
Value* log2(Builder& b, Value* x) { return b.mul(b.log(x), std::numbers::log2e); }
Value* log10(Builder& b, Value* x) { return b.mul(b.log(x), std::numbers::log10e); }
Value* exp2(Builder& b, Value* x) { return b.binary(kPow, 2, x); }
Value* to_radians(Builder& b, Value* x) { return b.mul(x, std::numbers::pi / 180); }
Value* to_degrees(Builder& b, Value* x) { return b.mul(x, 180 / std::numbers::pi); }
Value* truncate(Builder& b, Value* x) { return b.mul(b.unary(kSign, x), b.unary(kFloor, b.unary(kAbs, x))); }
Value* is_nan(Builder& b, Value* x) { return b.is_nan(x); }
Value* is_infinite(Builder& b, Value* x) { return b.equal(b.unary(kAbs, x), kInfinity); }

Results square(Builder& b, const Call& call) { return b.mul(call.input(), call.input()); }
Results logical_not(Builder& b, const Call& call) { return b.logical_not(b.cast(call.input(), DType::kBool)); }

Results round(Builder& b, const Call& call) {
  Value* x = call.input();
  const double factor = std::pow(10, call["decimals"].real(0));
  if (factor == 1) return is_float(x->dtype()) ? b.unary(kRound, x) : x;
  return b.cast(b.div(b.unary(kRound, b.mul(to_real(b, x), factor)), factor), x->dtype());
}

Results nan_to_num(Builder& b, const Call& call) {
  Value* x = call.input();
  if (!is_float(x->dtype())) return x;
  const double largest = x->dtype() == DType::kF64   ? std::numeric_limits<double>::max()
                         : x->dtype() == DType::kF16 ? 65504
                         : x->dtype() == DType::kF32 ? std::numeric_limits<float>::max()
                                                     : 0x1.fep127;
  Value* y = b.select(b.is_nan(x), b.scalar(x, call["nan"].real(0)), x);
  y = b.select(b.equal(x, kInfinity), b.scalar(x, call["posinf"].real(largest)), y);
  return b.select(b.equal(x, -kInfinity), b.scalar(x, call["neginf"].real(-largest)), y);
}

// ---- Several ----

template <BinaryFn Fn>
Results binary(Builder& b, const Call& call) {
  const Values x = call.operands(2);
  return b.binary(Fn, x[0], x[1]);
}

template <BinaryFn Fn>
Results reversed(Builder& b, const Call& call) {
  const Values x = call.operands(2);
  return b.binary(Fn, x[1], x[0]);
}

template <BinaryFn Fn>
Results logical(Builder& b, const Call& call) {
  return b.binary(Fn, b.cast(call.input(0), DType::kBool), b.cast(call.input(1), DType::kBool));
}

Results not_equal(Builder& b, const Call& call) { return b.logical_not(binary<kEqual>(b, call)[0].value); }

/// Integers become float32 in Keras, and the float that holds them exactly in TensorFlow.
Values real_operands(Builder& b, const Call& call) {
  Values x = call.operands(2);
  if (is_float(x[0]->dtype())) return x;
  const DType dtype = call.since(kKeras3) || size_of(x[0]->dtype()) < 4 ? DType::kF32 : DType::kF64;
  return {b.cast(x[0], dtype), b.cast(x[1], dtype)};
}

Results divide(Builder& b, const Call& call) {
  const Values x = real_operands(b, call);
  return b.div(x[0], x[1]);
}

Results divide_no_nan(Builder& b, const Call& call) {
  const Values x = real_operands(b, call);
  return b.select(b.equal(x[1], 0), b.scalar(x[0], 0), b.div(x[0], x[1]));
}

Results pow(Builder& b, const Call& call) {
  const Values x = call.operands(2);
  return call.at(1).is_number() && call.at(1).real() == 2 ? b.mul(x[0], x[0]) : power(b, x[0], x[1]);
}

Results hypot(Builder& b, const Call& call) {
  const Values x = real_operands(b, call);
  Value* first = b.cast(x[0], DType::kF64);
  Value* second = b.cast(x[1], DType::kF64);
  return b.cast(b.sqrt(b.add(b.mul(first, first), b.mul(second, second))), x[0]->dtype());
}

Results log_add_exp(Builder& b, const Call& call) {
  const Values x = real_operands(b, call);
  // Equal infinities would give NaN.
  Value* gap = masked(b, b.unary(kAbs, b.sub(x[0], x[1])), b.logical_not(b.equal(x[0], x[1])));
  return b.add(b.max(x[0], x[1]), b.unary(kSoftplus, b.unary(kNeg, gap)));
}

Results add_all(Builder& b, const Call& call) {
  const Values terms = call.promoted(call.at(0));
  Value* sum = terms[0];
  for (Value* term : std::span(terms).subspan(1)) sum = b.add(sum, term);
  return sum;
}

Results clip(Builder& b, const Call& call) {
  const Values x = call.operands(3);
  if (x[1]->rank() == 0 && x[2]->rank() == 0) return clamp(b, x[0], x[1], x[2]);
  return b.min(b.max(x[0], x[1]), x[2]);
}

Results where(Builder& b, const Call& call) {
  Value* condition = b.cast(call.input(), DType::kBool);
  if (call.at(1).is_none() && call.since(kKeras3)) throw unsupported("it is given a condition alone");
  if (call.at(1).is_none()) return forward_call(b, call, "Where", {condition}, 3);
  const Values x = call.promoted(Item(Item::List{call.at(1), call.at(2)}));
  // TensorFlow 1's picks whole rows.
  if (call.layer().config["function"] == "compat.v1.where") condition = align_mask(b, condition, x[0]->rank());
  return b.select(condition, x[0], x[1]);
}

constexpr std::string_view kPair = "x|x1 y|x2";

constexpr auto kOperations = std::to_array<Definition>({
    {"Cast ConvertToTensor Array Copy StopGradient cast convert_to_tensor identity stop_gradient", convert,
     "x dtype dtype_hint"},
    {"ensure_shape", convert, "x shape"},
    {"SaturateCast dtypes.saturate_cast", saturate_cast, "x dtype"},
    {"Absolute Abs Fabs math.abs", on_numbers<kAbs>, "x"},
    {"Negative math.negative", on_numbers<kNeg>, "x"},
    {"Sign math.sign", on_numbers<kSign>, "x"},
    {"BitwiseInvert BitwiseNot bitwise.invert", on_numbers<kNot>, "x"},
    {"LogicalNot math.logical_not", logical_not, "x"},
    {"Square math.square", square, "x"},
    {"Round math.round math.rint", round, "x decimals"},
    {"NanToNum", nan_to_num, "x nan posinf neginf"},
    {"Floor math.floor", on_reals<kFloor>, "x"},
    {"Ceil math.ceil", on_reals<kCeil>, "x"},
    {"Sqrt math.sqrt", on_reals<kSqrt>, "x"},
    {"Reciprocal math.reciprocal", on_reals<kReciprocal>, "x"},
    {"Exp math.exp", on_reals<kExp>, "x"},
    {"Log math.log", on_reals<kLog>, "x"},
    {"Sin math.sin", on_reals<kSin>, "x"},
    {"Cos math.cos", on_reals<kCos>, "x"},
    {"Tan math.tan", on_reals<kTan>, "x"},
    {"Arcsin math.asin", on_reals<kAsin>, "x"},
    {"Arccos math.acos", on_reals<kAcos>, "x"},
    {"Arctan math.atan", on_reals<kAtan>, "x"},
    {"Sinh math.sinh", on_reals<kSinh>, "x"},
    {"Cosh math.cosh", on_reals<kCosh>, "x"},
    {"Arcsinh math.asinh", on_reals<kAsinh>, "x"},
    {"Arccosh math.acosh", on_reals<kAcosh>, "x"},
    {"Arctanh math.atanh", on_reals<kAtanh>, "x"},
    {"Erf math.erf", on_reals<kErf>, "x"},
    {"Erfc math.erfc", forward<"Erfc", 1>, "x"},
    {"Rsqrt math.rsqrt", by_formula<rsqrt>, "x"},
    {"Log1p math.log1p", by_formula<stretto::log1p>, "x"},
    {"Expm1 math.expm1", by_formula<stretto::expm1>, "x"},
    {"Log2", by_formula<log2>, "x"},
    {"Log10", by_formula<log10>, "x"},
    {"Exp2", by_formula<exp2>, "x"},
    {"Deg2rad", by_formula<to_radians>, "x"},
    {"Rad2deg", by_formula<to_degrees>, "x"},
    {"Trunc", by_formula<truncate>, "x"},
    {"Isnan math.is_nan", by_formula<is_nan>, "x"},
    {"Isinf math.is_inf", by_formula<is_infinite>, "x"},
    {"Isfinite math.is_finite", by_formula<is_finite>, "x"},

    {"Add math.add __operators__.add", binary<kAdd>, kPair},
    {"Subtract math.subtract", binary<kSub>, kPair},
    {"Multiply math.multiply math.scalar_mul", binary<kMul>, "x1|scalar y|x2|x"},
    {"Divide TrueDivide math.divide math.truediv realdiv", divide, kPair},
    {"DivideNoNan math.divide_no_nan", divide_no_nan, kPair},
    {"FloorDivide math.floordiv floor_div", forward_alike<"FloorDiv", 2>, kPair},
    {"Mod math.floormod", binary<kMod>, kPair},
    {"Fmod truncatemod", binary<kRem>, kPair},
    {"Power math.pow", pow, kPair},
    {"Maximum math.maximum", binary<kMax>, kPair},
    {"Minimum math.minimum", binary<kMin>, kPair},
    {"Arctan2 math.atan2", forward_alike<"Atan2", 2>, "y|x1 x|x2"},
    {"math.squared_difference", forward_alike<"SquaredDifference", 2>, kPair},
    {"Hypot", hypot, kPair},
    {"Logaddexp", log_add_exp, kPair},
    {"math.add_n", add_all, "inputs"},
    {"Equal math.equal __operators__.eq", binary<kEqual>, "x|x1 y|x2|other"},
    {"NotEqual math.not_equal __operators__.ne", not_equal, "x|x1 y|x2|other"},
    {"Less math.less", binary<kLess>, kPair},
    {"LessEqual math.less_equal", binary<kLessEqual>, kPair},
    {"Greater math.greater", reversed<kLess>, kPair},
    {"GreaterEqual math.greater_equal", reversed<kLessEqual>, kPair},
    {"LogicalAnd math.logical_and", logical<kAnd>, kPair},
    {"LogicalOr math.logical_or", logical<kOr>, kPair},
    {"LogicalXor math.logical_xor", logical<kXor>, kPair},
    {"BitwiseAnd bitwise.bitwise_and", binary<kAnd>, kPair},
    {"BitwiseOr bitwise.bitwise_or", binary<kOr>, kPair},
    {"BitwiseXor bitwise.bitwise_xor", binary<kXor>, kPair},
    {"BitwiseLeftShift LeftShift bitwise.left_shift", binary<kShiftLeft>, kPair},
    {"BitwiseRightShift RightShift bitwise.right_shift", binary<kShiftRight>, kPair},
    {"Clip clip_by_value", clip, "x x_min|clip_value_min x_max|clip_value_max"},
    {"Where where", where, "condition x|x1 y|x2"},
});

}  // namespace

Definitions elementwise_operations() { return kOperations; }

}  // namespace stretto::keras
