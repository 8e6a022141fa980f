#include "backends/cpu/simd/detection_loops.h"

#include <algorithm>
#include <cmath>

#include "ir/detection_geometry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/detection_loops.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= Rivals::kSlack);

constexpr int64_t kWord = DetectionLoops::kWord;

/// A bit for each of kWord scores. Most words have none, which is quicker to see than to spell out.
HWY_INLINE uint64_t bits_above(const float* scores, const float* bars) {
  const auto above = [=](int64_t i) HWY_ATTR { return hn::Gt(load(scores + i), load(bars + i)); };
  auto any = above(0);
  STRETTO_UNROLL
  for (int64_t i = kLanes; i < kWord; i += kLanes) any = hn::Or(any, above(i));
  if (hn::AllFalse(kFloats, any)) return 0;
  uint64_t bits = 0;
  STRETTO_UNROLL
  for (int64_t i = 0; i < kWord; i += kLanes) {
    uint8_t bytes[8] = {};
    hn::StoreMaskBits(kFloats, above(i), bytes);
    bits |= (bytes[0] | (uint64_t{bytes[1]} << 8)) << i;
  }
  return bits;
}

int64_t find_above(const float* scores, int64_t count, const float* bars, int64_t period, int32_t offset,
                   int32_t* found) {
  const int64_t turn = kWord % period;
  int32_t* next = found;
  int64_t phase = 0;
  int64_t i = 0;
  for (; i + kWord <= count; i += kWord) {
    for (uint64_t above = bits_above(scores + i, bars + phase); above != 0; above &= above - 1) {
      *next++ = static_cast<int32_t>(offset + i + hwy::Num0BitsBelowLS1Bit_Nonzero64(above));
    }
    phase += phase + turn < period ? turn : turn - period;
  }
  for (; i < count; ++i, ++phase) {
    if (scores[i] > bars[phase]) *next++ = static_cast<int32_t>(offset + i);
  }
  return next - found;
}

/// One number of a run in each vector, and one run in each lane.
struct Quad {
  V x;
  V y;
  V z;
  V w;
};

HWY_INLINE Quad load_quads(Quads from) {
  const float* at = from.first;
  if (from.step == 0) return {splat(at[0]), splat(at[1]), splat(at[2]), splat(at[3])};
  Quad quad{splat(0), splat(0), splat(0), splat(0)};  // On Arm, an implicit constructor lacks the target's options.
  hn::LoadInterleaved4(kFloats, at, quad.x, quad.y, quad.z, quad.w);
  return quad;
}

/// Replaces a prior's two edges along one axis by the box's.
HWY_INLINE void move_edges(V shift, V growth, V pixel, V& low, V& high) {
  const V size = high - low + pixel;
  const V center = hn::MulAdd(shift, size, hn::MulAdd(size, splat(0.5F), low));
  const V length = exp(growth) * size;
  low = hn::NegMulAdd(length, splat(0.5F), center);
  high = hn::MulAdd(length, splat(0.5F), center) - pixel;
}

/// Not inlined, so that whole vectors and the last boxes round alike.
HWY_NOINLINE void decode_vectors(int64_t count, const float* deltas, Quads priors, Quads variances, float pixel,
                                 float* boxes) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Quad delta = load_quads({deltas + (4 * i), 4});
    const Quad variance = load_quads({variances.first + (variances.step * i), variances.step});
    Quad box = load_quads({priors.first + (priors.step * i), priors.step});
    move_edges(delta.x * variance.x, delta.z * variance.z, splat(pixel), box.x, box.z);
    move_edges(delta.y * variance.y, delta.w * variance.w, splat(pixel), box.y, box.w);
    hn::StoreInterleaved4(box.x, box.y, box.z, box.w, kFloats, boxes + (4 * i));
  }
}

void decode(int64_t count, const float* deltas, Quads priors, Quads variances, float pixel, float* boxes) {
  const int64_t whole = count - (count % kLanes);
  decode_vectors(whole, deltas, priors, variances, pixel, boxes);
  if (whole == count) return;

  const int64_t rest = 4 * (count - whole);
  float padded[3][4 * kLanes] = {};
  const auto pad = [&](Quads quads, float* to) {
    std::copy_n(quads.first + (quads.step * whole), quads.step > 0 ? rest : 4, to);
    return Quads{to, quads.step};
  };
  decode_vectors(kLanes, pad({deltas, 4}, padded[0]).first, pad(priors, padded[1]), pad(variances, padded[2]), pixel,
                 padded[0]);
  std::copy_n(padded[0], rest, boxes + (4 * whole));
}

