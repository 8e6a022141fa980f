#include "backends/cpu/simd/blends.h"

#include <algorithm>

#include "ir/sampling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/blends.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

using op::ReduceFn;
using Indices = hn::RebindToSigned<Floats>;
constexpr Indices kIndices;

template <ReduceFn Fn>
constexpr float kNeutral = Fn == ReduceFn::kSum   ? 0
                           : Fn == ReduceFn::kMin ? kInfinity
                                                  : -kInfinity;

template <ReduceFn Fn, typename Vector>
HWY_INLINE Vector combine(Vector so_far, Vector weight, Vector x) {
  if constexpr (Fn == ReduceFn::kSum) return hn::MulAdd(weight, x, so_far);
  return Fn == ReduceFn::kMin ? minimum(so_far, weight * x) : maximum(so_far, weight * x);
}

/// `Vectors` vectors of the table's first result.
template <ReduceFn Fn, int Lanes, int Vectors>
HWY_INLINE void blend_strip(const TapTable& table, const float* x, int64_t length, float* out) {
  const hn::CappedTag<float, Lanes> d;
  hn::Vec<decltype(d)> results[Vectors];
  STRETTO_UNROLL
  for (auto& result : results) result = hn::Set(d, kNeutral<Fn>);
  for (int64_t tap = 0, at = 0; tap < table.taps; ++tap, at += table.stride) {
    if (table.rows[at] < 0) continue;
    const float* row = x + (table.rows[at] * length);
    const auto weight = hn::Set(d, table.weights[at]);
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) results[v] = combine<Fn>(results[v], weight, hn::LoadU(d, row + (v * Lanes)));
  }
  STRETTO_UNROLL
  for (int v = 0; v < Vectors; ++v) hn::StoreU(results[v], d, out + (v * Lanes));
}

/// Vectors lie along the rows, and the last of a row overlaps the one before.
template <ReduceFn Fn, int Lanes = kLanes>
void blend_rows(const TapTable& shared, int64_t count, const float* x, int64_t length, float* out) {
  if constexpr (Lanes > 1) {
    if (length < Lanes) return blend_rows<Fn, (Lanes > 4 ? 4 : 1)>(shared, count, x, length, out);
  }
  const TapTable all = shared;  // No store can change a local copy, so its fields stay in registers.
  for (int64_t i = 0; i < count; ++i, out += length) {
    const TapTable table = all.from(i);
    int64_t column = 0;
    for (; Lanes == kLanes && column + (4 * kLanes) <= length; column += 4 * kLanes) {
      blend_strip<Fn, Lanes, 4>(table, x + column, length, out + column);
    }
    for (; column < length; column += Lanes) {
      const int64_t at = std::min(column, length - Lanes);
      blend_strip<Fn, Lanes, 1>(table, x + at, length, out + at);
    }
  }
}

/// With rows of one element, a vector lies across the results instead.
void sum_elements(const TapTable& table, int64_t count, const float* x, float* out) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t first = std::min(i, count - kLanes);
    V total = splat(0);
    for (int64_t tap = 0, at = first; tap < table.taps; ++tap, at += table.stride) {
      const auto rows = hn::LoadU(kIndices, table.rows + at);
      const auto absent = hn::Lt(rows, hn::Zero(kIndices));
      const V values = hn::GatherIndex(kFloats, x, hn::IfThenZeroElse(absent, rows));
      total = hn::MulAdd(load(table.weights + at), hn::IfThenZeroElse(hn::RebindMask(kFloats, absent), values), total);
    }
    store(total, out + first);
  }
}

/// The channels of a colour picture or a flow field, each in a register of its own.
template <int Length>
void sum_short_rows(const TapTable& shared, int64_t count, const float* x, float* out) {
  const TapTable table = shared;
  for (int64_t i = 0; i < count; ++i)
    blend_strip<ReduceFn::kSum, 1, Length>(table.from(i), x, Length, out + (i * Length));
}

void sum(const TapTable& table, int64_t count, const float* x, int64_t length, float* out) {
  if (length == 1 && count >= kLanes && kLanes > 1) return sum_elements(table, count, x, out);
  if (length == 2) return sum_short_rows<2>(table, count, x, out);
  if (length == 3) return sum_short_rows<3>(table, count, x, out);
  blend_rows<ReduceFn::kSum>(table, count, x, length, out);
}

