// What convolution and pooling share: a sliding window as a kernel's argument. Every window is given three axes.
#pragma once

#include "backends/gpu/kernels/tiles.h"

namespace stretto::gpu {

inline constexpr size_t kMaxSpatialAxes = 3;

/// Defines Window, whose `axis[0]` is the innermost.
std::string define_window();
/// Also defines `FOR_EACH_TAP`. It is unrolled for the usual squares, so that their loads are in flight together.
std::string define_taps(const op::Window& window);

/// Appends a Window that slides over the image `x` to give `y`. The counted amounts are an average's.
void add_window(Words& words, const op::Window& window, IntSpan x, IntSpan y, IntSpan counted_before = {},
                IntSpan counted_after = {});

/// The left operand of a tiled product whose rows are the places of a window, or of its transpose.
std::string define_window_rows(bool transposed);
/// For weights [O, taps, C / groups].
Tiling tile_windows(const op::Window& window, int64_t groups, IntSpan x, IntSpan y);

}  // namespace stretto::gpu
