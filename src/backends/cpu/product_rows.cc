#include "backends/cpu/product_rows.h"

#include <algorithm>

namespace stretto::cpu {
namespace {

/// A spatial list, with `outside` for the batch and the channels.
Ints for_all_axes(Ints spatial, int64_t outside) {
  spatial.insert(spatial.begin(), outside);
  spatial.push_back(outside);
  return spatial;
}

Ints with_padding(Ints image, const op::Window& window) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    image[axis + 1] += window.pad_before[axis].value() + window.pad_after[axis].value();
  }
  return image;
}

LoopNest window_starts(const op::Window& window, IntSpan image_strides, IntSpan out_shape) {
  Ints steps = for_all_axes(window.strides, 1);
  std::ranges::transform(steps, image_strides, steps.begin(), checked_mul);
  return {out_shape.first(out_shape.size() - 1), {steps}};
}

/// The taps of a window in an image with these strides, each `length` channels long. Neighbours that touch are joined.
std::vector<Segment> window_segments(const op::Window& window, IntSpan image_strides, int64_t length) {
  if (length == 0) return {};  // Only then may the taps outnumber the weights.
  Ints steps;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    steps.push_back(checked_mul(window.dilations[axis], image_strides[axis + 1]));
  }
  const LoopNest taps(window.kernel, {steps});
  std::vector<Segment> segments;
  for (int64_t tap = 0; tap < taps.count(); ++tap) {
    const int64_t offset = taps.offset(0, tap);
    if (segments.empty() || segments.back().offset + segments.back().length != offset) segments.push_back({offset, 0});
    segments.back().length += length;
  }
  return segments;
}

}  // namespace

WindowRows::WindowRows(Isa isa, const Tensor& image, const op::Window& window, IntSpan out_shape, int64_t length)
    : padded_shape(with_padding(image.shape(), window)),
      starts(window_starts(window, dense_strides(padded_shape), out_shape)),
      segments(window_segments(window, dense_strides(padded_shape), length)) {
  if (padded_shape != image.shape() && length > 0) {
    padder.emplace(isa, image, for_all_axes(to_ints(window.pad_before), 0), for_all_axes(to_ints(window.pad_after), 0),
                   op::PadMode::kConstant);
  }
}

}  // namespace stretto::cpu
