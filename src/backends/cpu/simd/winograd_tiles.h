// The transforms of Winograd's F(m x m, 3 x 3), over rows of channels. A tile has m + 2 pixels on a side, and as many
// points once it is transformed. Every count of channels is at least a vector's.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

/// out = clamp(result + bias + residual), for the m * m pixels of one tile.
struct WinogradOutput {
  float* const* pixels;
  const float* const* residuals;  ///< Null, or one for each pixel.
  const float* bias;              ///< May be null.
  float low;
  float high;
};

/// Point p of a transformed tile or filter starts at `points + p * stride`.
struct WinogradKernels {
  int64_t outputs;  ///< m.
  /// The nine taps are `tap_stride` apart.
  void (*transform_filters)(const float* taps, int64_t tap_stride, int64_t count, float* points, int64_t stride);
  void (*transform_input)(const float* const* pixels, int64_t channels, float* points, int64_t stride);
  void (*transform_output)(const float* points, int64_t stride, int64_t channels, const WinogradOutput& out);
};

/// `outputs` is 2 or 4.
const WinogradKernels& winograd_kernels(Isa isa, int64_t outputs);

}  // namespace stretto::cpu
