// Depthwise convolution with dot-product instructions, which take four rows of a window at a time.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

inline constexpr int64_t kMaxDotWindow = 5;
inline constexpr int64_t kMinDotChannels = 16;

/// One row of the result, from a square window.
struct DepthwiseRow {
  /// The image's rows under the window. One in the padding has `width` pixels of `padding` too.
  std::array<const uint8_t*, kMaxDotWindow> rows;
  int64_t width;
  int64_t channels;
  int64_t pad_left;
  uint8_t padding;
  uint8_t flip;  ///< What makes a byte unsigned.

  /// [groups of four rows, the window's columns, channels, 4], with zeros past the last row.
  const int8_t* weights;
  const int32_t* start;  ///< For each channel.
  int32_t* sums;
  int64_t pixels;
};

using DepthwiseFunction = void (*)(const DepthwiseRow& row);

/// Null where the processor lacks the instructions, or the window is an uncommon one.
DepthwiseFunction depthwise_dot_kernel(Isa isa, int64_t size, int64_t stride);

}  // namespace stretto::cpu
