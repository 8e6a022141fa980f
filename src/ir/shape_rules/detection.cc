// Shape rules for priors, box decoding and suppression by class.
#include "ir/detection_geometry.h"
#include "ir/shape_rules/rules.h"

namespace stretto::shape_rules {
namespace {

void check(const op::PriorBoxes& head) {
  expect_length("the feature map's size", head.map.size(), 2);
  expect_length("the image's size", head.image.size(), 2);
  expect_length("the variances", head.variances.size(), 4);
  if (!head.steps.empty()) expect_length("the steps", head.steps.size(), 2);
  if (head.priors.empty()) throw invalid("a cell has no prior boxes");
  for (const Dim& size : head.map) {
    if (provably_less(size, 0)) throw invalid("the feature map has the size {}", to_string(head.map));
  }
  for (const op::Prior& prior : head.priors) {
    if (prior.density < 1) throw invalid("a prior box has the density {}", prior.density);
  }
}

/// The sizes of scores that have three axes.
struct Scores {
  Dim images;
  Dim classes;
  Dim boxes;

  Scores(const Type& type, const op::ScoreFilter& filter) {
    expect_dtype("the scores", type, DType::kF32);
    expect_rank("the scores", type, 3);
    images = type.shape[0];
    classes = type.shape[filter.classes_last ? 2 : 1];
    boxes = type.shape[filter.classes_last ? 1 : 2];
  }
};

Dim limited(const Dim& count, int64_t limit) { return limit < 0 ? count : min(count, limit); }

Dim most_rows(const Dim& classes, const Dim& boxes, const op::Suppression& rule) {
  return limited(classes * limited(boxes, rule.class_limit), rule.image_limit);
}

Types detections(const Dim& rows, const Dim& width, const Dim& images) {
  return {{DType::kF32, {rows, width + 2}}, {DType::kI64, {rows, 2}}, {DType::kI64, {images}}};
}

Types detect_in_images(const Scores& scores, const Dim& width, const op::Suppression& rule, const Operands& in) {
  expect_type("the boxes", in[0], DType::kF32, {scores.images, scores.boxes, width});
  in.expect_optional(2, "the positions", DType::kI32, {scores.images, scores.boxes});
  return detections(scores.images * most_rows(scores.classes, scores.boxes, rule), width, scores.images);
}

Types detect_in_regions(const Dim& width, const op::Suppression& rule, const Operands& in) {
  const Shape& shape = in[1].shape;
  expect_dtype("the scores", in[1], DType::kF32);
  expect_type("the boxes", in[0], DType::kF32, {shape[0], shape[1], width});
  expect_dtype("the numbers of boxes", in[2], DType::kI32);
  expect_rank("the numbers of boxes", in[2], 1);
  const Dim& images = in[2].shape[0];
  return detections(min(images * most_rows(shape[1], shape[0], rule), product(shape)), width, images);
}

void expect_corners(std::string_view what, const Type& type) {
  expect_dtype(what, type, DType::kF32);
  expect_min_rank(what, type, 1);
  if (provably_different(type.shape.back(), 4))
    throw invalid("{} must end in an axis of 4, but are {}", what, describe(type));
}

}  // namespace

Types infer(const op::PriorBoxes& op, const Operands& in) {
  in.at_most(0);
  check(op);
  const Type type{DType::kF32, {count_priors({&op, 1}), 4}};
  return {type, type};
}

Types infer(const op::DecodeBoxes& /*op*/, const Operands& in) {
  const Type& deltas = in.at_most(3)[0];
  expect_rank("the deltas", deltas, 3);
  expect_corners("the deltas", deltas);
  expect_corners("the priors", in[1]);
  expect_broadcasts_to("the priors", in[1].shape, deltas.shape);
  if (const Type* variances = in.optional(2)) {
    expect_corners("the variances", *variances);
    expect_broadcasts_to("the variances", variances->shape, deltas.shape);
  }
  return {deltas};
}

Types infer(const op::MulticlassNms& op, const Operands& in) {
  expect_rank("the boxes", in.at_most(3)[0], 3);
  const Dim& width = in[0].shape[2];
  if (width.is_constant() && (width.value() < 4 || width.value() % 2 != 0)) {
    throw invalid("a box has {} coordinates; it needs 4, or 2 for each corner of a polygon", width.value());
  }
  if (in[1].rank() == 2) return detect_in_regions(width, op.suppression, in);
  return detect_in_images(Scores(in[1], op.filter), width, op.suppression, in);
}

Types infer(const op::DetectionOutput& op, const Operands& in) {
  const Scores scores(in.at_most(op.heads.empty() ? 5 : 3)[1], op.filter);
  for (const op::PriorBoxes& head : op.heads) check(head);
  Dim priors = count_priors(op.heads);
  if (op.heads.empty()) {
    expect_rank("the priors", in[3], 2);
    expect_corners("the priors", in[3]);
    priors = in[3].shape[0];
    const bool shared = in.optional(4) != nullptr && in[4].rank() == 1;
    in.expect_optional(4, "the variances", DType::kF32, shared ? Shape{4} : in[3].shape);
  }
  if (in.optional(2) == nullptr && provably_different(priors, scores.boxes)) {
    throw invalid("there are {} prior boxes, but scores for {}", to_string(priors), to_string(scores.boxes));
  }
  return detect_in_images(scores, 4, op.suppression, in);
}

Types infer(const op::FindCandidates& op, const Operands& in) {
  const Scores scores(in.at_most(1)[0], op.filter);
  return {{DType::kI32, {scores.images, scores.boxes}}, {DType::kI32, {scores.images}}};
}

}  // namespace stretto::shape_rules
