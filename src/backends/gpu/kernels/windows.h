// What convolution and pooling share: a sliding window as a kernel's argument. Every window is given three axes.
#pragma once

#include "backends/gpu/routine.h"

namespace stretto::gpu {

inline constexpr size_t kMaxSpatialAxes = 3;

/// Defines Window, whose `axis[0]` is the innermost.
std::string define_window();
/// Also defines `FOR_EACH_TAP`. It is unrolled for the usual squares, so that their loads are in flight together.
std::string define_taps(const op::Window& window);

/// Appends a Window that slides over the image `x` to give `y`. The counted amounts are an average's.
void add_window(Words& words, const op::Window& window, IntSpan x, IntSpan y, IntSpan counted_before = {},
                IntSpan counted_after = {});

}  // namespace stretto::gpu
