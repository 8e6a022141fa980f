// Layers that can make their result a line of an image at a time. A run of them goes depth first: each line is used
// while it is in the cache, and the images in between are never whole.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace stretto {

struct Frame;

/// The lines of a batch of images, numbered through all of them. It may hold only the latest few.
struct LineBuffer {
  std::byte* data = nullptr;
  int64_t line_bytes = 0;
  int64_t capacity = 1;

  template <typename T = float>
  T* at(int64_t line) const {
    return reinterpret_cast<T*>(data + (line % capacity * line_bytes));
  }
};

/// How the lines of a result follow from those of the first input. The sizes are along the height.
struct LineGeometry {
  int64_t images;
  int64_t input_height;
  int64_t height;
  int64_t extent = 1;  ///< Of the window, from its first tap to its last.
  int64_t stride = 1;
  int64_t pad_before = 0;

  int64_t lines() const { return images * height; }
  int64_t most_read() const { return std::min(extent, input_height); }

  /// The range of the input's lines that a line may read. Neither end ever moves back.
  std::pair<int64_t, int64_t> reach(int64_t line) const {
    const int64_t top = (line % height * stride) - pad_before;
    const auto number = [&](int64_t y) {
      return (line / height * input_height) + std::clamp<int64_t>(y, 0, input_height);
    };
    return {number(top), number(top + extent)};
  }
};

/// The same work as a call's `run`, to the same bits. The call has one output, and neither that nor its first input is
/// empty.
struct Linewise {
  LineGeometry geometry;
  int64_t input_line_bytes;
  int64_t line_bytes;
  int64_t cycles;  ///< Roughly, for one line.
  /// Reads `input` in place of the frame's first input, and writes `out` in place of its output. It uses no team.
  std::function<void(const Frame& frame, int thread, int64_t line, const LineBuffer& input, std::byte* out)> make;
  /// If set, it comes before any line, and needs the whole input.
  std::function<void(const Frame& frame)> prepare;

  int64_t result_bytes() const { return line_bytes * geometry.lines(); }
};

}  // namespace stretto
