// The vector type of one target, and loads, stores and loops that never touch memory past the end of a row.
// Highway includes this once for each target, hence the unusual guard.
#if defined(STRETTO_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_VECTOR_INL_H
#undef STRETTO_SIMD_VECTOR_INL_H
#else
#define STRETTO_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <limits>

#ifndef STRETTO_UNROLL
/// GCC keeps an array of vectors in registers only if every loop over it is unrolled early.
#define STRETTO_UNROLL _Pragma("GCC unroll 16")
#endif

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE V splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE V load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(V x, float* to) { hn::StoreU(x, kFloats, to); }

#if HWY_TARGET == HWY_AVX2
// By pieces of 4, 2 and 1 lanes. Masked moves may fault, and going through memory stalls the load that follows.
HWY_INLINE __m128 load_up_to_four(const float* from, int64_t count) {
  if (count >= 4) return _mm_loadu_ps(from);
  if (count <= 0) return _mm_setzero_ps();
  const __m128 last = hn::LoadU(hn::CappedTag<float, 1>(), from + count - 1).raw;
  return count == 1 ? last : _mm_movelh_ps(_mm_castsi128_ps(_mm_loadu_si64(from)), last);
}

HWY_INLINE void store_up_to_four(__m128 x, float* to, int64_t count) {
  if (count >= 4) return _mm_storeu_ps(to, x);
  if (count >= 2) _mm_storeu_si64(to, _mm_castps_si128(x));
  if (count == 1 || count == 3) _mm_store_ss(to + count - 1, count == 1 ? x : _mm_movehl_ps(x, x));
}
#endif

/// The first `count` lanes, and `filler` in the rest.
HWY_INLINE V load_first(const float* from, int64_t count, float filler = 0) {
#if HWY_TARGET == HWY_AVX2
  const __m128 high = count > 4 ? load_up_to_four(from + 4, count - 4) : _mm_setzero_ps();
  return hn::IfThenElse(hn::FirstN(kFloats, count), V{_mm256_set_m128(high, load_up_to_four(from, count))},
                        splat(filler));
#elif HWY_MEM_OPS_MIGHT_FAULT
  alignas(64) float lanes[kLanes];
  STRETTO_UNROLL
  for (int64_t i = 0; i < kLanes; ++i) {
    lanes[i] = filler;
    if (i < count) std::memcpy(lanes + i, from + i, sizeof(float));
  }
  return hn::Load(kFloats, lanes);
#else
  const auto mask = hn::FirstN(kFloats, count);
  return hn::IfThenElse(mask, hn::MaskedLoad(mask, kFloats, from), splat(filler));
#endif
}

HWY_INLINE void store_first(V x, float* to, int64_t count) {
#if HWY_TARGET == HWY_AVX2
  store_up_to_four(_mm256_castps256_ps128(x.raw), to, count);
  if (count > 4) store_up_to_four(_mm256_extractf128_ps(x.raw, 1), to + 4, count - 4);
#elif HWY_MEM_OPS_MIGHT_FAULT
  alignas(64) float lanes[kLanes];
  hn::Store(x, kFloats, lanes);
  STRETTO_UNROLL
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#else
  hn::BlendedStore(x, hn::FirstN(kFloats, count), kFloats, to);
#endif
}

/// max(x, bound) and min(x, bound), for any width of vector. A NaN in x is kept; one in `bound` is ignored.
template <typename Vector>
HWY_INLINE Vector at_least(Vector x, Vector bound) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4
  return hn::Max(bound, x);  // x86 returns the second operand where either is NaN.
#else
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
#endif
}

template <typename Vector>
HWY_INLINE Vector at_most(Vector x, Vector bound) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(hn::Lt(bound, x), bound, x);
#endif
}

template <typename Vector>
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) {
  return at_most(at_least(x, low), high);
}

/// NaN if either is.
template <typename Vector>
HWY_INLINE Vector maximum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b);
}

template <typename Vector>
HWY_INLINE Vector minimum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b);
}

HWY_INLINE float sum_of_lanes(V x) { return hn::GetLane(hn::SumOfLanes(kFloats, x)); }

/// out[i] = function(in[i]...) for i below `count`. `out` may be one of the inputs.
template <typename Function, typename... In>
HWY_INLINE void map(int64_t count, float* out, const Function& function, const In*... in) {
  if (count < kLanes) return store_first(function(load_first(in, count, 1)...), out, count);
  // The last vector overlaps the one before, so it is computed before anything is overwritten.
  const int64_t last = count - kLanes;
  const V tail = function(load(in + last)...);
  for (int64_t i = 0; i < last; i += kLanes) store(function(load(in + i)...), out + i);
  store(tail, out + last);
}

/// Folds term(x[i]) with `combine`. `filler` is an element that changes nothing.
template <typename Term, typename Combine>
HWY_INLINE V fold(const float* x, int64_t count, float filler, const Term& term, const Combine& combine) {
  // Four running results hide the latency of `combine`.
  V a = term(splat(filler));
  V b = a;
  V c = a;
  V d = a;
  int64_t i = 0;
  for (; i + (4 * kLanes) <= count; i += 4 * kLanes) {
    a = combine(a, term(load(x + i)));
    b = combine(b, term(load(x + i + kLanes)));
    c = combine(c, term(load(x + i + (2 * kLanes))));
    d = combine(d, term(load(x + i + (3 * kLanes))));
  }
  for (; i + kLanes <= count; i += kLanes) a = combine(a, term(load(x + i)));
  if (i < count) b = combine(b, term(load_first(x + i, count - i, filler)));
  return combine(combine(a, b), combine(c, d));
}

}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
