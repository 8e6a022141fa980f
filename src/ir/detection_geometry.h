// The priors and overlaps of detection_ops.h. Every back end computes them in float32 and in this order, so that all
// select the same boxes.
#pragma once

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/tensor.h"
#include "ir/detection_ops.h"

namespace stretto {

/// Both are float32 [count, 4].
struct PriorTable {
  Tensor boxes;
  Tensor variances;
};

/// The number of boxes that the heads have together.
Dim count_priors(std::span<const op::PriorBoxes> heads);
/// The heads' priors, end to end. Their sizes must be known.
PriorTable make_priors(std::span<const op::PriorBoxes> heads);

/// Throws unless the images' numbers of boxes add up to the boxes that there are.
template <typename Counts>
void check_region_counts(const Counts& counts, int64_t boxes) {
  int64_t total = 0;
  for (const int64_t count : counts) {
    if (count < 0) throw bad_input("an image has {} boxes", count);
    total += count;
  }
  if (total != boxes) throw bad_input("the images have {} boxes together, but there are scores for {}", total, boxes);
}

/// What a box's width exceeds x2 - x1 by.
constexpr float pixel_size(bool normalized) { return normalized ? 0 : 1; }

/// An inverted box has none.
inline float box_area(const float* box, float pixel) {
  return box[2] < box[0] || box[3] < box[1] ? 0 : (box[2] - box[0] + pixel) * (box[3] - box[1] + pixel);
}

/// The intersection over the union: 0 for boxes that do not touch, and NaN for two of no area that do.
inline float box_overlap(const float* a, const float* b, float pixel) {
  if (b[0] > a[2] || b[2] < a[0] || b[1] > a[3] || b[3] < a[1]) return 0;
  const float shared =
      (std::min(a[2], b[2]) - std::max(a[0], b[0]) + pixel) * (std::min(a[3], b[3]) - std::max(a[1], b[1]) + pixel);
  return shared / (box_area(a, pixel) + box_area(b, pixel) - shared);
}

/// The same for polygons whose edges do not cross, given as the x and y of each corner. It is 0 if one has no area.
float polygon_overlap(std::span<const float> a, std::span<const float> b);

}  // namespace stretto
