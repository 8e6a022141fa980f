#include "ir/composites/images.h"

#include <limits>

#include "base/error.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/control_flow.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto {
namespace {

/// bool [bins, size]: which pixels of an axis each bin covers, for a region from pixel `first` to pixel `last`.
Value* bin_coverage(Builder& b, Value* first, Value* last, int64_t bins, const Dim& size) {
  Value* extent = b.div(b.max(b.add(b.sub(last, first), 1), 1), static_cast<double>(bins));
  Value* bin = b.cast(positions(b, bins, 0, 2), first->dtype());
  Value* pixel = b.sub(b.cast(b.iota(size), first->dtype()), first);
  return b.min(b.less_equal(b.unary(op::UnaryFn::kFloor, b.mul(bin, extent)), pixel),
               b.less(pixel, b.unary(op::UnaryFn::kCeil, b.mul(b.add(bin, 1), extent))));
}

/// [size, a, b] -> [a, bins, b]. A bin that covers nothing gives minus infinity.
Value* max_over_bins(Builder& b, Value* x, Value* coverage) {
  Value* covered = b.select(b.unsqueeze(coverage, {2, 3}), x, b.scalar(x, -std::numeric_limits<double>::infinity()));
  return b.transpose(b.reduce(op::ReduceFn::kMax, covered, {1}, false), {1, 0, 2});
}

}  // namespace

Shape scaled_sizes(Builder& b, const Value* x, Value* scales) {
  if (provably_different(scales->shape(), {x->rank()})) {
    throw invalid("expected {} scales, got the shape {}", x->rank(), to_string(scales->shape()));
  }
  const auto scale = [&](Value* sizes, Value* factors) {
    return b.read_sizes(b.cast(b.unary(op::UnaryFn::kFloor, b.mul(sizes, factors)), DType::kI64), true);
  };
  if (scales->dependence() != Dependence::kNothing) return scale(b.sizes(x->shape(), DType::kF32), scales);
  // Axis by axis, so that one scale that leaves no exact formula does not hide the other sizes.
  Shape sizes;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    Value* factor = slice_at(b, scales, 0, axis);
    sizes.push_back(known_sizes(factor) == Shape{1} ? x->size(axis)
                                                    : scale(b.size(x->size(axis), DType::kF32), factor)[0]);
  }
  return sizes;
}

Value* sample_at_pixels(Builder& b, Value* x, const Values& coordinates) {
  constexpr int64_t kMaxAxes = 3;
  const int64_t rank = std::ssize(coordinates);
  if (rank > kMaxAxes) throw unsupported("cannot interpolate along more than {} axes", kMaxAxes);
  // Points outside are moved onto a border of zeros, which is wide enough for both their neighbours.
  Values lower;
  Values fractions;
  for (int64_t axis = 0; axis < rank; ++axis) {
    Value* position = clamp(b, coordinates[axis], b.scalar(x, -1), b.size(x->size(axis + 1), x->dtype()));
    Value* whole = b.unary(op::UnaryFn::kFloor, position);
    lower.push_back(b.add(b.cast(whole, DType::kI64), 1));
    fractions.push_back(b.unsqueeze(b.sub(position, whole), {2}));
    x = pad_axis(b, x, axis + 1, 1, 2);
  }
  Value* first_corner = stack(b, lower, -1);
  Value* total = nullptr;
  for (int64_t corner = 0; corner < int64_t{1} << rank; ++corner) {
    Shape steps;
    for (int64_t axis = 0; axis < rank; ++axis) steps.emplace_back((corner >> axis) & 1);
    Value* term = b.apply(op::GatherNd{1}, {x, b.add(first_corner, b.sizes(steps))});
    for (int64_t axis = 0; axis < rank; ++axis)
      term = b.mul(term, steps[axis] == 1 ? fractions[axis] : b.sub(1, fractions[axis]));
    total = total != nullptr ? b.add(total, term) : term;
  }
  return total;
}

Value* max_roi_pool(Builder& b, Value* x, Value* regions, int64_t height, int64_t width, float scale) {
  const Values columns = split(b, widen(b, regions), 1, {1, 4});
  Value* images = b.cast(b.squeeze(columns[0], {1}), DType::kI64);
  Value* scaled_corners = b.mul(columns[1], scale);
  Value* away_from_zero = b.add(scaled_corners, b.mul(b.unary(op::UnaryFn::kSign, scaled_corners), 0.5));
  Value* corners = b.cast(b.cast(away_from_zero, DType::kI64), scaled_corners->dtype());
  // One region at a time, since each is pooled from a whole image.
  const auto pool = [&](Builder& in, const Capture& capture, Value* index, const Values&) {
    const Values box = split_evenly(in, in.gather(capture(corners), index, 0), 0, 4);
    Value* rows = bin_coverage(in, box[1], box[3], height, x->size(1));
    Value* cols = bin_coverage(in, box[0], box[2], width, x->size(2));
    Value* image = in.gather(capture(x), in.gather(capture(images), index, 0), 0);
    Value* pooled = max_over_bins(in, max_over_bins(in, image, rows), cols);
    const auto any = [&](Value* coverage) { return in.reduce(op::ReduceFn::kMax, coverage, {1}); };
    return Iteration{{}, {in.select(in.min(in.unsqueeze(any(rows), {2}), any(cols)), pooled, in.scalar(x, 0))}};
  };
  return loop(b, b.size(regions->size(0)), nullptr, {}, pool).items[0];
}

Value* centers_to_corners(Builder& b, Value* boxes) {
  const Values parts = split(b, boxes, -1, {2, 2});
  Value* half = b.mul(parts[1], 0.5);
  return b.concat({b.sub(parts[0], half), b.add(parts[0], half)}, -1);
}

Selection select_boxes(Builder& b, const Dim& limit, Values inputs) {
  const Values padded = b.apply_all(op::Nms{limit}, std::move(inputs));
  const Dim count = b.read_sizes(padded[2], true).at(0);
  return {b.slice(padded[0], 0, 0, count), b.slice(padded[1], 0, 0, count)};
}

}  // namespace stretto
