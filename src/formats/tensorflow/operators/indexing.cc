// Operators that read or write where a tensor of indices says, and those that make indices.
#include <array>

#include "formats/tensorflow/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

using op::ReduceFn;
using op::ScatterFn;

// Each partition is a few nodes of its own.
constexpr int64_t kMaxPartitions = 1 << 12;

Items gather(Builder& b, const Call& node) {
  const int64_t axis = node.kind() == "Gather" ? 0 : node.fixed_integer(2);
  return gather_batched(b, node.input(0), node.indices(1), axis, node.integer("batch_dims", 0));
}

/// Indices whose last axis, which decides a rank, has a fixed size.
Value* coordinates(Builder& b, Value* indices) {
  return split_axis(b, indices, -1, {b.assume_constant(indices->size(-1), "the number of axes that are indexed")});
}

Items gather_nd(Builder& b, const Call& node) {
  if (node.text("bad_indices_policy", "") == "IGNORE")
    throw unsupported("bad_indices_policy = IGNORE is not supported");
  return b.apply(op::GatherNd{}, {node.input(0), coordinates(b, node.indices(1))});
}

/// A vector of indices names rows.
Value* scatter_nd(Builder& b, ScatterFn fn, Value* x, Value* indices, Value* updates) {
  if (indices->rank() == 1 && updates->rank() == x->rank()) indices = b.unsqueeze(indices, {1});
  if (fn == ScatterFn::kAdd && x->dtype() == DType::kBool) fn = ScatterFn::kMax;
  return b.apply(op::ScatterNd{fn}, {x, coordinates(b, indices), updates});
}

Items scatter_into_zeros(Builder& b, const Call& node) {
  Value* zeros = b.full(node.input(1)->dtype(), node.sizes(2), 0);
  return scatter_nd(b, ScatterFn::kAdd, zeros, node.indices(0), node.input(1));
}

template <ScatterFn kFn, bool kNegates = false>
Items scatter(Builder& b, const Call& node) {
  Value* updates = kNegates ? b.unary(op::UnaryFn::kNeg, node.input(2)) : node.input(2);
  return scatter_nd(b, kFn, node.input(0), node.indices(1), updates);
}

Items encode_one_hot(Builder& b, const Call& node) {
  Value* is_on = one_hot(b, b.cast(node.indices(0), DType::kI64), node.size(1), node.integer("axis", -1));
  return b.select(is_on, node.scalar(2), node.scalar(3));
}

Items partition(Builder& b, const Call& node) {
  const int64_t count = node.integer("num_partitions");
  if (count < 1 || count > kMaxPartitions) throw invalid("cannot make {} partitions", count);
  Value* owners = node.indices(1);
  Value* rows = merge_axes(b, node.input(0), 0, owners->rank());
  owners = merge_axes(b, owners, 0, owners->rank());
  Items parts;
  for (int64_t i = 0; i < count; ++i) parts.emplace_back(compress(b, rows, b.equal(owners, static_cast<double>(i)), 0));
  return parts;
}

/// The first half of the inputs say where the rows of the second half go.
Items stitch(Builder& b, const Call& node) {
  Values places;
  Values rows;
  for (size_t i = 0, count = node.input_count() / 2; i < count; ++i) {
    const int64_t rank = node.indices(i)->rank();
    places.push_back(merge_axes(b, node.indices(i), 0, rank));
    rows.push_back(merge_axes(b, node.input(count + i), 0, rank));
  }
  Value* indices = b.concat(places, 0);
  Value* updates = b.concat(rows, 0);
  Shape shape = updates->shape();
  shape[0] = b.read_sizes(b.max(b.add(b.reduce(ReduceFn::kMax, indices, {0}), 1), 0), true).at(0);
  return scatter_rows(b, ScatterFn::kReplace, b.full(updates->dtype(), shape, 0), indices, updates);
}

/// Counts the sorted elements of each row that come before each value.
template <op::BinaryFn kComesBefore>
Items search_sorted(Builder& b, const Call& node) {
  Value* is_before = b.binary(kComesBefore, b.unsqueeze(node.input(0, 2), {1}), b.unsqueeze(node.input(1, 2), {2}));
  return b.reduce(ReduceFn::kSum, b.cast(is_before, node.dtype("out_type", DType::kI32)), {2}, false);
}

Items difference(Builder& b, const Call& node) {
  Value* x = node.input(0, 1);
  Value* is_listed = b.reduce(ReduceFn::kMax, b.equal(b.unsqueeze(x, {1}), node.input(1, 1)), {1}, false);
  Value* places = b.squeeze(non_zero(b, b.logical_not(is_listed)), {1});
  return {b.gather(x, places, 0), b.cast(places, node.dtype("out_idx", DType::kI32))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"DynamicPartition", partition},
    {"DynamicStitch", stitch},
    {"Gather", gather},
    {"GatherNd", gather_nd},
    {"GatherV2", gather},
    {"ListDiff", difference},
    {"LowerBound", search_sorted<op::BinaryFn::kLess>},
    {"OneHot", encode_one_hot},
    {"ParallelDynamicStitch", stitch},
    {"ScatterNd", scatter_into_zeros},
    {"TensorScatterAdd", scatter<ScatterFn::kAdd>},
    {"TensorScatterMax", scatter<ScatterFn::kMax>},
    {"TensorScatterMin", scatter<ScatterFn::kMin>},
    {"TensorScatterSub", scatter<ScatterFn::kAdd, true>},
    {"TensorScatterUpdate", scatter<ScatterFn::kReplace>},
    {"UpperBound", search_sorted<op::BinaryFn::kLessEqual>},
    {"Where", [](Builder& b, const Call& n) -> Items { return non_zero(b, n.input(0)); }},
});

}  // namespace

Value* gather_batched(Builder& b, Value* x, Value* indices, int64_t axis, int64_t batch_rank) {
  axis = normalize_axis(axis, x->rank());
  if (batch_rank < 0) batch_rank += indices->rank();
  if (batch_rank == 0) return b.gather(x, indices, axis);
  if (batch_rank < 0 || batch_rank > axis || batch_rank > indices->rank()) {
    throw invalid("batch_dims does not suit axis {} and indices of shape {}", axis, to_string(indices->shape()));
  }
  Value* y = b.apply(op::GatherNd{batch_rank}, {b.move_axis(x, axis, batch_rank), b.unsqueeze(indices, {-1})});
  // The axes between the batch and the gathered one go back in front of the indices' own.
  for (int64_t i = 0; i < axis - batch_rank; ++i) y = b.move_axis(y, indices->rank() + i, batch_rank + i);
  return y;
}

Value* scatter_rows(Builder& b, ScatterFn fn, Value* x, Value* indices, Value* updates) {
  if (updates->rank() == 0) updates = b.expand(updates, joined(indices->shape(), sizes_between(x, 1, x->rank())));
  return b.apply(op::ScatterNd{fn}, {x, b.unsqueeze(indices, {-1}), updates});
}

Operators indexing_operators() { return kOperators; }

}  // namespace stretto::tensorflow
