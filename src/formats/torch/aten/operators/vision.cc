// The operators that torchvision adds for detection.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/images.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

Result nms(Builder& b, const Call& c) {
  Value* boxes = c.operand("dets", DType::kF32);
  // To torchvision, a box whose corners are the wrong way round overlaps nothing, as one of no area does here.
  const Values corners = split(b, boxes, 1, {2, 2});
  boxes = b.concat({corners[0], b.max(corners[0], corners[1])}, 1);
  const Values inputs{b.unsqueeze(boxes, {0}), b.unsqueeze(c.operand("scores", DType::kF32), {0, 1}),
                      c.operand("iou_threshold", DType::kF32)};
  return slice_at(b, select_boxes(b, boxes->size(0), inputs).rows, 1, 2);
}

Result roi_align(Builder& b, const Call& c) {
  Value* x = b.to_channels_last(c.value(0));
  const Values columns = split(b, c.operand("rois", x->dtype()), 1, {1, 4});
  const op::RoiAlign align{.height = c.integer("pooled_height"),
                           .width = c.integer("pooled_width"),
                           .samples = std::max<int64_t>(c.integer("sampling_ratio"), 0),
                           .scale = static_cast<float>(c.real("spatial_scale")),
                           .half_pixel = c.flag("aligned")};
  return b.to_channels_first(b.apply(align, {x, columns[1], b.cast(b.squeeze(columns[0], {1}), DType::kI64)}));
}

/// The second result serves only the backward pass.
Result roi_pool(Builder& b, const Call& c) {
  Value* y = max_roi_pool(b, b.to_channels_last(c.value(0)), c.value("rois"), c.integer("pooled_height"),
                          c.integer("pooled_width"), static_cast<float>(c.real("spatial_scale")));
  return Values{b.to_channels_first(y), nullptr};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"torchvision::nms(Tensor dets, Tensor scores, float iou_threshold)", nms},
    {"torchvision::roi_align(Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width, "
     "int sampling_ratio, bool aligned=False)",
     roi_align},
    {"torchvision::roi_pool(Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width)",
     roi_pool},
});

}  // namespace

Operators vision_operators() { return kOperators; }

}  // namespace stretto::torch
