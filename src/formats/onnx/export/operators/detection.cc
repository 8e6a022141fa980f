// Priors, box decoding and suppression. ONNX has only the plainest suppression, so the rest is spelled out.
#include <algorithm>
#include <limits>

#include "formats/onnx/export/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/images.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/detection_geometry.h"

namespace stretto::onnx::exporter {
namespace {

using op::ReduceFn;
using op::UnaryFn;

constexpr double kNoScore = -std::numeric_limits<double>::infinity();

// ---- Priors and boxes ----

/// The boxes and the variances, by the arithmetic of make_priors.
Values prior_boxes(Builder& b, const op::PriorBoxes& head) {
  const int64_t count = std::ssize(head.priors);
  const auto of_each = [&](auto field) {
    std::vector<float> values;
    for (const op::Prior& prior : head.priors) values.push_back(static_cast<float>(prior.*field));
    return b.constant(Tensor::of(DType::kF32, {count}, values));
  };
  const auto extent = [&](int64_t axis) { return b.size(head.image[axis], DType::kF32); };
  const auto step = [&](int64_t axis) {
    return head.steps.empty() ? b.div(extent(axis), b.size(head.map[axis], DType::kF32))
                              : b.scalar(DType::kF32, head.steps[axis]);
  };
  Value* side = b.unary(UnaryFn::kFloor, b.div(b.add(step(0), step(1)), 2));
  Value* spacing = b.unary(UnaryFn::kFloor, b.div(side, of_each(&op::Prior::density)));
  const auto edges = [&](int64_t axis, Value* place, Value* size) {
    Value* cells = b.mul(b.add(b.cast(positions(b, head.map[axis], axis, 3), DType::kF32), head.offset), step(axis));
    Value* center = b.add(b.add(cells, b.div(b.sub(spacing, side), 2)), b.mul(place, spacing));
    Values both{b.div(b.sub(center, b.div(size, 2)), extent(axis)), b.div(b.add(center, b.div(size, 2)), extent(axis))};
    if (head.clip != op::PriorClip::kNone) both = {relu(b, both[0]), b.min(both[1], 1)};
    if (head.clip == op::PriorClip::kAll) both = {b.min(both[0], 1), relu(b, both[1])};
    for (Value*& edge : both) edge = b.expand(edge, {head.map[0], head.map[1], count});
    return both;
  };
  const Values y = edges(0, of_each(&op::Prior::row), of_each(&op::Prior::height));
  const Values x = edges(1, of_each(&op::Prior::column), of_each(&op::Prior::width));
  Value* boxes = merge_axes(b, stack(b, {x[0], y[0], x[1], y[1]}, 3), 0, 3);
  return {boxes, b.expand(b.constant(Tensor::of(DType::kF32, {4}, head.variances)), boxes->shape())};
}

/// The first two and the last two of each four numbers.
Values halves(Builder& b, Value* boxes) { return split(b, boxes, -1, {2, 2}); }

/// `variances` may be null.
Value* decode_boxes(Builder& b, Value* deltas, Value* priors, Value* variances, bool normalized) {
  const Values change = halves(b, variances != nullptr ? b.mul(deltas, variances) : deltas);
  const Values corners = halves(b, priors);
  Value* size = normalized ? b.sub(corners[1], corners[0]) : b.add(b.sub(corners[1], corners[0]), 1);
  Value* half = b.div(size, 2);
  Value* center = b.add(b.add(corners[0], half), b.mul(change[0], size));
  half = b.mul(b.exp(change[1]), half);
  Value* high = b.add(center, half);
  return b.concat({b.sub(center, half), normalized ? high : b.sub(high, 1)}, -1);
}

// ---- Suppression of each class. Boxes are [A, M, 4], and scores [A, B, M], with kNoScore for no candidate. ----

Dim limited(const Dim& count, int64_t limit) { return limit < 0 ? count : min(count, limit); }

Selection suppress_greedily(Builder& b, const op::Suppression& rule, Value* boxes, Value* scores) {
  if (rule.eta < 1 && rule.threshold > 0.5F) {
    throw unsupported("ONNX has no suppression whose threshold adapts, as with the nms_eta of {}", rule.eta);
  }
  const Dim most = limited(scores->size(2), rule.class_limit);
  if (most != scores->size(2)) {
    const Values best = b.apply_all(op::TopK{most, 2}, {scores});
    scores = b.apply(op::ScatterElements{2}, {b.full(DType::kF32, scores->shape(), kNoScore), best[1], best[0]});
  }
  // ONNX would turn an inverted box round, where it must overlap nothing.
  const Values corners = halves(b, boxes);
  Value* high = b.max(corners[0], rule.normalized ? corners[1] : b.add(corners[1], 1));
  return select_boxes(b, limited(most, rule.image_limit),
                      {b.concat({corners[0], high}, -1), scores, b.scalar(scores, std::min(rule.threshold, 1.0F)),
                       b.scalar(scores, std::numeric_limits<float>::lowest())});
}

/// [..., K, 4] -> [..., K, K], as box_overlap gives them.
Value* pairwise_overlaps(Builder& b, Value* boxes, float pixel) {
  const auto area = [&](Value* low, Value* high) {
    Value* sides = b.sub(high, low);
    Value* whole = b.reduce(ReduceFn::kProd, b.add(sides, pixel), {-1}, false);
    return b.select(b.less(b.reduce(ReduceFn::kMin, sides, {-1}, false), 0), b.scalar(whole, 0), whole);
  };
  const Values down = halves(b, b.unsqueeze(boxes, {-2}));
  const Values across = halves(b, b.unsqueeze(boxes, {-3}));
  Value* shared = area(b.max(down[0], across[0]), b.min(down[1], across[1]));
  return b.div(shared, b.sub(b.add(area(down[0], down[1]), area(across[0], across[1])), shared));
}

Selection suppress_by_matrix(Builder& b, const op::Suppression& rule, Value* boxes, Value* scores) {
  const Dim most = limited(scores->size(2), rule.class_limit);
  const Values best = b.apply_all(op::TopK{most, 2}, {scores});
  Value* ranked = b.apply(op::GatherNd{1}, {boxes, b.unsqueeze(best[1], {3})});
  Value* overlaps = pairwise_overlaps(b, ranked, pixel_size(rule.normalized));
  Value* is_better = b.less(diagonal_offsets(b, most, most), 0);
  // The comparisons also pass over NaN.
  overlaps = b.select(b.min(is_better, b.less(0, overlaps)), overlaps, b.scalar(overlaps, 0));
  Value* greatest = b.transpose(b.reduce(ReduceFn::kMax, overlaps, {3}), {0, 1, 3, 2});
  Value* decay = rule.fn == op::SuppressionFn::kLinear
                     ? b.div(b.sub(1, overlaps), b.sub(1, greatest))
                     : b.exp(b.mul(b.sub(b.mul(greatest, greatest), b.mul(overlaps, overlaps)), rule.sigma));
  decay = b.select(b.less(decay, 1), decay, b.scalar(decay, 1));
  Value* decayed = b.mul(best[0], b.reduce(ReduceFn::kMin, decay, {3}, false));
  Value* places = non_zero(b, b.less(rule.threshold, decayed));
  Value* chosen = b.unsqueeze(b.apply(op::GatherNd{}, {best[1], places}), {1});
  return {b.concat({b.slice(places, 1, 0, 2), chosen}, 1), b.apply(op::GatherNd{}, {decayed, places})};
}

// ---- Suppression of whole images ----

/// Scores as [N, C, M], with kNoScore for what is no candidate. `lengths` may be null.
Value* candidate_scores(Builder& b, const op::ScoreFilter& filter, Value* scores, Value* lengths) {
  if (lengths != nullptr) scores = b.unsqueeze(scores, {0});
  if (lengths != nullptr || filter.classes_last) scores = b.transpose(scores, {0, 2, 1});
  Value* is_foreground = b.logical_not(b.equal(positions(b, scores->size(1), 1, 3), b.size(filter.background)));
  Value* passes = b.min(b.less(filter.threshold, scores), is_foreground);
  if (lengths != nullptr) {
    lengths = b.unsqueeze(b.cast(lengths, DType::kI64), {1, 2});
    Value* to_end = b.sub(b.apply(op::Cumulative{}, {lengths}), b.iota(scores->size(2)));
    passes = b.min(passes, b.min(b.less(0, to_end), b.less_equal(to_end, lengths)));
  }
  return b.select(passes, scores, b.scalar(scores, kNoScore));
}

/// bool [images, rows]: whether each row is of that image.
Value* membership(Builder& b, Value* row_images, const Dim& images) {
  return b.equal(positions(b, images, 0, 2), row_images);
}

/// The positions of the rows that each image keeps, in order of image and then of score.
Value* best_of_each_image(Builder& b, Value* row_images, Value* scores, const Dim& images, int64_t limit) {
  Value* own = b.select(membership(b, row_images, images), scores, b.scalar(scores, kNoScore));
  const Values best = b.apply_all(op::TopK{limited(scores->size(0), limit), 1}, {own});
  return b.apply(op::GatherNd{}, {best[1], non_zero(b, b.less(kNoScore, best[0]))});
}

/// The outputs of a MulticlassNms without their padding. `lengths` is null unless each class has boxes of its own.
Values detect_unpadded(Builder& b, const op::MulticlassNms& op, Value* boxes, Value* scores, Value* lengths) {
  if (boxes->size(2) != 4) throw unsupported("ONNX has no suppression of polygons");
  const op::Suppression& rule = op.suppression;
  const bool greedy = rule.fn == op::SuppressionFn::kGreedy;
  const bool by_region = lengths != nullptr;
  scores = candidate_scores(b, op.filter, scores, lengths);
  const Shape shape = scores->shape();
  if (by_region) {  // The images share the boxes, and so take the place of the classes.
    boxes = b.transpose(boxes, {1, 0, 2});
    scores = b.transpose(scores, {1, 0, 2});
  }
  const Selection kept = (greedy ? suppress_greedily : suppress_by_matrix)(b, rule, boxes, scores);
  Value* images = slice_at(b, kept.rows, 1, by_region ? 1 : 0);
  Value* labels = slice_at(b, kept.rows, 1, by_region ? 0 : 1);
  Value* indices = slice_at(b, kept.rows, 1, 2);

  Value* picks = best_of_each_image(b, images, kept.scores, shape[0], rule.image_limit);
  const auto picked = [&](Value* x) { return b.gather(x, picks, 0); };
  if (greedy) {
    Value* group = picked(b.add(b.mul(images, b.size(shape[1])), labels));
    Value* keys = by_region ? b.add(b.mul(group, b.size(shape[2])), picked(indices))
                            : b.add(b.mul(group, b.size(images->size(0))), picks);
    picks = b.gather(picks, b.apply_all(op::TopK{picks->size(0), 0, false}, {keys})[1], 0);
  }
  Value* owners = picked(images);
  Value* origins = stack(b, {owners, picked(indices)}, 1);
  Value* corners =
      b.apply(op::GatherNd{}, {boxes, by_region ? stack(b, {picked(labels), picked(indices)}, 1) : origins});
  Value* rows = b.concat({stack(b, {b.cast(picked(labels), DType::kF32), picked(kept.scores)}, 1), corners}, 1);
  return {rows, origins, b.reduce(ReduceFn::kSum, b.cast(membership(b, owners, shape[0]), DType::kI64), {1}, false)};
}

// ---- Padded results ----

/// The symbol that the graph binds to the sum of the counts, if it has one.
const std::string* symbol_for_total(const Value* counts) {
  for (const Node* user : counts->users()) {
    if (const auto* read = user->as<op::ReadSizes>(); read != nullptr && read->symbols.size() == 1) {
      return read->symbols.data();
    }
    const auto* reduce = user->as<op::Reduce>();
    if (user->is_any<op::Reshape>() || (reduce != nullptr && reduce->fn == ReduceFn::kSum)) {
      if (const std::string* symbol = symbol_for_total(user->output())) return symbol;
    }
  }
  return nullptr;
}

/// Defines the outputs of a suppression: two tables, given without their padding, and counts. Nearly always the graph
/// cuts the padding off again, and then the file has neither step.
void define_padded(Translator& t, const Node& node, const Values& results) {
  t.define_same(node.output(2), results[2]);
  const Dim& rows = results[0]->size(0);
  const std::string* symbol = symbol_for_total(node.output(2));
  if (symbol != nullptr) t.sizes().set(Dim::symbol(*symbol), t.sizes().vector({rows}));
  for (size_t i = 0; i < 2; ++i) {
    const auto define = [&](const Value* y, const std::function<Value*(Builder&, Value*)>& make) {
      t.define_same(y, t.build({results[i]}, [&](Builder& b, const Values& in) { return Values{make(b, in[0])}; })[0]);
    };
    const Value* padded = node.output(i);
    define(padded, [&](Builder& b, Value* x) { return pad_axis(b, x, 0, 0, padded->size(0) - rows); });
    for (const Node* user : padded->users()) {
      const auto* slice = user->as<op::Slice>();
      if (slice == nullptr || symbol == nullptr || slice->sizes[0] != Dim::symbol(*symbol)) continue;
      op::Slice shorter = *slice;
      shorter.sizes[0] = rows;
      const bool is_fixed = is_static(shorter.starts) && is_static(std::span(shorter.sizes).subspan(1));
      if (!is_fixed || shorter.starts[0] != 0 || shorter.steps[0] != 1) continue;
      define(user->output(), [&](Builder& b, Value* x) { return b.apply(shorter, {x}); });
    }
  }
}

}  // namespace

void translate(Translator& t, const Node& node, const op::Nms& op) {
  if (const Value* sigma = node.input(4)) {
    const Tensor* fixed = t.constant_of(sigma);
    if (fixed == nullptr || fixed->to_vector<float>()[0] > 0) throw unsupported("ONNX has no soft suppression");
  }
  const auto as_vector = [&](const Value* x) { return x != nullptr ? t.reshape(t.get(x), {}, {1}) : nullptr; };
  Wire* scores = t.get(node.input(1));
  Wire* rows = t.add("NonMaxSuppression", {t.get(node.input(0)), scores, t.sizes().vector({op.limit}),
                                           as_vector(node.input(2)), as_vector(node.input(3))});
  const Dim count = t.new_size();
  Values results{t.adopt(rows, {DType::kI64, {count, 3}}),
                 t.adopt(t.add("GatherND", {scores, rows}), {DType::kF32, {count}})};
  results.push_back(t.adopt(t.sizes().scalar(count), {DType::kI64, {}}));
  define_padded(t, node, results);
}

void translate(Translator& t, const Node& node, const op::PriorBoxes& op) {
  t.rewrite(node, [&](Builder& b, const Values&) { return prior_boxes(b, op); });
}

void translate(Translator& t, const Node& node, const op::DecodeBoxes& op) {
  t.rewrite(node, [&](Builder& b, const Values& in) {
    return Values{decode_boxes(b, in[0], in[1], in.size() > 2 ? in[2] : nullptr, op.normalized)};
  });
}

// Only a back end gives these two operators positions.

void translate(Translator& t, const Node& node, const op::MulticlassNms& op) {
  const bool by_region = node.input(1)->rank() == 2;
  if (!by_region && node.input(2) != nullptr) throw internal_error("the boxes have positions");
  define_padded(t, node, t.build(node.inputs(), [&](Builder& b, const Values& in) {
    return detect_unpadded(b, op, in[0], in[1], by_region ? in[2] : nullptr);
  }));
}

void translate(Translator& t, const Node& node, const op::DetectionOutput& op) {
  if (node.input(2) != nullptr) throw internal_error("the boxes have positions");
  const Values inputs{node.input(0), node.input(1), node.input(3), node.input(4)};
  define_padded(t, node, t.build(inputs, [&](Builder& b, Values in) {
    Values priors;
    Values variances;
    for (const op::PriorBoxes& head : op.heads) {
      const Values both = b.apply_all(head, {});
      priors.push_back(both[0]);
      variances.push_back(both[1]);
    }
    if (!op.heads.empty()) std::tie(in[2], in[3]) = std::pair(b.concat(priors, 0), b.concat(variances, 0));
    return detect_unpadded(b, {op.filter, op.suppression}, decode_boxes(b, in[0], in[2], in[3], op.normalized), in[1],
                           nullptr);
  }));
}

}  // namespace stretto::onnx::exporter
