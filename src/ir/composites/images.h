// Resampling and detection.
#pragma once

#include "ir/builder.h"

namespace stretto {

/// floor(size * scale) for each axis of x, in float32 as the frameworks compute it. `scales` is a float32 vector.
Shape scaled_sizes(Builder& b, const Value* x, Value* scales);

/// Interpolates x [N, spatial..., C] linearly at points whose coordinates, [N, P] for each spatial axis, are in pixels.
/// The result is [N, P, C], and 0 outside x. Unlike op::GridSample, it is exact at whole pixels.
Value* sample_at_pixels(Builder& b, Value* x, const Values& coordinates);

/// The maximum over each of height x width bins of each region, as Fast R-CNN pools them. x is [N, H, W, C], and
/// `regions` is [R, 5]: an image's index, then x1, y1, x2, y2, which are scaled and rounded to whole pixels.
Value* max_roi_pool(Builder& b, Value* x, Value* regions, int64_t height, int64_t width, float scale);

/// [..., 4] as (centre, centre, size, size) -> two opposite corners.
Value* centers_to_corners(Builder& b, Value* boxes);

struct Selection {
  Value* rows;    ///< int64 [count, 3]: batch, class and box.
  Value* scores;  ///< [count]
};

/// What op::Nms selects from the same inputs, without its padding.
Selection select_boxes(Builder& b, const Dim& limit, Values inputs);

}  // namespace stretto
