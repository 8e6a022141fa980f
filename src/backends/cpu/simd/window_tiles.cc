#include "backends/cpu/simd/window_tiles.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/window_tiles.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

enum class Mode { kConvolve, kMax, kAverage };

/// `Pixels` pixels by `Vectors` vectors of `Lanes` channels, summed in registers.
template <Mode Kind, int Lanes, int Pixels, int Vectors>
HWY_INLINE void window_tile(const WindowRun& run, int64_t pixel, int64_t channel) {
  const hn::CappedTag<float, Lanes> d;
  hn::Vec<decltype(d)> results[Vectors][Pixels];
  STRETTO_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const bool biased = Kind == Mode::kConvolve && run.bias != nullptr;
    const auto start =
        biased ? hn::LoadU(d, run.bias + channel + (v * Lanes)) : hn::Set(d, Kind == Mode::kMax ? -kInfinity : 0);
    STRETTO_UNROLL
    for (int p = 0; p < Pixels; ++p) results[v][p] = start;
  }

  const int64_t step = run.input_step;
  const int64_t first = (pixel * step) + channel;
  for (const Tap& tap : run.taps) {
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const auto weight = Kind == Mode::kConvolve ? hn::LoadU(d, tap.weights + channel + (v * Lanes)) : hn::Zero(d);
      STRETTO_UNROLL
      for (int p = 0; p < Pixels; ++p) {
        const auto x = hn::LoadU(d, tap.input + first + (p * step) + (v * Lanes));
        auto& result = results[v][p];
        result = Kind == Mode::kConvolve ? hn::MulAdd(x, weight, result)
                 : Kind == Mode::kMax    ? maximum(result, x)
                                         : result + x;
      }
    }
  }

  STRETTO_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const int64_t at = ((pixel + p) * run.channels) + channel + (v * Lanes);
      auto result = results[v][p];
      if constexpr (Kind == Mode::kConvolve) {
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
    for (int i = 0; i < ((kSlidingPixels - 1) * Stride) + Width; ++i, input += channels) {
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
  if constexpr (Lanes > 1) {
    if (shared.channels < Lanes) return window<Kind, (Lanes > 4 ? Lanes / 2 : 1)>(shared);
  }
  const WindowRun run = shared;  // No store can change a local copy, so its fields stay in registers.
  // Eight sums at a time hide the latency of a multiply-add.
  int64_t pixel = Kind == Mode::kConvolve && Lanes == kLanes ? slide_common_windows(shared) : 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) window_channels<Kind, Lanes, 4, 2>(run, pixel);
  for (; pixel < run.pixels; ++pixel) window_channels<Kind, Lanes, 1, Lanes == kLanes ? 8 : 1>(run, pixel);
}

constexpr WindowKernels kKernels{window<Mode::kConvolve>, window<Mode::kMax>, window<Mode::kAverage>};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const WindowKernels& window_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
