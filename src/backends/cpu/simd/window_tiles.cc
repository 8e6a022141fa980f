#include "backends/cpu/simd/window_tiles.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/window_tiles.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

enum class Mode { kConvolve, kMax, kAverage, kFours, kEights };

constexpr bool convolves(Mode mode) { return mode != Mode::kMax && mode != Mode::kAverage; }
template <Mode Kind>
constexpr int kGroupSize = Kind == Mode::kFours    ? 4
                           : Kind == Mode::kEights ? 8
                                                   : 1;

/// The same pointer, of which the compiler knows nothing. It would otherwise work out every offset of an unrolled loop
/// beforehand, and then load each from the stack.
HWY_INLINE const float* opaque(const float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// For each lane of the vector at `channel`, input `i` of its group. `pixel` is at the start of a group.
template <int Group, typename D>
HWY_INLINE auto group_input(D d, const float* pixel, int64_t channel, int i) {
  if constexpr (Group == 1) {
    return hn::LoadU(d, pixel + channel);
  } else if constexpr (Group >= hn::MaxLanes(D())) {
    return hn::Set(d, pixel[(channel & -Group) + i]);
  } else {
    static_assert(Group == 4, "a shuffle stays within four lanes");
    const auto x = hn::LoadU(d, pixel + channel);
    return i == 0   ? hn::Broadcast<0>(x)
           : i == 1 ? hn::Broadcast<1>(x)
           : i == 2 ? hn::Broadcast<2>(x)
                    : hn::Broadcast<3>(x);
  }
}

/// `Pixels` pixels by `Vectors` vectors of `Lanes` channels, summed in registers.
template <Mode Kind, int Lanes, int Pixels, int Vectors>
HWY_INLINE void window_tile(const WindowRun& run, int64_t pixel, int64_t channel) {
  const hn::CappedTag<float, Lanes> d;
  hn::Vec<decltype(d)> results[Vectors][Pixels];
  STRETTO_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const bool biased = convolves(Kind) && run.bias != nullptr;
    const auto start =
        biased ? hn::LoadU(d, run.bias + channel + (v * Lanes)) : hn::Set(d, Kind == Mode::kMax ? -kInfinity : 0);
    STRETTO_UNROLL
    for (int p = 0; p < Pixels; ++p) results[v][p] = start;
  }

  const int64_t step = run.input_step;
  for (const Tap& tap : run.taps) {
    const float* inputs[Pixels];
    STRETTO_UNROLL
    for (int p = 0; p < Pixels; ++p)
      inputs[p] = opaque(p > 0 ? inputs[p - 1] + step : tap.input + (pixel * step) + (channel & -kGroupSize<Kind>));
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const float* weights = convolves(Kind) ? tap.weights + channel + (v * Lanes) : nullptr;
      STRETTO_UNROLL
      for (int i = 0; i < kGroupSize<Kind>; ++i) {
        if (i > 0) weights = opaque(weights + run.weights_step);
        const auto weight = convolves(Kind) ? hn::LoadU(d, weights) : hn::Zero(d);
        STRETTO_UNROLL
        for (int p = 0; p < Pixels; ++p) {
          const auto x = group_input<kGroupSize<Kind>>(d, inputs[p], v * Lanes, i);
          auto& result = results[v][p];
          result = convolves(Kind)      ? hn::MulAdd(x, weight, result)
                   : Kind == Mode::kMax ? maximum(result, x)
                                        : result + x;
        }
      }
    }
  }

  STRETTO_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const int64_t at = ((pixel + p) * run.channels) + channel + (v * Lanes);
      auto result = results[v][p];
      if constexpr (convolves(Kind)) {
        if (run.residual != nullptr) result = result + hn::LoadU(d, run.residual + at);
        result = clamp(result, hn::Set(d, run.low), hn::Set(d, run.high));
      } else if constexpr (Kind == Mode::kAverage) {
        result = result * hn::Set(d, run.scale);
      }
      hn::StoreU(result, d, run.out + at);
    }
  }
}

