// Prior boxes, box coding, YOLO's heads and the kinds of non-maximum suppression.
#include "ir/composites/detection.h"

#include <algorithm>
#include <cmath>

#include "formats/paddle/operators.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

using Floats = std::vector<float>;

// A cell of a real detector has a few dozen.
constexpr int64_t kMaxPriors = 1 << 14;
// Aspect ratios that are this close count as one.
constexpr float kSameRatio = 1e-6F;

Value* of_rank(const Call& c, Key key, int64_t rank) {
  Value* x = c.input(key);
  if (x->rank() != rank) throw invalid("{} must have {} axes, but is {}", key, rank, describe(x->type()));
  return x;
}

Value* real_input(Builder& b, const Call& c, Key key, int64_t rank) {
  return b.cast(of_rank(c, key, rank), DType::kF32);
}

// ---- Priors ----

void expect_room(int64_t priors) {
  if (priors > kMaxPriors) throw over_limit("a cell may have up to {} prior boxes", kMaxPriors);
}

op::Prior stretched(float size, float ratio) { return {size * std::sqrt(ratio), size / std::sqrt(ratio)}; }

/// 1 comes first.
Floats aspect_ratios(const Call& c) {
  Floats ratios{1};
  for (const float ratio : c.reals("aspect_ratios")) {
    if (std::ranges::any_of(ratios, [=](float other) { return std::abs(ratio - other) < kSameRatio; })) continue;
    ratios.push_back(ratio);
    if (c.flag("flip", true)) ratios.push_back(1 / ratio);
    expect_room(std::ssize(ratios));
  }
  return ratios;
}

/// Boxes and variances, as [H, W, P, 4] unless they are `flat`.
Items place_priors(Builder& b, const Call& c, std::vector<op::Prior> priors, op::PriorClip unclipped, bool flat) {
  const Value* map = of_rank(c, "Input", 4);
  const Shape shape{map->size(2), map->size(3), std::ssize(priors), 4};
  Floats steps{c.real("step_h", 0), c.real("step_w", 0)};
  if (steps[0] == 0 || steps[1] == 0) steps.clear();
  const op::PriorBoxes head{sizes_between(map, 2, 4),
                            sizes_between(of_rank(c, "Image", 4), 2, 4),
                            std::move(priors),
                            c.reals("variances"),
                            steps,
                            c.real("offset", 0.5F),
                            c.flag("clip", true) ? op::PriorClip::kAll : unclipped};
  // Only the sizes of the map matter, so it may hold integers.
  const DType dtype = is_float(map->dtype()) ? map->dtype() : DType::kF32;
  Items results;
  for (Value* table : b.apply_all(head, {}))
    results.emplace_back(Dense(b.cast(flat ? table : b.reshape(table, shape), dtype)));
  return results;
}

Items prior_box(Builder& b, const Call& c) {
  const Floats least = c.reals("min_sizes");
  const Floats most = c.reals("max_sizes");
  if (!most.empty() && most.size() != least.size()) {
    throw invalid("there are {} min_sizes, but {} max_sizes", least.size(), most.size());
  }
  const Floats ratios = aspect_ratios(c);
  std::vector<op::Prior> priors;
  for (size_t i = 0; i < least.size(); ++i) {
    for (const float ratio : ratios) priors.push_back(stretched(least[i], ratio));
    if (!most.empty()) {
      const int64_t after_it = c.flag("min_max_aspect_ratios_order") ? std::ssize(ratios) - 1 : 0;
      priors.insert(priors.end() - after_it, stretched(std::sqrt(least[i] * most[i]), 1));
    }
    expect_room(std::ssize(priors));
  }
  return place_priors(b, c, std::move(priors), op::PriorClip::kNone, false);
}

