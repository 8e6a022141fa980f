// A box as Nms sees it. Every back end computes in float32 and in this order, so that all select the same boxes.
#pragma once

#include <algorithm>
#include <cmath>

namespace stretto {

struct Box {
  float top = 0;
  float left = 0;
  float bottom = 0;
  float right = 0;
  float area = 0;

  /// From two opposite corners. A box of no area, or with a NaN, becomes the point at the origin.
  static Box from_corners(const float* corners) {
    const float area = std::abs((corners[2] - corners[0]) * (corners[3] - corners[1]));
    if (!(area > 0)) return {};
    return {std::min(corners[0], corners[2]), std::min(corners[1], corners[3]), std::max(corners[0], corners[2]),
            std::max(corners[1], corners[3]), area};
  }

  /// The intersection over the union.
  float overlap(const Box& other) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    const float shared = height > 0 && width > 0 ? height * width : 0;
    const float ratio = shared / (area + other.area - shared);
    return ratio > 0 ? ratio : 0;
  }

  /// What soft suppression by this box multiplies the other's score by.
  float decay(const Box& other, float sigma) const {
    const float ratio = overlap(other);
    return ratio > 0 ? std::exp(-0.5F / sigma * ratio * ratio) : 1;
  }
};

}  // namespace stretto
