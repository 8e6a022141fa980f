// The transforms of Winograd's F(2,3) on integers. With the filter's transform doubled along each axis, every number
// is whole, and a tile's sums come out as exactly four times the convolution's.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

/// Neighbouring tiles of one row. Both transforms work on whole vectors, and so run past the last channel.
struct TileRun {
  int64_t tiles;
  int64_t channels;
  /// In the buffer of the 16 points, in elements.
  int64_t point_stride;
  int64_t tile_stride;
  /// In the image, in elements.
  int64_t line_stride;
  int64_t pixel_stride;
};

struct ByteWinogradKernels {
  /// From 4 x 4 pixels of (byte ^ flip) - zero.
  void (*transform_input)(const TileRun& run, const uint8_t* image, uint8_t flip, int16_t zero, int16_t* points);
  /// To 2 x 2 pixels.
  void (*transform_output)(const TileRun& run, const int32_t* points, int32_t* image);
};

const ByteWinogradKernels& byte_winograd_kernels(Isa isa);

}  // namespace stretto::cpu