Items density_prior_box(Builder& b, const Call& c) {
  const Floats sizes = c.reals("fixed_sizes");
  const Floats ratios = c.reals("fixed_ratios");
  const Ints densities = c.integers("densities");
  if (sizes.size() != densities.size()) {
    throw invalid("there are {} fixed_sizes, but {} densities", sizes.size(), densities.size());
  }
  std::vector<op::Prior> priors;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t density = densities[i];
    if (density < 1) throw invalid("the densities {} must be positive", to_string(densities));
    for (const float ratio : ratios) {
      expect_room(checked_add(std::ssize(priors), checked_mul(density, density)));
      const op::Prior shape = stretched(sizes[i], ratio);
      for (int64_t place = 0; place < density * density; ++place) {
        priors.push_back({shape.width, shape.height, density, place / density, place % density});
      }
    }
  }
  return place_priors(b, c, std::move(priors), op::PriorClip::kOutward, c.flag("flatten_to_2d"));
}

// ---- Boxes ----

Items box_coder(Builder& b, const Call& c) {
  const bool decodes = c.choice<bool>("code_type", {{"encode_center_size", false}, {"decode_center_size", true}});
  const bool normalized = c.flag("box_normalized", true);
  const int64_t axis = c.integer("axis", 0);
  if (axis != 0 && axis != 1) throw invalid("the axis must be 0 or 1, not {}", axis);
  const auto table = [&](Key key) {
    Value* x = real_input(b, c, key, 2);
    return decodes && axis == 1 ? b.unsqueeze(x, {1}) : x;
  };
  Value* variances = c.has("PriorBoxVar") ? table("PriorBoxVar") : nullptr;
  if (const Floats given = c.reals("variance"); !given.empty()) {
    if (variances != nullptr) throw invalid("the variances are given both as an input and as an attribute");
    if (given.size() != 4) throw invalid("there must be 4 variances, not {}", given.size());
    variances = b.constant(Tensor::of(DType::kF32, {4}, given));
  }
  Value* priors = table("PriorBox");
  Value* target = real_input(b, c, "TargetBox", decodes ? 3 : 2);
  return b.cast(decodes ? b.apply(op::DecodeBoxes{normalized}, {target, priors, variances})
                        : encode_boxes(b, target, priors, variances, normalized),
                c.input("TargetBox")->dtype());
}

Items yolo_box(Builder& b, const Call& c) {
  const YoloHead head{c.reals("anchors"),
                      c.integer("class_num"),
                      c.integer("downsample_ratio", 32),
                      c.real("conf_thresh", 0.01F),
                      c.real("scale_x_y", 1),
                      c.flag("clip_bbox", true),
                      c.flag("iou_aware") ? std::optional(c.real("iou_aware_factor", 0.5F)) : std::nullopt};
  if (head.anchors.empty() || head.anchors.size() % 2 != 0) {
    throw invalid("the anchors must be pairs of a width and a height, but there are {} numbers", head.anchors.size());
  }
  if (head.classes < 1) throw invalid("class_num must be positive, not {}", head.classes);
  const auto [boxes, scores] =
      yolo_boxes(b, b.to_channels_last(real_input(b, c, "X", 4)), of_rank(c, "ImgSize", 2), head);
  const DType dtype = c.input("X")->dtype();
  return {Dense(b.cast(boxes, dtype)), Dense(b.cast(scores, dtype))};
}

// ---- Suppression ----

/// How many of the boxes belong to each image.
Value* region_counts(Builder& b, const Call& c) {
  if (c.has("RoisNum")) return b.cast(c.input("RoisNum"), DType::kI32);
  Value* offsets = c.lod("BBoxes");
  const Dim images = offsets->size(0) - 1;
  return b.cast(b.sub(b.slice(offsets, 0, 1, images), b.slice(offsets, 0, 0, images)), DType::kI32);
}

/// Adds the attributes that all kinds have to `rule`.
Detections suppress(Builder& b, const Call& c, op::Suppression rule) {
  rule.class_limit = c.integer("nms_top_k");
  rule.image_limit = c.integer("keep_top_k");
  rule.normalized = c.flag("normalized", true);
  Value* boxes = real_input(b, c, "BBoxes", 3);
  Value* scores = b.cast(c.input("Scores"), DType::kF32);
  Detections found = detect(b, {{c.real("score_threshold"), c.integer("background_label", 0)}, rule},
                            {boxes, scores, scores->rank() == 2 ? region_counts(b, c) : nullptr});
  found.rows = b.cast(found.rows, c.input("BBoxes")->dtype());
  return found;
}

