#include "backends/cpu/simd/tap_sums.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/tap_sums.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

/// One vector of channels in each of `Pixels` pixels.
template <bool Weighted, int Lanes, int Pixels>
HWY_INLINE void add_tile(const TapSum& sum, int64_t pixel, int64_t channel) {
  const hn::CappedTag<float, Lanes> d;
  hn::Vec<decltype(d)> results[Pixels];
  STRETTO_UNROLL
  for (auto& result : results) result = sum.bias != nullptr ? hn::LoadU(d, sum.bias + channel) : hn::Zero(d);
  for (const TapOffsets& tap : sum.taps) {
    const float* values = sum.values + (tap.value + (pixel * sum.value_step) + channel);
    const auto weight = Weighted ? hn::LoadU(d, sum.weights + tap.weight + channel) : hn::Zero(d);
    STRETTO_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      const auto x = hn::LoadU(d, values + (p * sum.value_step));
      results[p] = Weighted ? hn::MulAdd(x, weight, results[p]) : results[p] + x;
    }
  }
  STRETTO_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    const int64_t at = ((pixel + p) * sum.out_step) + channel;
    if (sum.residual != nullptr) results[p] = results[p] + hn::LoadU(d, sum.residual + at);
    hn::StoreU(clamp(results[p], hn::Set(d, sum.low), hn::Set(d, sum.high)), d, sum.out + at);
  }
}

/// The last vector overlaps the one before.
template <bool Weighted, int Lanes, int Pixels>
HWY_INLINE void add_pixels(const TapSum& sum, int64_t pixel) {
  for (int64_t channel = 0; channel < sum.channels; channel += Lanes) {
    add_tile<Weighted, Lanes, Pixels>(sum, pixel, std::min(channel, sum.channels - Lanes));
  }
}

template <bool Weighted, int Lanes = kLanes>
void add_run(const TapSum& shared) {
  if constexpr (Lanes > 1) {
    if (shared.channels < Lanes) return add_run<Weighted, (Lanes > 4 ? 4 : 1)>(shared);
  }
  const TapSum sum = shared;  // No store can change a local copy, so its fields stay in registers.
  int64_t pixel = 0;
  for (; pixel + 4 <= sum.pixels; pixel += 4) add_pixels<Weighted, Lanes, 4>(sum, pixel);
  for (; pixel < sum.pixels; ++pixel) add_pixels<Weighted, Lanes, 1>(sum, pixel);
}

void add_taps(const TapSum& sum) { sum.weights != nullptr ? add_run<true>(sum) : add_run<false>(sum); }

constexpr TapSumKernels kKernels{add_taps};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const TapSumKernels& tap_sum_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
