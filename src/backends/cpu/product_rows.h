// The rows of a product's left operand, where they lie in memory.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/loop_nest.h"
#include "backends/cpu/pad.h"
#include "backends/cpu/simd/gemm_tiles.h"

namespace stretto::cpu {

/// A convolution's windows, as rows for one group of channels.
///
/// With a padded copy of the image, every window has the same segments, and no kernel needs a table of them. The copy
/// moves each pixel once, where the product uses it once for every tap and output.
struct WindowRows {
  /// `length` is the channels of a group.
  WindowRows(Isa isa, const Tensor& image, const op::Window& window, IntSpan out_shape, int64_t length);

  Ints padded_shape;
  std::optional<Padder> padder;  ///< None where the image serves as it is.
  LoopNest starts;
  std::vector<Segment> segments;
};

/// The addresses of some rows, from row `first` on. `starts` has one operand.
template <typename T>
void find_rows(const LoopNest& starts, const T* base, int64_t first, std::span<const T*> rows) {
  const int64_t line = starts.sizes.back();
  const int64_t step = starts.strides[0].back();
  for (int64_t i = 0; i < std::ssize(rows);) {
    const T* start = base + starts.offset(0, first + i);
    const int64_t count = std::min(line - ((first + i) % line), std::ssize(rows) - i);
    for (int64_t j = 0; j < count; ++j) rows[i++] = start + (j * step);
  }
}

/// The start of the `index`-th of `parts` nearly equal parts of `count`, at a multiple of `unit`.
inline int64_t part_start(int64_t count, int64_t unit, int64_t parts, int64_t index) {
  return std::min(count, ceil_div(count, unit) * index / parts * unit);
}

}  // namespace stretto::cpu
