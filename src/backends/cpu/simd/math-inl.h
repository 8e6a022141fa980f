// Elementary functions on vectors, right over the whole range of floats, infinities and NaN included. Highway's own are
// used only inside the ranges that it states. Results below the smallest normal float may be 0.
// The polynomials are minimax fits; each comment gives the range and the error of the fit.
#if defined(STRETTO_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_MATH_INL_H
#undef STRETTO_SIMD_MATH_INL_H
#else
#define STRETTO_SIMD_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {

/// first + x * (second + x * ...).
template <typename... Rest>
HWY_INLINE V polynomial([[maybe_unused]] V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

HWY_INLINE auto is_negative(V x) { return hn::Lt(x, splat(0)); }

/// first * second, left apart so that an addition can join the multiplication.
struct Factors {
  V first;
  V second;
};

/// exp(Sign * x), for an exponent from -87.5 to 89, or NaN.
template <int Sign>
HWY_INLINE Factors exp_factors(V x) {
  // Sign * x = n * ln(2) + Sign * r. Adding 1.5 * 2^23 rounds n into the low bits, where the 126 makes it the exponent
  // field of 2^(n - 1). That power is still finite at n = 128, and is 0 at n = -126.
  constexpr float kSign = Sign;
  const V shifter = splat(0x1.8p23F + 126);
  const V shifted = hn::MulAdd(x, splat(kSign * std::numbers::log2e_v<float>), shifter);
  const V n = shifted - shifter;
  // ln(2) in two parts, the first short enough for its product with n to be exact.
  const V r = hn::NegMulAdd(n, splat(kSign * -2.12194440e-4F), hn::NegMulAdd(n, splat(kSign * 0.693359375F), x));
  // 2 * exp(Sign * r) for |r| <= ln(2) / 2: 9e-8, relative.
  return {
      polynomial(r, 2.0F, kSign * 1.9999994F, 0.999983012F, kSign * 0.333352714F, 0.0837958604F, kSign * 0.0165806301F),
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)))};
}

/// For x from -87.5 to 89, or NaN.
HWY_INLINE V exp_in_range(V x) {
  const Factors power = exp_factors<1>(x);
  return power.first * power.second;
}

HWY_INLINE V one_plus_exp_of_negated(V x) {
  const Factors power = exp_factors<-1>(clamp(x, splat(-89), splat(87.5F)));
  return hn::MulAdd(power.first, power.second, splat(1));
}

HWY_INLINE V exp_of_nonpositive(V x) { return exp_in_range(at_least(x, splat(-87.5F))); }

HWY_INLINE V exp(V x) { return exp_of_nonpositive(at_most(x, splat(89))); }

/// exp(x) - 1, for x up to 0.
HWY_INLINE V expm1_of_nonpositive(V x) { return hn::Expm1(kFloats, at_least(x, splat(-20))); }

HWY_INLINE V log(V x) {
  const V special = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::Sqrt(x));  // NaN and infinity stay.
  return hn::IfThenElse(hn::And(hn::Gt(x, splat(0)), hn::Lt(x, splat(kInfinity))), hn::Log(kFloats, x), special);
}

HWY_INLINE V sigmoid(V x) { return splat(1) / one_plus_exp_of_negated(x); }

HWY_INLINE V silu(V x) { return x / one_plus_exp_of_negated(x); }

HWY_INLINE V softplus(V x) {
  return at_least(x, splat(0)) + hn::Log1p(kFloats, exp_of_nonpositive(hn::Neg(hn::Abs(x))));
}

HWY_INLINE V tanh(V x) {
  const V size = hn::Abs(x);
  // tanh(x) / x in x^2, for |x| <= 0.6: 7e-8, relative.
  const V near_zero = x * polynomial(x * x, 1.0F, -0.333323091F, 0.133101732F, -0.0521014817F, 0.0154754277F);
  const V power = exp_of_nonpositive(size * splat(-2));
  const V far = hn::CopySignToAbs((splat(1) - power) / (splat(1) + power), x);
  return hn::IfThenElse(hn::Lt(size, splat(0.6F)), near_zero, far);
}

/// The probability that a standard normal variable exceeds t, for t from 0.
HWY_INLINE V normal_tail(V t) {
  const V end = splat(6);  // The tail is 1e-9 here.
  // Its logarithm for t up to 6, weighted so that t times the tail is within 6e-8.
  const V logarithm = polynomial(at_most(t, end), -0.693147063F, -0.797892094F, -0.318237931F, -0.0365876108F,
                                 0.00520441169F, -0.000342948886F, -2.24996602e-05F, 4.24009522e-06F);
  return hn::IfThenZeroElse(hn::Gt(t, end), exp_in_range(logarithm));
}

HWY_INLINE V erf(V x) {
  const V size = hn::Abs(x);
  // erf(x) / x in x^2, for |x| <= 1: 4e-8, relative.
  const V near_zero =
      x * polynomial(x * x, 1.12837911F, -0.37612325F, 0.112801798F, -0.0267113112F, 0.0049175513F, -0.000563142239F);
  const V far = hn::NegMulAdd(splat(2), normal_tail(size * splat(std::numbers::sqrt2_v<float>)), splat(1));
  return hn::IfThenElse(hn::Lt(size, splat(1)), near_zero, hn::CopySignToAbs(far, x));
}

HWY_INLINE V gelu(V x) {
  const V tail = normal_tail(hn::Abs(x));
  return x * hn::IfThenElse(is_negative(x), tail, splat(1) - tail);
}

HWY_INLINE V gelu_tanh(V x) {
  constexpr float kScale = 1.59576912F;  // 2 * sqrt(2 / pi)
  return x / one_plus_exp_of_negated(x * polynomial(x * x, kScale, kScale * 0.044715F));
}

}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
