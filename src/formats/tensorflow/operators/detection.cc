// Non-maximum suppression.
#include <array>
#include <limits>

#include "formats/tensorflow/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/images.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

/// The versions add, in turn: the overlap threshold as an input, a score threshold, padding, and soft suppression.
Items suppress(Builder& b, const Call& node) {
  const auto setting = [&](size_t i) { return i < node.input_count() ? b.cast(node.scalar(i), DType::kF32) : nullptr; };
  Value* scores = node.input(1, 1);
  const Dim limit = node.size(2);
  const Values inputs{b.reshape(b.cast(node.input(0, 2), DType::kF32), {1, scores->size(0), 4}),
                      b.unsqueeze(b.cast(scores, DType::kF32), {0, 1}),
                      node.input_count() > 3 ? setting(3) : b.scalar(DType::kF32, node.real("iou_threshold", 0.5F)),
                      setting(4), setting(5)};
  Selection kept{};
  Value* count = nullptr;
  if (node.flag("pad_to_max_output_size")) {
    const Values padded = b.apply_all(op::Nms{limit}, inputs);
    const auto filled = [&](Value* x) { return pad_axis(b, x, 0, 0, limit - x->size(0)); };
    kept = {filled(padded[0]), filled(padded[1])};
    count = padded[2];
  } else {
    kept = select_boxes(b, limit, inputs);
    count = b.size(kept.rows->size(0));
  }
  Items results = b.cast(slice_at(b, kept.rows, 1, 2), DType::kI32);
  if (node.kind().ends_with("V5")) results.emplace_back(b.cast(kept.scores, scores->dtype()));
  results.emplace_back(b.cast(count, DType::kI32));
  return results;
}

/// What each class of each image keeps, in rows of which those past the last are marked with the image -1.
struct Candidates {
  Value* images;
  Value* classes;
  Value* boxes;
  Value* scores;
};

/// Classes share their boxes, or each has its own and is then treated as an image.
Candidates suppress_by_class(Builder& b, const Call& node, const Dim& limit) {
  Value* boxes = b.transpose(node.input(0, 4), {0, 2, 1, 3});
  Value* scores = b.transpose(node.input(1, 3), {0, 2, 1});
  const Dim classes = scores->size(1);
  const bool shares = b.assume_constant(is_equal(boxes->size(1), 1), "whether the classes share their boxes") != 0;
  boxes = b.reshape(boxes, {boxes->size(0) * (shares ? 1 : classes), boxes->size(2), 4});
  if (!shares) scores = b.unsqueeze(merge_axes(b, scores, 0, 2), {1});
  const Values padded = b.apply_all(op::Nms{limit}, {boxes, scores, node.scalar(4), node.scalar(5)});
  const auto part = [&](int64_t i) { return slice_at(b, padded[0], 1, i); };
  Value* images = shares ? part(0) : b.div(part(0), b.size(classes));
  return {b.select(b.less(b.iota(images->size(0)), padded[2]), images, b.size(-1)),
          shares ? part(1) : b.binary(op::BinaryFn::kMod, part(0), b.size(classes)),
          b.apply(op::GatherNd{}, {boxes, stack(b, {part(0), part(2)}, 1)}), padded[1]};
}

/// Each image keeps its best of all classes, and is padded with zeros.
Items suppress_combined(Builder& b, const Call& node) {
  const Value* scores = node.input(1, 3);
  const Dim per_class = node.size(2);
  const Dim total = node.flag("pad_per_class") ? min(node.size(3), per_class * scores->size(2)) : node.size(3);
  const Candidates all = suppress_by_class(b, node, per_class);
  Value* is_own = b.equal(positions(b, scores->size(0), 0, 2), all.images);
  Value* ranked = b.select(is_own, all.scores, b.scalar(scores, -std::numeric_limits<double>::infinity()));
  const Dim k = min(total, ranked->size(1));
  Value* best = b.apply_all(op::TopK{k, 1}, {ranked})[1];
  Value* is_valid = b.apply(op::GatherElements{1}, {is_own, best});
  const auto pick = [&](Value* x) {
    Value* y = b.select(x->rank() > 1 ? b.unsqueeze(is_valid, {2}) : is_valid, b.gather(x, best, 0), b.scalar(x, 0));
    return pad_axis(b, y, 1, 0, total - k);
  };
  Value* boxes = pick(all.boxes);
  return {node.flag("clip_boxes", true) ? clamp(b, boxes, b.scalar(boxes, 0), b.scalar(boxes, 1)) : boxes,
          pick(all.scores), b.cast(pick(all.classes), DType::kF32),
          b.reduce(op::ReduceFn::kSum, b.cast(is_valid, DType::kI32), {1}, false)};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CombinedNonMaxSuppression", suppress_combined},
    {"NonMaxSuppression", suppress},
    {"NonMaxSuppressionV2", suppress},
    {"NonMaxSuppressionV3", suppress},
    {"NonMaxSuppressionV4", suppress},
    {"NonMaxSuppressionV5", suppress},
});

}  // namespace

Operators detection_operators() { return kOperators; }

}  // namespace stretto::tensorflow
