#include "backends/cpu/simd/rows.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/rows.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

using op::BinaryFn;
using op::UnaryFn;

/// For the rare vector that a fast formula does not cover.
template <typename Function>
HWY_NOINLINE V by_lane(V a, V b, const Function& function) {
  alignas(64) float x[kLanes];
  alignas(64) float y[kLanes];
  store(a, x);
  store(b, y);
  for (int64_t i = 0; i < kLanes; ++i) x[i] = function(x[i], y[i]);
  return load(x);
}

HWY_INLINE bool all_within(V x, float bound) { return hn::AllTrue(kFloats, hn::Le(hn::Abs(x), splat(bound))); }

// Highway's sine and cosine reduce their argument accurately up to 39,000 with FMA, and to about this without.
constexpr float kMaxFastAngle = 1000;

HWY_INLINE V sin(V x) {
  return all_within(x, kMaxFastAngle) ? hn::Sin(kFloats, x) : by_lane(x, x, [](float a, float) { return std::sin(a); });
}

HWY_INLINE V cos(V x) {
  return all_within(x, kMaxFastAngle) ? hn::Cos(kFloats, x) : by_lane(x, x, [](float a, float) { return std::cos(a); });
}

HWY_INLINE V pow(V base, V exponent) {
  // The error of the logarithm is multiplied by its size. Whole powers take the exact path, as callers compare them.
  const V logarithm = exponent * log(base);
  if (all_within(logarithm, 8) && hn::AllTrue(kFloats, hn::Ne(exponent, hn::Floor(exponent)))) return exp(logarithm);
  return by_lane(base, exponent, [](float a, float b) { return std::pow(a, b); });
}

template <UnaryFn Fn>
HWY_INLINE V apply(V x, [[maybe_unused]] V a, [[maybe_unused]] V b) {
  using enum UnaryFn;
  const V zero = splat(0);
  const V one = splat(1);
  switch (Fn) {
    case kAbs: return hn::Abs(x);
    case kNeg: return hn::Neg(x);
    case kSign: return hn::IfThenElse(hn::Gt(hn::Abs(x), zero), hn::CopySignToAbs(one, x), x);
    case kFloor: return hn::Floor(x);
    case kCeil: return hn::Ceil(x);
    case kRound: return hn::Round(x);
    case kSqrt: return hn::Sqrt(x);
    case kReciprocal: return one / x;
    case kExp: return exp(x);
    case kLog: return log(x);
    case kSin: return sin(x);
    case kCos: return cos(x);
    case kTanh: return tanh(x);
    case kErf: return erf(x);
    case kSigmoid: return sigmoid(x);
    case kSoftplus: return softplus(x);
    case kClamp: return clamp(x, a, b);
    case kLeakyRelu: return hn::IfThenElse(is_negative(x), a * x, x);
    case kElu:
      return hn::IfThenElse(is_negative(x), a * expm1_of_nonpositive(hn::IfThenElseZero(is_negative(x), x)), x);
    case kHardSigmoid: return clamp(hn::MulAdd(a, x, b), zero, one);
    case kHardSwish: return x * clamp(polynomial(x, 0.5F, 1.0F / 6), zero, one);
    case kSilu: return silu(x);
    case kGelu: return gelu(x);
    case kGeluTanh: return gelu_tanh(x);
    default: return x;
  }
}

template <BinaryFn Fn>
HWY_INLINE V apply(V a, V b) {
  using enum BinaryFn;
  switch (Fn) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kPow: return pow(a, b);
    case kMin: return minimum(a, b);
    case kMax: return maximum(a, b);
    default: return hn::IfThenElse(is_negative(a), a * b, a);
  }
}

template <UnaryFn Fn>
struct UnaryRow {
  V a;
  V b;
  HWY_INLINE V operator()(V x) const { return apply<Fn>(x, a, b); }

  static void run(const void* const* in, void* out, int64_t count, const op::Unary& unary) {
    map(count, static_cast<float*>(out), UnaryRow{splat(unary.a), splat(unary.b)}, static_cast<const float*>(in[0]));
  }
};

template <BinaryFn Fn>
struct BinaryRow {
  HWY_INLINE V operator()(V a, V b) const { return apply<Fn>(a, b); }

  static void run(const void* const* in, void* out, int64_t count, const op::Unary& /*unary*/) {
    map(count, static_cast<float*>(out), BinaryRow{}, static_cast<const float*>(in[0]),
        static_cast<const float*>(in[1]));
  }
};

/// The row function for `fn`, if it is one of `Fns`.
template <typename Enum, template <Enum> typename Row, Enum... Fns>
RowFunction find(Enum fn) {
  RowFunction found = nullptr;
  ((found = fn == Fns ? &Row<Fns>::run : found), ...);
  return found;
}

RowFunction find_unary(UnaryFn fn) {
  using enum UnaryFn;
  return find<UnaryFn, UnaryRow, kIdentity, kAbs, kNeg, kSign, kFloor, kCeil, kRound, kSqrt, kReciprocal, kExp, kLog,
              kSin, kCos, kTanh, kErf, kSigmoid, kSoftplus, kClamp, kLeakyRelu, kElu, kHardSigmoid, kHardSwish, kSilu,
              kGelu, kGeluTanh>(fn);
}

RowFunction find_binary(BinaryFn fn) {
  using enum BinaryFn;
  return find<BinaryFn, BinaryRow, kAdd, kSub, kMul, kDiv, kPow, kMin, kMax, kPrelu>(fn);
}

constexpr RowKernels kKernels{find_unary, find_binary};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const RowKernels& row_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
