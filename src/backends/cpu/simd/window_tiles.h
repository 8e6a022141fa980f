// The inner loops of depthwise convolution and pooling, which treat each channel alone, and of convolution in groups
// too small for a matrix product.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

struct Tap {
  const float* input;    ///< Channel 0 under this tap, for the run's first pixel.
  const float* weights;  ///< Channel 0 of this tap's weights. Pooling has none.
};

/// Consecutive output pixels whose windows have the same taps inside the image.
struct WindowRun {
  std::span<const Tap> taps;
  int64_t pixels;
  int64_t channels;
  int64_t input_step;  ///< In floats, from one pixel's window to the next.
  /// Where the taps come in rows of so many neighbouring pixels; otherwise 0.
  int64_t row_taps;
  float* out;

  // For convolution: out = clamp(sum + bias + residual). The pointers may be null.
  const float* bias;
  const float* residual;
  float low;
  float high;
  // For groups: from the weights of one of a group's inputs to those of the next.
  int64_t weights_step;
  // For an average: out = sum * scale.
  float scale;
};

using WindowFunction = void (*)(const WindowRun& run);

struct WindowKernels {
  WindowFunction convolve;
  WindowFunction max;
  WindowFunction average;
  /// Each group has as many outputs as inputs.
  WindowFunction convolve_fours;
  WindowFunction convolve_eights;
};

const WindowKernels& window_kernels(Isa isa);

}  // namespace stretto::cpu
