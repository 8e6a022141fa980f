// Reductions over segments of rows, and the sparse tensors with which recommenders feed them.
#include <array>
#include <limits>

#include "formats/tensorflow/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

using op::ReduceFn;
using op::ScatterFn;

/// What a segment without rows holds: for a minimum or maximum, the other end of the type's finite range.
Value* neutral(Builder& b, ScatterFn fn, DType dtype) {
  if (fn == ScatterFn::kAdd || fn == ScatterFn::kMul) return b.scalar(dtype, fn == ScatterFn::kMul ? 1 : 0);
  const bool greatest = fn == ScatterFn::kMin;
  return with_type(dtype, [&]<typename T>(T) -> Value* {
    if constexpr (std::is_arithmetic_v<T>) {
      const T end = greatest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest();
      return b.constant(Tensor::borrow(dtype, {}, &end).copy());
    } else {
      return b.scalar(dtype, (greatest ? 1 : -1) * (dtype == DType::kF16 ? 0x1.ffcp15 : 0x1.fep127));
    }
  });
}

/// Rows whose segment is negative are left out, by way of one more segment at the end.
Value* combine(Builder& b, ScatterFn fn, Value* rows, Value* segments, const Dim& count) {
  const Shape shape = joined({count + 1}, sizes_between(rows, segments->rank(), rows->rank()));
  segments = b.max(segments, -1);
  return b.slice(scatter_rows(b, fn, b.expand(neutral(b, fn, rows->dtype()), shape), segments, rows), 0, 0, count);
}

/// One more than the greatest.
Dim segment_count(Builder& b, Value* segments) {
  return b.read_sizes(b.max(b.add(b.reduce(ReduceFn::kMax, segments, {0}), 1), 0), true).at(0);
}

/// How many rows each segment has, in the type of `result` and shaped to broadcast to it.
Value* populations(Builder& b, Value* segments, const Value* result) {
  Value* ones = b.full(result->dtype(), segments->shape(), 1);
  return align_to_axis(b, combine(b, ScatterFn::kAdd, ones, segments, result->size(0)), 0, result->rank());
}

template <ScatterFn kFn>
Items unsorted_segments(Builder& b, const Call& node) {
  return combine(b, kFn, node.input(0), node.indices(1), node.size(2));
}

template <ScatterFn kFn>
Items sorted_segments(Builder& b, const Call& node) {
  Value* segments = b.reshape(node.indices(1), {node.input(0)->size(0)});
  Value* y = combine(b, kFn, node.input(0), segments, segment_count(b, segments));
  if (kFn == ScatterFn::kAdd || kFn == ScatterFn::kMul) return y;
  return b.select(b.equal(populations(b, segments, y), 0), b.scalar(y, 0), y);
}

Items segment_mean(Builder& b, const Call& node) {
  Value* sums = std::get<Value*>(sorted_segments<ScatterFn::kAdd>(b, node)[0]);
  return b.div(sums, b.max(populations(b, node.indices(1), sums), 1));
}

enum class Divisor { kNone, kCount, kRootOfCount };

template <Divisor kDivisor>
Items sparse_segments(Builder& b, const Call& node) {
  Value* segments = node.indices(2);
  if (segments->rank() != 1) throw invalid("the segments must be a vector, not {}", describe(segments->type()));
  const Dim count = node.input_count() > 3 ? node.size(3) : segment_count(b, segments);
  Value* sums = combine(b, ScatterFn::kAdd, b.gather(node.input(0), node.indices(1), 0), segments, count);
  if (kDivisor == Divisor::kNone) return sums;
  Value* counts = b.max(populations(b, segments, sums), 1);
  return b.div(sums, kDivisor == Divisor::kCount ? counts : b.sqrt(counts));
}

/// Values of `size` and above are left out. Empty weights count 1 each.
Items count_bins(Builder& b, const Call& node) {
  Value* bins = b.cast(node.indices(0), DType::kI64);
  Value* weights = node.input(2);
  const Dim size = node.size(1);
  const bool is_binary = node.flag("binary_output");
  if (is_binary || product(weights->shape()) == 0) weights = b.full(weights->dtype(), bins->shape(), 1);
  const bool by_row = node.kind() == "DenseBincount" && bins->rank() == 2;
  const auto as_rows = [&](Value* x) { return by_row ? x : b.reshape(x, {1, product(x->shape())}); };
  bins = as_rows(bins);
  Value* zeros = b.full(weights->dtype(), {bins->size(0), size + 1}, 0);
  Value* counts = b.apply(op::ScatterElements{1, is_binary ? ScatterFn::kMax : ScatterFn::kAdd},
                          {zeros, b.min(bins, b.size(size)), as_rows(weights)});
  return b.reshape(b.slice(counts, 1, 0, size), by_row ? Shape{bins->size(0), size} : Shape{size});
}