/// sampling::grid_coordinate. The bounds come between the product and the difference, which so are never fused.
HWY_INLINE V grid_coordinates(V values, int64_t size, bool align_corners) {
  const V bound = splat(2 * sampling::kFarthest);
  const V doubled = (values + splat(1)) * splat(static_cast<float>(align_corners ? size - 1 : size));
  const V bounded = hn::IfThenElse(hn::Gt(doubled, hn::Neg(bound)), hn::Min(doubled, bound), hn::Neg(bound));
  return (bounded - splat(align_corners ? 0 : 1)) * splat(0.5F);
}

/// The weight of one tap, for samples that lie `fraction` past a pixel.
HWY_INLINE V tap_weights(int64_t taps, int64_t tap, V fraction) {
  const V one = splat(1);
  if (taps == 1) return one;
  const V near = tap < taps / 2 ? fraction : one - fraction;  // The distance to the nearest pixel on this side.
  const V a = splat(sampling::kGridCubicA);
  if (taps == 2) return one - near;
  if (tap == 0 || tap == 3) return a * near * (near - one) * (near - one);
  return hn::MulAdd(hn::MulSub(a + splat(2), near, a + splat(3)), near * near, one);
}

void grid_taps(const op::GridSample& op, const float* values, int64_t size, const TapTable& axis) {
  const auto last = hn::Set(kIndices, static_cast<int32_t>(size - 1));
  const auto zero = hn::Zero(kIndices);
  for (int64_t i = 0; i < kGridBlock; i += kLanes) {
    const V x = grid_coordinates(load(values + i), size, op.align_corners);
    const V whole = axis.taps == 1 ? hn::Round(x) : hn::Floor(x);
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      int32_t* rows = axis.rows + (tap * kGridBlock) + i;
      store(tap_weights(axis.taps, tap, x - whole), axis.weights + (tap * kGridBlock) + i);
      const auto pixels =
          hn::ConvertTo(kIndices, whole) + hn::Set(kIndices, static_cast<int32_t>(tap - (axis.taps / 4)));
      const auto clamped = hn::Min(hn::Max(pixels, zero), last);
      const auto inside = hn::Eq(pixels, clamped);
      if (op.border == op::Border::kReflect && !hn::AllTrue(kIndices, inside)) {
        hn::StoreU(pixels, kIndices, rows);
        for (int32_t& row : std::span(rows, kLanes)) row = static_cast<int32_t>(sampling::bordered(op, row, size));
      } else {
        const auto outside = op.border == op::Border::kZeros ? hn::Set(kIndices, -1) : clamped;
        hn::StoreU(hn::IfThenElse(inside, pixels, outside), kIndices, rows);
      }
    }
  }
}

void add_axis(TapTable& table, const TapTable& axis, int64_t size) {
  const auto step = hn::Set(kIndices, static_cast<int32_t>(size));
  // Backwards, so that no tap is overwritten before the last pair that it is part of.
  for (int64_t pair = table.taps * axis.taps; pair-- > 0;) {
    const int64_t outer = pair / axis.taps * kGridBlock;
    const int64_t inner = pair % axis.taps * kGridBlock;
    for (int64_t i = 0; i < kGridBlock; i += kLanes) {
      const auto above = hn::LoadU(kIndices, table.rows + outer + i);
      const auto along = hn::LoadU(kIndices, axis.rows + inner + i);
      const auto absent = hn::ShiftRight<31>(hn::Or(above, along));
      hn::StoreU(hn::Or((above * step) + along, absent), kIndices, table.rows + (pair * kGridBlock) + i);
      store(load(table.weights + outer + i) * load(axis.weights + inner + i), table.weights + (pair * kGridBlock) + i);
    }
  }
  table.taps *= axis.taps;
}

constexpr BlendKernels kKernels{sum, blend_rows<ReduceFn::kMin>, blend_rows<ReduceFn::kMax>, grid_taps, add_axis};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const BlendKernels& blend_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
