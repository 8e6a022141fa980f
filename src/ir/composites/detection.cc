#include "ir/composites/detection.h"

#include <limits>

#include "base/error.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"
#include "ir/detection_geometry.h"

namespace stretto {
namespace {

// Fewer boxes than this cost a transfer no less.
constexpr int64_t kFewestCandidates = 64;

/// [H * W, 2]: the column and row of each cell.
Value* cell_positions(Builder& b, const Dim& height, const Dim& width) {
  Value* columns = b.expand(b.iota(width), {height, width});
  Value* rows = b.expand(b.unsqueeze(b.iota(height), {1}), {height, width});
  return b.cast(b.reshape(stack(b, {columns, rows}, 2), {height * width, 2}), DType::kF32);
}

/// [N, H, W, A * width] -> [N, A, H * W, width].
Value* by_anchor(Builder& b, Value* x, int64_t anchors, const Dim& width) {
  return b.transpose(b.reshape(x, {x->size(0), x->size(1) * x->size(2), anchors, width}), {0, 2, 1, 3});
}

/// The least power of two that no count exceeds. Each such number makes a plan, so they had better be few.
Value* round_up_counts(Builder& b, Value* counts) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  Ints powers;
  for (int64_t power = kFewestCandidates; power < kMost; power *= 2) powers.push_back(power);
  Value* steps = b.constant(Tensor::of(DType::kI32, {std::ssize(powers)}, powers));
  Value* too_small = b.less(steps, b.reduce(op::ReduceFn::kMax, counts, {0}));
  return b.reduce(op::ReduceFn::kMin, b.select(too_small, b.scalar(steps, kMost), steps), {0});
}

/// The boxes of x at positions [N, K], which run along `axis`.
Value* take_boxes(Builder& b, Value* x, Value* positions, int64_t axis) {
  Shape shape = x->shape();
  shape[axis] = positions->size(1);
  return b.apply(op::GatherElements{axis}, {x, b.expand(b.unsqueeze(positions, {3 - axis}), shape)});
}

}  // namespace

Value* encode_boxes(Builder& b, Value* targets, Value* priors, Value* variances, bool normalized) {
  const Values target = split(b, b.unsqueeze(targets, {1}), -1, {2, 2});
  const Values prior = split(b, priors, -1, {2, 2});
  const auto size_of_box = [&](const Values& box) { return b.add(b.sub(box[1], box[0]), pixel_size(normalized)); };
  Value* size = size_of_box(prior);
  Value* shift = b.sub(b.mul(b.add(target[0], target[1]), 0.5), b.add(prior[0], b.mul(size, 0.5)));
  Value* growth = b.log(b.unary(op::UnaryFn::kAbs, b.div(size_of_box(target), size)));
  Value* deltas = b.concat({b.div(shift, size), growth}, -1);
  return variances != nullptr ? b.div(deltas, variances) : deltas;
}

Predictions yolo_boxes(Builder& b, Value* x, Value* sizes, const YoloHead& head) {
  const int64_t anchors = std::ssize(head.anchors) / 2;
  const int64_t overlaps = head.overlap_weight ? anchors : 0;
  const Dim width = Dim(head.classes) + 5;
  if (provably_different(x->size(3), width * anchors + overlaps)) {
    throw invalid("{} anchors of {} classes need {} channels, but the input has {}", anchors, head.classes,
                  to_string(width * anchors + overlaps), to_string(x->size(3)));
  }
  const Values channels = split(b, x, 3, {overlaps, x->size(3) - overlaps});
  const Values fields = split(b, by_anchor(b, channels[1], anchors, width), 3, {2, 2, 1, head.classes});

  Value* confidence = b.sigmoid(fields[2]);
  if (const std::optional<float> weight = head.overlap_weight) {
    Value* overlap = b.sigmoid(by_anchor(b, channels[0], anchors, 1));
    confidence =
        b.mul(b.binary(op::BinaryFn::kPow, confidence, 1.0 - *weight), b.binary(op::BinaryFn::kPow, overlap, *weight));
  }
  Value* doubtful = b.less(confidence, head.least_confidence);

  Value* image = b.reshape(flip(b, b.cast(sizes, DType::kF32), 1), {x->size(0), 1, 1, 2});
  Value* cell = b.div(image, b.cast(b.sizes({x->size(2), x->size(1)}), DType::kF32));
  Value* offset = b.sub(scaled(b, b.sigmoid(fields[0]), head.reach), (head.reach - 1) / 2);
  Value* center = b.mul(b.add(offset, cell_positions(b, x->size(1), x->size(2))), cell);
  Value* anchor = b.constant(Tensor::of(DType::kF32, {anchors, 1, 2}, head.anchors));
  Value* half = b.mul(b.exp(fields[1]), b.mul(b.div(anchor, 2 * static_cast<double>(head.stride)), cell));
  Value* low = b.sub(center, half);
  Value* high = b.add(center, half);
  Value* boxes = b.concat(head.clip ? Values{relu(b, low), b.min(high, b.sub(image, 1))} : Values{low, high}, 3);

  Value* zero = b.scalar(x, 0);
  return {merge_axes(b, b.select(doubtful, zero, boxes), 1, 3),
          merge_axes(b, b.mul(b.sigmoid(fields[3]), b.select(doubtful, zero, confidence)), 1, 3)};
}

Detections detect(Builder& b, const op::MulticlassNms& op, Values inputs) {
  const Values padded = b.apply_all(op, std::move(inputs));
  const Dim count = b.read_sizes(b.reduce(op::ReduceFn::kSum, padded[2], {0}), true).at(0);
  return {b.slice(padded[0], 0, 0, count), b.slice(padded[1], 0, 0, count), padded[2]};
}

Values detect_among_candidates(Builder& b, const Node& node, const op::ScoreFilter& filter, const std::string& symbol) {
  Values inputs = node.inputs();
  const Values found = b.apply_all(op::FindCandidates{filter}, {inputs[1]});
  b.apply_all(op::ReadSizes{{symbol}, true}, {round_up_counts(b, found[1])});
  Value* positions = b.slice(found[0], 1, 0, min(Dim::symbol(symbol), found[0]->size(1)));
  inputs.resize(std::max<size_t>(inputs.size(), 3));
  inputs[0] = take_boxes(b, inputs[0], positions, 1);
  inputs[1] = take_boxes(b, inputs[1], positions, filter.classes_last ? 1 : 2);
  inputs[2] = positions;
  Values outputs = b.apply_all(node.op(), std::move(inputs));
  for (size_t i = 0; i < 2; ++i)
    outputs[i] = pad_axis(b, outputs[i], 0, 0, node.output(i)->size(0) - outputs[i]->size(0));
  return outputs;
}

}  // namespace stretto