Detections suppress_greedily(Builder& b, const Call& c) {
  return suppress(b, c, {.threshold = c.real("nms_threshold", 0.3F), .eta = c.real("nms_eta", 1)});
}

/// Where each row's box lies among all that were given.
Value* box_indices(Builder& b, const Call& c, const Detections& found) {
  Value* image = b.slice(found.origins, 1, 0, 1);
  Value* box = b.slice(found.origins, 1, 1, 1);
  Value* stride = b.size(c.input("BBoxes")->size(1));
  const bool by_region = c.input("Scores")->rank() == 2;
  return b.cast(by_region ? b.add(b.mul(box, stride), b.cast(b.slice(found.rows, 1, 0, 1), DType::kI64))
                          : b.add(b.mul(image, stride), box),
                DType::kI32);
}

Value* row_offsets(Builder& b, const Detections& found) {
  return pad_axis(b, b.apply(op::Cumulative{}, {found.counts}), 0, 1, 0);
}

Items with_counts(Builder& b, const Call& c, const Detections& found) {
  return {Dense(found.rows), Dense(box_indices(b, c, found)), Dense(b.cast(found.counts, DType::kI32))};
}

/// The rows; or where the whole batch has none, [[-1]] as a single sequence.
Dense never_empty(Builder& b, const Detections& found) {
  const Dim& count = found.rows->size(0);
  const Dim none = is_equal(count, 0);
  Value* elements = pad_axis(b, merge_axes(b, found.rows, 0, 2), 0, 0, none, b.scalar(found.rows, -1));
  Value* offsets = pad_axis(b, row_offsets(b, found), 0, 0, none * (1 - found.counts->size(0)));
  return {b.reshape(elements, {max(count, 1), select(none, 1, found.rows->size(1))}),
          b.add(offsets, b.mul(b.iota(offsets->size(0)), b.size(none)))};
}

/// The first two versions differ only in having an Index, read or not. Some files give the first one too.
Items multiclass_nms(Builder& b, const Call& c) {
  const Detections found = suppress_greedily(b, c);
  if (variables_in(c.operation().outputs, "Index").empty()) return {never_empty(b, found)};
  Value* offsets = row_offsets(b, found);
  return {Dense(found.rows, offsets), Dense(box_indices(b, c, found), offsets)};
}

Items multiclass_nms3(Builder& b, const Call& c) { return with_counts(b, c, suppress_greedily(b, c)); }

Items matrix_nms(Builder& b, const Call& c) {
  const Value* boxes = of_rank(c, "BBoxes", 3);
  of_rank(c, "Scores", 3);
  if (provably_different(boxes->size(2), 4))
    throw invalid("a box has {} coordinates, not 4", to_string(boxes->size(2)));
  const op::Suppression rule{.fn = c.flag("use_gaussian") ? op::SuppressionFn::kGaussian : op::SuppressionFn::kLinear,
                             .threshold = c.real("post_threshold", 0),
                             .sigma = c.real("gaussian_sigma", 2)};
  return with_counts(b, c, suppress(b, c, rule));
}

constexpr Operator kOperators[] = {
    {"box_coder", "box_coder", "PriorBox PriorBoxVar TargetBox -> OutputBox", box_coder},
    {"density_prior_box", "", "Input Image -> Boxes Variances", density_prior_box, LodUse::kConsumes},
    {"matrix_nms", "matrix_nms", "BBoxes Scores -> Out Index RoisNum", matrix_nms, LodUse::kConsumes},
    {"multiclass_nms multiclass_nms2", "multiclass_nms", "BBoxes Scores -> Out Index", multiclass_nms, LodUse::kMakes},
    {"multiclass_nms3", "multiclass_nms3", "BBoxes Scores RoisNum -> Out Index NmsRoisNum", multiclass_nms3,
     LodUse::kConsumes},
    {"prior_box", "prior_box", "Input Image -> Boxes Variances", prior_box, LodUse::kConsumes},
    {"yolo_box", "yolo_box", "X ImgSize -> Boxes Scores", yolo_box, LodUse::kConsumes},
};

}  // namespace

Operators detection_operators() { return kOperators; }

}  // namespace stretto::paddle
