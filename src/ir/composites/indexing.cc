#include "ir/composites/indexing.h"

#include "base/error.h"
#include "ir/composites/shapes.h"

namespace stretto {
namespace {

using op::ReduceFn;

// Slices are sorted one column at a time, with a few nodes for each.
constexpr int64_t kMaxUniqueColumns = 4096;

Dim range_length(Builder& b, Value* start, Value* limit, Value* step) {
  const auto first = known_sizes(start);
  const auto last = known_sizes(limit);
  const auto stride = known_sizes(step);
  if (stride && stride->at(0) == 0) throw invalid("the step of the range is 0");
  if (first && last && stride) {
    const Dim count = ceil_div(last->at(0) - first->at(0), stride->at(0));
    return is_natural(b, count) ? count : max(count, 0);
  }
  const DType wide = is_float(start->dtype()) ? start->dtype() : DType::kI64;
  Value* span = b.cast(b.sub(b.cast(limit, wide), b.cast(start, wide)), DType::kF64);
  Value* count = b.unary(op::UnaryFn::kCeil, b.div(span, b.cast(step, DType::kF64)));
  return b.read_sizes(b.cast(b.max(count, 0), DType::kI64), true).at(0);
}

/// The stable order that sorts a vector upwards.
Value* sorting_order(Builder& b, Value* x) { return b.apply_all(op::TopK{x->size(0), 0, false}, {x}).at(1); }

/// y with y[order[i]] = values[i].
Value* scatter_all(Builder& b, Value* order, Value* values) {
  return b.apply(op::ScatterElements{}, {values, order, values});
}

}  // namespace

Value* positions(Builder& b, const Dim& count, int64_t axis, int64_t rank) {
  return align_to_axis(b, b.iota(count), axis, rank);
}

Value* arange(Builder& b, Value* start, Value* limit, Value* step) {
  const DType dtype = start->dtype();
  const DType wide = is_half(dtype) ? DType::kF32 : dtype;
  for (Value** x : {&start, &limit, &step}) *x = b.cast(*x, wide);
  Value* y = b.cast(b.iota(range_length(b, start, limit, step)), wide);
  if (known_sizes(step) != Shape{1}) y = b.mul(y, step);
  if (known_sizes(start) != Shape{0}) y = b.add(y, start);
  return b.cast(y, dtype);
}

Value* wrap_indices(Builder& b, Value* indices, const Dim& size) {
  return b.select(b.less(indices, 0), b.add(indices, b.size(size, indices->dtype())), indices);
}

Value* one_hot(Builder& b, Value* indices, const Dim& depth, int64_t axis) {
  return b.equal(b.unsqueeze(indices, {axis}), positions(b, depth, axis, indices->rank() + 1));
}

Value* diagonal_offsets(Builder& b, const Dim& rows, const Dim& columns) {
  return b.sub(b.iota(columns), positions(b, rows, 0, 2));
}

Value* triangle(Builder& b, Value* x, Value* offset, bool upper) {
  Value* offsets = diagonal_offsets(b, x->size(-2), x->size(-1));
  return b.select(upper ? b.less_equal(offset, offsets) : b.less_equal(offsets, offset), x, b.scalar(x, 0));
}

Value* non_zero(Builder& b, Value* x) {
  Value* truths = b.cast(x, DType::kBool);
  Value* count = b.reduce(ReduceFn::kSum, b.cast(truths, DType::kI64), iota(0, x->rank()), false);
  return b.apply(op::NonZero{b.read_sizes(count, true).at(0)}, {truths});
}

Value* compress(Builder& b, Value* x, Value* keep, int64_t axis) {
  return b.gather(x, b.squeeze(non_zero(b, keep), {1}), axis);
}

Value* arg_extreme(Builder& b, Value* x, int64_t axis, bool largest, bool last) {
  axis = normalize_axis(axis, x->rank());
  Value* index = b.apply_all(op::TopK{1, axis, largest}, {last ? flip(b, x, axis) : x}).at(1);
  return last ? b.sub(b.size(x->size(axis) - 1), index) : index;
}

Value* reverse_sequences(Builder& b, Value* x, Value* lengths, int64_t batch_axis, int64_t time_axis) {
  Value* steps = positions(b, x->size(time_axis), time_axis, x->rank());
  Value* ends = align_to_axis(b, b.cast(lengths, DType::kI64), batch_axis, x->rank());
  Value* sources = b.select(b.less(steps, ends), b.sub(b.sub(ends, 1), steps), steps);
  return b.apply(op::GatherElements{normalize_axis(time_axis, x->rank())}, {x, b.expand(sources, x->shape())});
}

Unique unique(Builder& b, Value* x, int64_t axis, bool sorted) {
  Value* rows = merge_axes(b, b.move_axis(x, axis, 0), 1, x->rank());
  const Dim& length = rows->size(0);
  const int64_t columns = b.assume_constant(rows->size(1), "the size of the slices");
  if (columns > kMaxUniqueColumns) throw unsupported("cannot sort slices of more than {} elements", kMaxUniqueColumns);
  // Stable sorts, from the last column to the first, leave equal rows together and in their first order.
  Value* order = b.iota(length);
  for (int64_t column = columns - 1; column >= 0; --column) {
    order = b.gather(order, sorting_order(b, b.gather(slice_at(b, rows, 1, column), order, 0)), 0);
  }
  Value* ranked = b.gather(rows, order, 0);
  Value* previous = b.gather(ranked, b.sub(b.iota(length), 1), 0);
  Value* repeats = b.reduce(ReduceFn::kMin, b.equal(ranked, previous), {1}, false);
  Value* is_first = b.max(b.logical_not(repeats), b.equal(b.iota(length), 0));
  Value* starts = b.squeeze(non_zero(b, is_first), {1});
  Value* ends = b.slice(b.concat({starts, b.sizes({length})}, 0), 0, 1, starts->size(0));

  Unique result{.first_positions = b.gather(order, starts, 0), .counts = b.sub(ends, starts)};
  result.inverse = scatter_all(b, order, b.sub(b.apply(op::Cumulative{}, {b.cast(is_first, DType::kI64)}), 1));
  if (!sorted) {
    Value* appearance = sorting_order(b, result.first_positions);
    result.first_positions = b.gather(result.first_positions, appearance, 0);
    result.counts = b.gather(result.counts, appearance, 0);
    result.inverse = b.gather(scatter_all(b, appearance, b.iota(starts->size(0))), result.inverse, 0);
  }
  result.values = b.gather(x, result.first_positions, axis);
  return result;
}

}  // namespace stretto
