#include "backends/cpu/simd/winograd_tiles.h"

#include <algorithm>
#include <array>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd_tiles.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE V plus_times(V x, float factor, V y) { return hn::MulAdd(splat(factor), y, x); }

// Each scheme evaluates the filter at its points, multiplies by the input's coefficients in their Lagrange basis, and
// sums the products by powers of the points.

/// The points 0, 1, -1 and infinity.
struct TwoOutputs {
  static constexpr int kOutputs = 2;
  static constexpr int kPoints = 4;

  static HWY_INLINE void filter(const V (&g)[3], V (&u)[4]) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    u[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
    u[3] = g[2];
  }

  static HWY_INLINE void input(const V (&d)[4], V (&v)[4]) {
    v[0] = d[0] - d[2];
    v[1] = d[2] + d[1];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }

  static HWY_INLINE void output(const V (&m)[4], V (&y)[2]) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
};

/// The points 0, a, -a, b, -b and infinity, with a = 1 / sqrt(2) and b = sqrt(2). Their powers stay nearer to 1 than
/// those of the usual 1 and 2, which halves the rounding error.
struct FourOutputs {
  static constexpr int kOutputs = 4;
  static constexpr int kPoints = 6;
  static constexpr float kB = std::numbers::sqrt2_v<float>;
  static constexpr float kA = kB / 2;

  static HWY_INLINE void filter(const V (&g)[3], V (&u)[6]) {
    const V even_a = plus_times(g[0], 0.5F, g[2]);
    const V even_b = plus_times(g[0], 2, g[2]);
    u[0] = g[0];
    u[1] = plus_times(even_a, kA, g[1]) * splat(-2.0F / 3);
    u[2] = plus_times(even_a, -kA, g[1]) * splat(-2.0F / 3);
    u[3] = plus_times(even_b, kB, g[1]) * splat(1.0F / 6);
    u[4] = plus_times(even_b, -kB, g[1]) * splat(1.0F / 6);
    u[5] = g[2];
  }

  static HWY_INLINE void input(const V (&d)[6], V (&v)[6]) {
    const V even_a = plus_times(d[4], -2, d[2]);
    const V odd_a = plus_times(d[3], -2, d[1]);
    const V even_b = plus_times(d[4], -0.5F, d[2]);
    const V odd_b = plus_times(d[3], -0.5F, d[1]);
    v[0] = plus_times(d[0] + d[4], -2.5F, d[2]);
    v[1] = plus_times(even_a, kA, odd_a);
    v[2] = plus_times(even_a, -kA, odd_a);
    v[3] = plus_times(even_b, kB, odd_b);
    v[4] = plus_times(even_b, -kB, odd_b);
    v[5] = plus_times(d[1] + d[5], -2.5F, d[3]);
  }

  static HWY_INLINE void output(const V (&m)[6], V (&y)[4]) {
    const V even_a = m[1] + m[2];
    const V odd_a = m[1] - m[2];
    const V even_b = m[3] + m[4];
    const V odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = plus_times(odd_a * splat(kA), kB, odd_b);
    y[2] = plus_times(even_a * splat(0.5F), 2, even_b);
    y[3] = plus_times(plus_times(m[5], kA / 2, odd_a), 2 * kB, odd_b);
  }
};

/// Applies a transform from `In` to `Out` values down the columns of a square, and then along its rows, for each vector
/// of channels. The last vector overlaps the one before.
template <int In, int Out, void (*Transform)(const V (&)[In], V (&)[Out]), typename Source, typename Sink>
HWY_INLINE void transform_square(int64_t channels, const Source source, const Sink sink) {
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);
    V half[Out][In];
    V in[In];
    V out[Out];
    STRETTO_UNROLL
    for (int x = 0; x < In; ++x) {
      STRETTO_UNROLL
      for (int y = 0; y < In; ++y) in[y] = source.get((y * In) + x, channel);
      Transform(in, out);
      STRETTO_UNROLL
      for (int y = 0; y < Out; ++y) half[y][x] = out[y];
    }
    STRETTO_UNROLL
    for (int y = 0; y < Out; ++y) {
      Transform(half[y], out);
      STRETTO_UNROLL
      for (int x = 0; x < Out; ++x) sink.put(out[x], (y * Out) + x, channel);
    }
  }
}

template <typename Float>
struct EvenRows {
  Float* first;
  int64_t stride;

  HWY_INLINE V get(int row, int64_t channel) const { return load(first + (row * stride) + channel); }
  HWY_INLINE void put(V x, int row, int64_t channel) const { store(x, first + (row * stride) + channel); }
};

struct InputPixels {
  const float* const* pixels;

  HWY_INLINE V get(int pixel, int64_t channel) const { return load(pixels[pixel] + channel); }
};

struct OutputPixels {
  WinogradOutput out;

  HWY_INLINE void put(V x, int pixel, int64_t channel) const {
    if (out.bias != nullptr) x = x + load(out.bias + channel);
    if (out.residuals != nullptr) x = x + load(out.residuals[pixel] + channel);
    store(clamp(x, splat(out.low), splat(out.high)), out.pixels[pixel] + channel);
  }
};

template <typename S>
void transform_filters(const float* taps, int64_t tap_stride, int64_t count, float* points, int64_t stride) {
  transform_square<3, S::kPoints, S::filter>(count, EvenRows<const float>{taps, tap_stride},
                                             EvenRows<float>{points, stride});
}

template <typename S>
void transform_input(const float* const* pixels, int64_t channels, float* points, int64_t stride) {
  transform_square<S::kPoints, S::kPoints, S::input>(channels, InputPixels{pixels}, EvenRows<float>{points, stride});
}

template <typename S>
void transform_output(const float* points, int64_t stride, int64_t channels, const WinogradOutput& out) {
  transform_square<S::kPoints, S::kOutputs, S::output>(channels, EvenRows<const float>{points, stride},
                                                       OutputPixels{out});
}

template <typename S>
constexpr WinogradKernels kScheme{S::kOutputs, transform_filters<S>, transform_input<S>, transform_output<S>};

constexpr std::array kKernels{kScheme<TwoOutputs>, kScheme<FourOutputs>};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const WinogradKernels& winograd_kernels(Isa isa, int64_t outputs) {
  return STRETTO_DISPATCH(isa, kKernels)[outputs == 4 ? 1 : 0];
}
}  // namespace stretto::cpu
#endif
