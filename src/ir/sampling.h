// Where Resize, GridSample and RoiAlign take their samples. Kernels on every back end must agree.
//
// Coordinates are float32, in the order of operations that the frameworks use, so that ties round as they do there.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ir/ops.h"

namespace stretto::sampling {

/// GridSample's cubic filter has no attribute for it.
inline constexpr float kGridCubicA = -0.75F;

/// The linear or cubic filter is 0 from this distance on.
constexpr int64_t filter_radius(op::Interpolation interpolation) {
  return interpolation == op::Interpolation::kCubic ? 2 : 1;
}

/// The weight of a pixel at `distance` from the sample.
template <typename T>
T filter_weight(op::Interpolation interpolation, T cubic_a, T distance) {
  const T d = std::abs(distance);
  if (interpolation != op::Interpolation::kCubic) return std::max<T>(1 - d, 0);
  if (d <= 1) return ((((cubic_a + 2) * d) - (cubic_a + 3)) * d * d) + 1;
  return d < 2 ? cubic_a * (d - 1) * (d - 2) * (d - 2) : 0;
}

/// One axis of a Resize.
class ResizeAxis {
 public:
  /// A given scale may be at most this many times smaller than the sizes imply, which bounds the filter's width.
  static constexpr int64_t kScaleSlack = 4;

  /// `scales` and `region` are the node's inputs, or null. Throws for a scale that cannot be.
  ResizeAxis(const op::Resize& op, IntSpan shape, int64_t axis, const float* scales, const float* region);

  int64_t old_size() const { return old_size_; }
  int64_t new_size() const { return new_size_; }
  /// Whether the axis is left as it is, as the batch and the channels usually are.
  bool is_kept() const;
  /// Where output pixel `i` lies in the input.
  float coordinate(int64_t i) const;
  /// Whether it takes `outside_value`.
  bool is_outside(int64_t i) const;
  int64_t nearest(int64_t i) const;
  /// How many times wider than usual the filter is.
  double widening() const;

 private:
  const op::Resize* op_;
  int64_t old_size_;
  int64_t new_size_;
  float scale_;
  float start_ = 0;
  float end_ = 1;
};

struct Tap {
  int64_t index;
  double weight;
};
using Taps = std::vector<Tap>;

/// The positions whose distance from x is below the filter's radius, whether or not they lie in the image.
Taps filter_taps(op::Interpolation interpolation, double cubic_a, double x, double widening = 1);
/// The pixels that make up output pixel `i` of a Resize.
Taps resize_taps(const op::Resize& op, const ResizeAxis& axis, int64_t i);

/// No image is this large, and a coordinate within it converts to an int32.
inline constexpr float kFarthest = 0x1p30F;

/// The pixel coordinate of a grid's `value`. NaN lies far before the first pixel.
template <typename T>
T grid_coordinate(T value, int64_t size, bool align_corners) {
  const T x =
      align_corners ? (value + 1) / 2 * static_cast<T>(size - 1) : (((value + 1) * static_cast<T>(size)) - 1) / 2;
  return x > -kFarthest ? std::min<T>(x, kFarthest) : -kFarthest;
}

/// The pixel that GridSample reads for position `i`, or -1 where it reads 0.
int64_t bordered(const op::GridSample& op, int64_t i, int64_t size);

/// One axis of one of RoiAlign's regions.
class RoiAxis {
 public:
  /// A sample blends two pixels.
  struct Sample {
    int64_t low;
    int64_t high;
    float fraction;  ///< The weight of `high`.
  };

  RoiAxis(const op::RoiAlign& op, float start, float end, int64_t bins, int64_t size);

  /// The samples in each bin, with those that lie outside the image and so are 0.
  int64_t count() const { return count_; }

  /// Calls `visit(sample)` for those inside. However large the region, the time depends only on the image.
  template <typename Visit>
  void for_each_sample(int64_t bin, const Visit& visit) const {
    const float origin = start_ + (static_cast<float>(bin) * bin_size_);
    const auto [first, last] = samples_near_image(origin);
    for (int64_t i = first; i < last; ++i) {
      const float x = origin + ((static_cast<float>(i) + 0.5F) * bin_size_ / static_cast<float>(count_));
      if (!(x >= -1 && x <= static_cast<float>(size_))) continue;
      const float inside = std::clamp(x, 0.0F, static_cast<float>(size_ - 1));
      const int64_t low = std::min(static_cast<int64_t>(inside), size_ - 1);
      visit(Sample{low, std::min(low + 1, size_ - 1), inside - static_cast<float>(low)});
    }
  }

 private:
  std::pair<int64_t, int64_t> samples_near_image(float origin) const;

  int64_t size_;
  float start_;
  float bin_size_;
  int64_t count_;
};

}  // namespace stretto::sampling
