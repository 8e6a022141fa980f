#include "backends/cpu/simd/window_tiles.h"

#include <algorithm>

#include "base/ints.h"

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
template <typename T>
HWY_INLINE T* opaque(T* pointer) {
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

/// How many of the columns under a tile's windows are padding.
struct Overhang {
  int64_t before;
  int64_t after;
};

/// One vector of channels. Neighbouring windows share most of their inputs, and this loads each once. `from` and `to`
/// are the offsets of its first input inside the image, and of its first result.
template <int Width, int Stride, int Pixels>
HWY_INLINE void sliding_tile(const WindowRun& run, Overhang overhang, int64_t channel, int64_t from, int64_t to) {
  constexpr int kColumns = ((Pixels - 1) * Stride) + Width;
  const int64_t channels = run.channels;
  V sums[Pixels];
  const V start = run.bias != nullptr ? load(run.bias + channel) : splat(0);
  STRETTO_UNROLL
  for (int p = 0; p < Pixels; ++p) sums[p] = start;

  for (const Tap& row : run.taps) {
    V weights[Width];
    const float* weight = row.weights + channel;
    STRETTO_UNROLL
    for (int tap = 0; tap < Width; ++tap) {
      if (tap > 0) weight = opaque(weight + channels);
      weights[tap] = load(weight);
    }
    const float* input = row.input + from;
#pragma GCC unroll 32  // More than STRETTO_UNROLL covers.
    for (int i = 0; i < kColumns; ++i) {
      if (i < Width / 2 && i < overhang.before) continue;
      if (const int after = kColumns - 1 - i; after < Width / 2 && after < overhang.after) break;
      const V x = load(input);
      input = opaque(input + channels);
      STRETTO_UNROLL
      for (int p = 0; p < Pixels; ++p) {
        if (const int tap = i - (p * Stride); tap >= 0 && tap < Width) sums[p] = hn::MulAdd(x, weights[tap], sums[p]);
      }
    }
  }

  if (run.residual != nullptr) {
    const float* residual = run.residual + to;
    STRETTO_UNROLL
    for (int p = 0; p < Pixels; ++p, residual = opaque(residual + channels)) sums[p] = sums[p] + load(residual);
  }
  float* out = run.out + to;
  STRETTO_UNROLL
  for (int p = 0; p < Pixels; ++p, out = opaque(out + channels))
    store(clamp(sums[p], splat(run.low), splat(run.high)), out);
}

/// The last tile of the row, and the last vector of the channels, overlap those before them.
template <int Width, int Stride, int Pixels>
void slide(const WindowRun& shared) {
  const WindowRun run = shared;
  for (int64_t next = 0; next < run.pixels; next += Pixels) {
    const int64_t pixel = std::min(next, run.pixels - Pixels);
    const int64_t column = (pixel * Stride) - run.pad_before;
    const Overhang overhang{-column, column + ((Pixels - 1) * Stride) + Width - run.image_width};
    const int64_t from = std::max<int64_t>(column, 0) * run.channels;
    for (int64_t done = 0; done < run.channels; done += kLanes) {
      const int64_t channel = std::min(done, run.channels - kLanes);
      sliding_tile<Width, Stride, Pixels>(run, overhang, channel, from + channel, (pixel * run.channels) + channel);
    }
  }
}

/// With their weights and an input, eight sums fit 16 registers. Seven serve a row that they cover with less overlap.
template <int Width, int Stride>
WindowFunction slide_for(int64_t pixels) {
  const bool sevens = pixels < 8 || round_up(pixels, 7) < round_up(pixels, 8);
  return pixels < 7 ? nullptr : sevens ? slide<Width, Stride, 7> : slide<Width, Stride, 8>;
}

WindowFunction convolve_row(const RowShape& row) {
  if (row.channels < kLanes || row.most_padding > row.kernel / 2) return nullptr;
  const auto is = [&](int64_t kernel, int64_t stride) { return row.kernel == kernel && row.stride == stride; };
  return is(3, 1)   ? slide_for<3, 1>(row.pixels)
         : is(5, 1) ? slide_for<5, 1>(row.pixels)
         : is(7, 1) ? slide_for<7, 1>(row.pixels)
         : is(3, 2) ? slide_for<3, 2>(row.pixels)
         : is(5, 2) ? slide_for<5, 2>(row.pixels)
                    : nullptr;
}

template <Mode Kind, int Lanes = kLanes>
void window(const WindowRun& shared) {
  if constexpr (Lanes > kGroupSize<Kind>) {
    if (shared.channels < Lanes) return window<Kind, (Lanes > 4 ? Lanes / 2 : 1)>(shared);
  }
  const WindowRun run = shared;  // No store can change a local copy, so its fields stay in registers.
  // Eight sums at a time hide the latency of a multiply-add.
  int64_t pixel = 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) window_channels<Kind, Lanes, 4, 2>(run, pixel);
  constexpr int kVectors = kGroupSize<Kind> > 1 ? 4 : Lanes == kLanes ? 8 : 1;
  for (; pixel < run.pixels; ++pixel) window_channels<Kind, Lanes, 1, kVectors>(run, pixel);
}

constexpr WindowKernels kKernels{window<Mode::kConvolve>,
                                 window<Mode::kMax>,
                                 window<Mode::kAverage>,
                                 window<Mode::kFours>,
                                 window<Mode::kEights, std::min<int>(kLanes, 8)>,
                                 convolve_row};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const WindowKernels& window_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