/// Calls `visit(overlaps, in_use, i)` for each vector of rivals, until it returns false. Returns whether it never did.
/// Most boxes touch no rival, and `pass_over_apart` leaves out the vectors where that is so.
template <typename Visit>
HWY_INLINE bool for_overlaps(const Rivals& rivals, const float* box, float pixel, bool pass_over_apart,
                             const Visit& visit) {
  const Quad own = load_quads({box, 0});
  const V area = splat(box_area(box, pixel));
  for (int64_t i = 0; i < rivals.count; i += kLanes) {
    const Quad other{load(rivals.row(Rivals::kX1) + i), load(rivals.row(Rivals::kY1) + i),
                     load(rivals.row(Rivals::kX2) + i), load(rivals.row(Rivals::kY2) + i)};
    const auto apart = hn::Or(hn::Or(hn::Gt(other.x, own.z), hn::Lt(other.z, own.x)),
                              hn::Or(hn::Gt(other.y, own.w), hn::Lt(other.w, own.y)));
    if (pass_over_apart && hn::AllTrue(kFloats, apart)) continue;
    const V width = at_most(own.z, other.z) - at_least(own.x, other.x) + splat(pixel);
    const V height = at_most(own.w, other.w) - at_least(own.y, other.y) + splat(pixel);
    // The first selection keeps the compiler from fusing the product into the subtraction, which would round otherwise.
    const V shared = hn::IfThenZeroElse(apart, width * height);
    const V overlaps = hn::IfThenZeroElse(apart, shared / (area + load(rivals.row(Rivals::kArea) + i) - shared));
    if (!visit(overlaps, hn::FirstN(kFloats, std::min(kLanes, rivals.count - i)), i)) return false;
  }
  return true;
}

bool survives(const Rivals& rivals, const float* box, float pixel, float threshold) {
  return for_overlaps(rivals, box, pixel, threshold >= 0, [=](V overlaps, auto in_use, int64_t /*i*/) HWY_ATTR {
    return hn::AllFalse(kFloats, hn::AndNot(hn::Le(overlaps, splat(threshold)), in_use));
  });
}

/// The factor is the least of `none` and each term(overlap, the rival's most overlap). NaN counts for nothing.
template <typename Term>
HWY_INLINE Decay least_term(const Rivals& rivals, const float* box, float pixel, float none, const Term& term) {
  V least = splat(none);
  V most = splat(0);
  for_overlaps(rivals, box, pixel, false, [&](V overlaps, auto in_use, int64_t i) HWY_ATTR {
    least = at_most(least, hn::IfThenElse(in_use, term(overlaps, load(rivals.row(Rivals::kMostOverlap) + i)), least));
    most = at_least(most, hn::IfThenElseZero(in_use, overlaps));
    return true;
  });
  return {hn::GetLane(hn::MinOfLanes(kFloats, least)), hn::GetLane(hn::MaxOfLanes(kFloats, most))};
}

Decay decay_linearly(const Rivals& rivals, const float* box, float pixel) {
  return least_term(rivals, box, pixel, 1,
                    [](V overlap, V most) HWY_ATTR { return (splat(1) - overlap) / (splat(1) - most); });
}

Decay decay_by_gaussian(const Rivals& rivals, const float* box, float pixel, float sigma) {
  const Decay exponent = least_term(rivals, box, pixel, 0, [=](V overlap, V most) HWY_ATTR {
    return (most - overlap) * (most + overlap) * splat(sigma);
  });
  return {std::exp(exponent.factor), exponent.most_overlap};
}

constexpr DetectionLoops kLoops{find_above, decode, survives, decay_linearly, decay_by_gaussian};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const DetectionLoops& detection_loops(Isa isa) { return STRETTO_DISPATCH(isa, kLoops); }
}  // namespace stretto::cpu
#endif
