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
  // For a whole row: the columns of padding before the image, and the columns in it.
  int64_t pad_before;
  int64_t image_width;
};

using WindowFunction = void (*)(const WindowRun& run);

/// A row of a depthwise convolution without dilation.
struct RowShape {
  int64_t pixels;
  int64_t channels;
  int64_t kernel;
  int64_t stride;
  int64_t most_padding;  ///< At either end.
};

struct WindowKernels {
  WindowFunction convolve;
  WindowFunction max;
  WindowFunction average;
  /// Each group has as many outputs as inputs.
  WindowFunction convolve_fours;
  WindowFunction convolve_eights;
  /// `convolve` for a whole row with its borders, or null if there is none for that shape. Its run has a tap for each
  /// row of the kernel, at that row's first weights and the first pixel of its line.
  WindowFunction (*convolve_row)(const RowShape& shape);
};

const WindowKernels& window_kernels(Isa isa);

}  // namespace stretto::cpu
