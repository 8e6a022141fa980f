// Mathematical functions of one tensor.
#include <array>
#include <numbers>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/arithmetic.h"

namespace stretto::torch {
namespace {

using op::UnaryFn;
using std::numbers::pi;

template <UnaryFn Fn>
Result real_function(Builder& b, const Call& c) {
  return b.unary(Fn, as_float(b, c.value(0)));
}

/// A formula of several steps, which rounds once.
template <Value* (*Formula)(Builder&, Value*)>
Result real_formula(Builder& b, const Call& c) {
  Value* x = as_float(b, c.value(0));
  return b.cast(Formula(b, widen(b, x)), x->dtype());
}

Value* rsqrt(Builder& b, Value* x) { return b.unary(UnaryFn::kReciprocal, b.sqrt(x)); }
Value* log2(Builder& b, Value* x) {
  // In float64, powers of two come out whole, on which the levels of feature pyramids rely.
  return b.div(b.log(b.cast(x, DType::kF64)), std::numbers::ln2);
}
Value* log10(Builder& b, Value* x) { return b.mul(b.log(x), std::numbers::log10e); }
Value* exp2(Builder& b, Value* x) { return b.binary(op::BinaryFn::kPow, 2, x); }
Value* erfc(Builder& b, Value* x) { return b.sub(1, b.unary(UnaryFn::kErf, b.cast(x, DType::kF64))); }
Value* to_radians(Builder& b, Value* x) { return b.mul(x, pi / 180); }
Value* to_degrees(Builder& b, Value* x) { return b.mul(x, 180 / pi); }
Value* fraction(Builder& b, Value* x) { return b.sub(x, truncate(b, x)); }

Value* sinc(Builder& b, Value* x) {
  Value* angle = b.mul(x, pi);
  return b.select(b.equal(x, 0), b.scalar(x, 1), b.div(b.unary(UnaryFn::kSin, angle), angle));
}

Result logit(Builder& b, const Call& c) {
  Value* x = as_float(b, c.value(0));
  if (c.has("eps")) x = clamp(b, x, b.scalar(x, c.real("eps")), b.scalar(x, 1 - c.real("eps")));
  return b.log(b.div(x, b.sub(1, x)));
}

template <UnaryFn Fn>
Result signed_function(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return x->dtype() == DType::kBool ? x : b.unary(Fn, x);
}

Result sign(Builder& b, const Call& c) {
  Value* x = c.value(0);
  if (x->dtype() == DType::kBool) return x;
  Value* signs = b.unary(UnaryFn::kSign, x);
  return is_float(x->dtype()) ? b.select(b.is_nan(x), b.scalar(x, 0), signs) : signs;
}

template <UnaryFn Fn>
Result rounding(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return is_float(x->dtype()) ? b.unary(Fn, x) : x;
}

Result round_to_decimals(Builder& b, const Call& c) {
  const double decimals = c.real("decimals");
  const double unit = std::pow(10.0, std::abs(decimals));
  Value* x = c.value(0);
  return decimals < 0 ? b.mul(b.unary(UnaryFn::kRound, b.div(x, unit)), unit)
                      : b.div(b.unary(UnaryFn::kRound, b.mul(x, unit)), unit);
}

Result trunc(Builder& b, const Call& c) { return truncate(b, c.value(0)); }

Result square(Builder& b, const Call& c) {
  Value* x = c.operand(0, result_type({c.item(0), 2}));
  return b.mul(x, x);
}

Result bitwise_not(Builder& b, const Call& c) { return b.logical_not(c.value(0)); }
Result logical_not(Builder& b, const Call& c) { return b.logical_not(c.operand(0, DType::kBool)); }
Result is_nan(Builder& b, const Call& c) { return b.is_nan(c.value(0)); }
Result is_infinite(Builder& b, const Call& c) { return b.equal(absolute(b, as_float(b, c.value(0))), kInfinity); }
Result finite(Builder& b, const Call& c) { return is_finite(b, as_float(b, c.value(0))); }

template <int Sign>
Result is_signed_infinity(Builder& b, const Call& c) {
  return b.equal(as_float(b, c.value(0)), Sign * kInfinity);
}

Result sign_bit(Builder& b, const Call& c) {
  Value* x = as_float(b, c.value(0));
  return b.less(b.add(x, b.div(1, x)), 0);
}

Result nan_to_num(Builder& b, const Call& c) {
  Value* x = c.value(0);
  if (!is_float(x->dtype())) return x;
  const auto given = [&](Key key, double otherwise) {
    return c.has(key) ? c.operand(key, x->dtype()) : b.scalar(x, otherwise);
  };
  const double greatest = greatest_finite(x->dtype());
  Value* y = b.select(b.equal(x, kInfinity), given("posinf", greatest), x);
  y = b.select(b.equal(x, -kInfinity), given("neginf", -greatest), y);
  return b.select(b.is_nan(x), given("nan", 0), y);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"abs|absolute|prim::abs(Tensor self)", signed_function<UnaryFn::kAbs>},
    {"neg|negative(Tensor self)", signed_function<UnaryFn::kNeg>},
    {"sign|sgn(Tensor self)", sign},
    {"signbit(Tensor self)", sign_bit},
    {"floor(Tensor self)", rounding<UnaryFn::kFloor>},
    {"ceil(Tensor self)", rounding<UnaryFn::kCeil>},
    {"round(Tensor self)", rounding<UnaryFn::kRound>},
    {"round(Tensor self, int decimals)", round_to_decimals},
    {"trunc|fix(Tensor self)", trunc},
    {"frac(Tensor self)", real_formula<fraction>},
    {"square(Tensor self)", square},
    {"sqrt(Tensor self)", real_function<UnaryFn::kSqrt>},
    {"rsqrt(Tensor self)", real_formula<rsqrt>},
    {"reciprocal(Tensor self)", real_function<UnaryFn::kReciprocal>},
    {"exp(Tensor self)", real_function<UnaryFn::kExp>},
    {"exp2|special_exp2(Tensor self)", real_formula<exp2>},
    {"expm1|special_expm1(Tensor self)", real_formula<expm1>},
    {"log(Tensor self)", real_function<UnaryFn::kLog>},
    {"log2(Tensor self)", real_formula<log2>},
    {"log10(Tensor self)", real_formula<log10>},
    {"log1p|special_log1p(Tensor self)", real_formula<log1p>},
    {"logit|special_logit(Tensor self, float? eps=None)", logit},
    {"sin(Tensor self)", real_function<UnaryFn::kSin>},
    {"cos(Tensor self)", real_function<UnaryFn::kCos>},
    {"tan(Tensor self)", real_function<UnaryFn::kTan>},
    {"asin|arcsin(Tensor self)", real_function<UnaryFn::kAsin>},
    {"acos|arccos(Tensor self)", real_function<UnaryFn::kAcos>},
    {"atan|arctan(Tensor self)", real_function<UnaryFn::kAtan>},
    {"sinh(Tensor self)", real_function<UnaryFn::kSinh>},
    {"cosh(Tensor self)", real_function<UnaryFn::kCosh>},
    {"tanh(Tensor self)", real_function<UnaryFn::kTanh>},
    {"asinh|arcsinh(Tensor self)", real_function<UnaryFn::kAsinh>},
    {"acosh|arccosh(Tensor self)", real_function<UnaryFn::kAcosh>},
    {"atanh|arctanh(Tensor self)", real_function<UnaryFn::kAtanh>},
    {"sinc|special_sinc(Tensor self)", real_formula<sinc>},
    {"deg2rad(Tensor self)", real_formula<to_radians>},
    {"rad2deg(Tensor self)", real_formula<to_degrees>},
    {"erf|special_erf(Tensor self)", real_function<UnaryFn::kErf>},
    {"erfc|special_erfc(Tensor self)", real_formula<erfc>},
    {"sigmoid|special_expit(Tensor self)", real_function<UnaryFn::kSigmoid>},
    {"bitwise_not(Tensor self)", bitwise_not},
    {"logical_not(Tensor self)", logical_not},
    {"isnan(Tensor self)", is_nan},
    {"isinf(Tensor self)", is_infinite},
    {"isposinf(Tensor self)", is_signed_infinity<1>},
    {"isneginf(Tensor self)", is_signed_infinity<-1>},
    {"isfinite(Tensor self)", finite},
    {"nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None)", nan_to_num},
});

}  // namespace

Operators unary_operators() { return kOperators; }

}  // namespace stretto::torch
