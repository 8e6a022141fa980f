// A detector's post-processing, around the operators of detection_ops.h. Everything is float32.
#pragma once

#include "ir/builder.h"

namespace stretto {

/// targets [N, 4] against priors [M, 4] -> the deltas [N, M, 4] that op::DecodeBoxes turns back into the targets, but
/// for half a pixel where they are not normalized. `variances` broadcast to the priors, and may be null.
Value* encode_boxes(Builder& b, Value* targets, Value* priors, Value* variances, bool normalized);

struct YoloHead {
  std::vector<float> anchors;  ///< The width and height of each, in the pixels of the network's input.
  int64_t classes = 1;
  int64_t stride = 32;         ///< Those pixels to a cell.
  float least_confidence = 0;  ///< Below it, a box and its scores are 0.
  float reach = 1;             ///< The width, in cells, of the range in which a centre can lie.
  bool clip = true;            ///< Keeps boxes from reaching out of the image.
  /// If set, each anchor also predicts its overlap, which counts in the confidence by this exponent.
  std::optional<float> overlap_weight;
};

struct Predictions {
  Value* boxes;   ///< [N, A * H * W, 4]
  Value* scores;  ///< [N, A * H * W, classes]
};

/// The channels of x [N, H, W, channels] are the A anchors' overlaps, if any, and then each one's x, y, width, height,
/// confidence and classes. The boxes are in the pixels of images whose heights and widths are `sizes` [N, 2].
Predictions yolo_boxes(Builder& b, Value* x, Value* sizes, const YoloHead& head);

/// The outputs of op::MulticlassNms, without their padding.
struct Detections {
  Value* rows;
  Value* origins;
  Value* counts;
};

Detections detect(Builder& b, const op::MulticlassNms& op, Values inputs);

/// The outputs of a MulticlassNms or DetectionOutput without positions, from a copy that is given little more than
/// the boxes that are candidates. `symbol` is bound to about how many those are.
Values detect_among_candidates(Builder& b, const Node& node, const op::ScoreFilter& filter, const std::string& symbol);

}  // namespace stretto