Items sparse_to_dense(Builder& b, const Call& node) {
  const Shape shape = node.sizes(1);
  Value* indices = node.indices(0);
  indices = b.reshape(indices, {indices->rank() == 0 ? 1 : indices->size(0), std::ssize(shape)});
  Value* values = b.expand(node.input(2), {indices->size(0)});
  return b.apply(op::ScatterNd{}, {b.expand(node.scalar(3), shape), indices, values});
}

/// Gives each row that has no entry one with the default value, and sorts the entries by row.
Items fill_empty_rows(Builder& b, const Call& node) {
  Value* indices = node.input(0, 2);
  const Dim entries = indices->size(0);
  const Dim rows = b.read_sizes(b.slice(node.input(2, 1), 0, 0, 1), true).at(0);
  Value* is_empty = scatter_rows(b, ScatterFn::kReplace, b.full(DType::kBool, {rows}, 1), slice_at(b, indices, 1, 0),
                                 b.scalar(DType::kBool, 0));
  Value* added = non_zero(b, is_empty);
  indices = b.concat({indices, pad_axis(b, added, 1, 0, indices->size(1) - 1)}, 0);
  Value* values = b.concat({node.input(1, 1), b.expand(node.scalar(3), {added->size(0)})}, 0);
  Value* order = b.apply_all(op::TopK{indices->size(0), 0, false}, {slice_at(b, indices, 1, 0)})[1];
  Value* places = b.apply(op::ScatterElements{}, {order, order, b.iota(order->size(0))});
  return {b.gather(indices, order, 0), b.gather(values, order, 0), is_empty, b.slice(places, 0, 0, entries)};
}

Items sparse_reshape(Builder& b, const Call& node) {
  const auto strides = [&](Value* shape) { return cumulative(b, ReduceFn::kProd, shape, 0, true, true); };
  const auto count = [&](Value* shape) { return b.reduce(ReduceFn::kProd, shape, {0}); };
  Value* from = node.input(1, 1);
  Value* to = node.input(2, 1);
  Value* is_open = b.less(to, 0);
  to = b.select(is_open, b.div(count(from), b.max(count(b.select(is_open, b.scalar(to, 1), to)), 1)), to);
  Value* offsets = b.reduce(ReduceFn::kSum, b.mul(node.input(0, 2), strides(from)), {1});
  return {b.binary(op::BinaryFn::kMod, b.div(offsets, b.max(strides(to), 1)), b.max(to, 1)), to};
}

Items sparse_times_dense(Builder& b, const Call& node) {
  const int64_t row_axis = node.flag("adjoint_a") ? 1 : 0;
  Value* indices = node.input(0, 2);
  Value* dense = node.flag("adjoint_b") ? b.transpose(node.input(3, 2), {1, 0}) : node.input(3, 2);
  Value* terms = b.mul(b.gather(dense, slice_at(b, indices, 1, 1 - row_axis), 0), b.unsqueeze(node.input(1, 1), {1}));
  const Dim rows = b.read_sizes(b.slice(node.input(2, 1), 0, row_axis, 1), true).at(0);
  return combine(b, ScatterFn::kAdd, terms, slice_at(b, indices, 1, row_axis), rows);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Bincount", count_bins},
    {"DenseBincount", count_bins},
    {"SegmentMax", sorted_segments<ScatterFn::kMax>},
    {"SegmentMaxV2", unsorted_segments<ScatterFn::kMax>},
    {"SegmentMean", segment_mean},
    {"SegmentMin", sorted_segments<ScatterFn::kMin>},
    {"SegmentMinV2", unsorted_segments<ScatterFn::kMin>},
    {"SegmentProd", sorted_segments<ScatterFn::kMul>},
    {"SegmentProdV2", unsorted_segments<ScatterFn::kMul>},
    {"SegmentSum", sorted_segments<ScatterFn::kAdd>},
    {"SegmentSumV2", unsorted_segments<ScatterFn::kAdd>},
    {"SparseFillEmptyRows", fill_empty_rows},
    {"SparseReshape", sparse_reshape},
    {"SparseSegmentMean", sparse_segments<Divisor::kCount>},
    {"SparseSegmentMeanWithNumSegments", sparse_segments<Divisor::kCount>},
    {"SparseSegmentSqrtN", sparse_segments<Divisor::kRootOfCount>},
    {"SparseSegmentSqrtNWithNumSegments", sparse_segments<Divisor::kRootOfCount>},
    {"SparseSegmentSum", sparse_segments<Divisor::kNone>},
    {"SparseSegmentSumWithNumSegments", sparse_segments<Divisor::kNone>},
    {"SparseTensorDenseMatMul", sparse_times_dense},
    {"SparseToDense", sparse_to_dense},
    {"UnsortedSegmentMax", unsorted_segments<ScatterFn::kMax>},
    {"UnsortedSegmentMin", unsorted_segments<ScatterFn::kMin>},
    {"UnsortedSegmentProd", unsorted_segments<ScatterFn::kMul>},
    {"UnsortedSegmentSum", unsorted_segments<ScatterFn::kAdd>},
});

}  // namespace

Operators segment_operators() { return kOperators; }

}  // namespace stretto::tensorflow