/// All channels from `channel` on. What is left after the wide tiles goes to narrower ones, and the last vector
/// overlaps the one before.
template <Mode Kind, int Lanes, int Pixels, int Vectors>
HWY_INLINE void window_channels(const WindowRun& run, int64_t pixel, int64_t channel = 0) {
  if constexpr (Vectors > 1) {
    for (; channel + (Vectors * Lanes) <= run.channels; channel += Vectors * Lanes) {
      window_tile<Kind, Lanes, Pixels, Vectors>(run, pixel, channel);
    }
    window_channels<Kind, Lanes, Pixels, Vectors / 2>(run, pixel, channel);
  } else {
    for (; channel < run.channels; channel += Lanes) {
      window_tile<Kind, Lanes, Pixels, 1>(run, pixel, std::min(channel, run.channels - Lanes));
    }
  }
}

// With their weights and an input, the sums of so many pixels fit 16 registers for any width up to 7.
constexpr int kSlidingPixels = 6;

/// One vector of channels. Neighbouring windows share most of their inputs, and this loads each once.
template <int Width, int Stride>
HWY_INLINE void sliding_tile(const WindowRun& run, int64_t pixel, int64_t channel) {
  const int64_t channels = run.channels;
  V sums[kSlidingPixels];
  const V start = run.bias != nullptr ? load(run.bias + channel) : splat(0);
  STRETTO_UNROLL
  for (V& sum : sums) sum = start;

  for (const Tap* taps = run.taps.data(); taps < run.taps.data() + run.taps.size(); taps += Width) {
    V weights[Width];
    STRETTO_UNROLL
    for (int tap = 0; tap < Width; ++tap) weights[tap] = load(taps[tap].weights + channel);
    const float* input = taps->input + (pixel * run.input_step) + channel;
    STRETTO_UNROLL
    for (int i = 0; i < ((kSlidingPixels - 1) * Stride) + Width; ++i) {
      if (i > 0) input = opaque(input + channels);
      const V x = load(input);
      STRETTO_UNROLL
      for (int p = 0; p < kSlidingPixels; ++p) {
        if (const int tap = i - (p * Stride); tap >= 0 && tap < Width) sums[p] = hn::MulAdd(x, weights[tap], sums[p]);
      }
    }
  }

  int64_t at = (pixel * channels) + channel;
  STRETTO_UNROLL
  for (V sum : sums) {
    if (run.residual != nullptr) sum = sum + load(run.residual + at);
    store(clamp(sum, splat(run.low), splat(run.high)), run.out + at);
    at += channels;
  }
}

/// Convolves the run's first pixels, and tells how many.
template <int Width, int Stride>
HWY_NOINLINE int64_t slide(const WindowRun& shared) {
  const WindowRun run = shared;
  int64_t pixel = 0;
  for (; pixel + kSlidingPixels <= run.pixels; pixel += kSlidingPixels) {
    for (int64_t channel = 0; channel < run.channels; channel += kLanes) {
      sliding_tile<Width, Stride>(run, pixel, std::min(channel, run.channels - kLanes));
    }
  }
  return pixel;
}

int64_t slide_common_windows(const WindowRun& run) {
  if (run.pixels < kSlidingPixels) return 0;
  if (run.input_step == run.channels) {
    return run.row_taps == 3   ? slide<3, 1>(run)
           : run.row_taps == 5 ? slide<5, 1>(run)
           : run.row_taps == 7 ? slide<7, 1>(run)
                               : 0;
  }
  if (run.input_step != 2 * run.channels) return 0;
  return run.row_taps == 3 ? slide<3, 2>(run) : run.row_taps == 5 ? slide<5, 2>(run) : 0;
}

template <Mode Kind, int Lanes = kLanes>
void window(const WindowRun& shared) {
  if constexpr (Lanes > kGroupSize<Kind>) {
    if (shared.channels < Lanes) return window<Kind, (Lanes > 4 ? Lanes / 2 : 1)>(shared);
  }
  const WindowRun run = shared;  // No store can change a local copy, so its fields stay in registers.
  // Eight sums at a time hide the latency of a multiply-add.
  int64_t pixel = Kind == Mode::kConvolve && Lanes == kLanes ? slide_common_windows(shared) : 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) window_channels<Kind, Lanes, 4, 2>(run, pixel);
  constexpr int kVectors = kGroupSize<Kind> > 1 ? 4 : Lanes == kLanes ? 8 : 1;
  for (; pixel < run.pixels; ++pixel) window_channels<Kind, Lanes, 1, kVectors>(run, pixel);
}

constexpr WindowKernels kKernels{window<Mode::kConvolve>, window<Mode::kMax>, window<Mode::kAverage>,
                                 window<Mode::kFours>, window<Mode::kEights, std::min<int>(kLanes, 8)>};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const WindowKernels& window_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
