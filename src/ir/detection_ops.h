// The operators that turn a detector's predictions into boxes, described as in ops.h. They take float32, and their
// boxes are x1, y1, x2, y2.
#pragma once

#include <vector>

#include "ir/reflection.h"
#include "ir/type.h"

namespace stretto::op {

/// One of the boxes that every cell of a feature map has, in the image's pixels. It is centred on one place of a
/// `density` x `density` lattice: with s the mean of the two steps and d = s / density, both rounded down, that lies
/// (d - s) / 2 + column * d to the right of the cell's centre, and likewise below it.
struct Prior {
  float width = 0;
  float height = 0;
  int64_t density = 1;
  int64_t row = 0;
  int64_t column = 0;
  STRETTO_FIELDS(width, height, density, row, column)
};

/// kOutward raises x1 and y1 to 0 and lowers x2 and y2 to 1. kAll brings all four within [0, 1].
STRETTO_ENUM(PriorClip, kNone, kOutward, kAll)

/// () -> boxes [H * W * P, 4] as fractions of the image, and variances of the same shape: the P priors of each cell
/// of an H x W feature map. The centre of a cell is (its position + offset) * step.
struct PriorBoxes {
  Shape map;    ///< Height and width.
  Shape image;  ///< Height and width.
  std::vector<Prior> priors;
  std::vector<float> variances;  ///< The four that every box has.
  std::vector<float> steps;      ///< Down and across. Without them, the image's sizes over the map's.
  float offset = 0.5F;
  PriorClip clip = PriorClip::kNone;
  STRETTO_OP("prior_boxes", map, image, priors, variances, steps, offset, clip)
};

/// (deltas [N, M, 4], priors, variances? = 1) -> boxes like the deltas, to which the others broadcast, each with a last
/// axis of 4. With t = deltas * variances, a prior's centre moves by (t0, t1) times its size, which grows by
/// (exp(t2), exp(t3)).
struct DecodeBoxes {
  bool normalized = true;  ///< Otherwise corners are whole pixels that belong to the box: its width is x2 - x1 + 1.
  STRETTO_OP("decode_boxes", normalized)
};

/// Which scores are candidates: those above the threshold, in any class but the background.
struct ScoreFilter {
  float threshold = 0;
  int64_t background = -1;
  bool classes_last = false;  ///< Scores of three axes are [N, M, C], not [N, C, M].
  STRETTO_FIELDS(threshold, background, classes_last)
};

/// What becomes of a candidate that overlaps better ones of its class. Overlap is intersection over union.
///   kGreedy: it is dropped unless its overlap with each that was kept is at most `threshold`.
///   kLinear, kGaussian: matrix NMS. With o its overlap with a better box, and m the most that this one overlaps a box
///   better still, its score is multiplied by the least of 1 and every (1 - o) / (1 - m), or every
///   exp((m^2 - o^2) * sigma). It is dropped unless the product is above `threshold`.
STRETTO_ENUM(SuppressionFn, kGreedy, kLinear, kGaussian)

/// Among equal scores the lower class is the better, and then the lower box. A negative limit is none.
struct Suppression {
  SuppressionFn fn = SuppressionFn::kGreedy;
  float threshold = 0;
  float eta = 1;  ///< For kGreedy. Below 1, each kept box multiplies a threshold that is over 0.5 by it.
  float sigma = 2;
  int64_t class_limit = -1;  ///< Only so many of the best candidates of a class are looked at.
  int64_t image_limit = -1;  ///< Only so many of the best results of an image are kept.
  bool normalized = true;    ///< As in DecodeBoxes.
  STRETTO_FIELDS(fn, threshold, eta, sigma, class_limit, image_limit, normalized)
};

/// (boxes [N, M, W], scores [N, C, M], int32 positions? [N, M]), or, where each class has boxes of its own,
/// (boxes [M, C, W], scores [M, C], int32 lengths [N]) with the images' boxes end to end
/// -> rows [R, 2 + W] of (class, score, box), their int64 origins [R, 2] as (image, box), and the int64 number of rows
/// of each image [N]. R is the most that the limits allow; the rows in use come first, and the rest are 0.
/// W is 4, or more for the x, y corners of a polygon. `positions` are the numbers by which the boxes go in the origins.
/// An image's rows are in order of score after matrix NMS. Otherwise they are in order of class, and then of score
/// or, with `lengths`, of box.
struct MulticlassNms {
  ScoreFilter filter;
  Suppression suppression;
  STRETTO_OP("multiclass_nms", filter, suppression)
};

/// Fused. (deltas [N, M, 4], scores [N, C, M], int32 positions? [N, M], priors? [P, 4], variances? [P, 4] or [4]) ->
/// what MulticlassNms makes of DecodeBoxes. The priors and variances are either inputs or those of `heads`, end to end.
/// A box's position, which is its index if there are none, says which are its own.
struct DetectionOutput {
  ScoreFilter filter;
  Suppression suppression;
  std::vector<PriorBoxes> heads;
  bool normalized = true;  ///< For decoding.
  STRETTO_OP("detection_output", filter, suppression, heads, normalized)
};

/// (scores [N, C, M]) -> int32 positions [N, M] and an int32 count for each image [N]. An image's positions are first
/// those of the boxes that are a candidate in any class, which are counted, and then the others, both in order.
struct FindCandidates {
  ScoreFilter filter;
  STRETTO_OP("find_candidates", filter)
};

}  // namespace stretto::op
