// Choosing and replacing elements by tensors of indices or by masks.
#include "ir/composites/indexing.h"

#include <array>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/rows.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

Value* flat(Builder& b, Value* x) { return merge_axes(b, x, 0, x->rank()); }

/// A list of indices may come as a column.
Value* index_list(Builder& b, Value* indices) {
  return indices->rank() == 2 && indices->size(1) == 1 ? b.squeeze(indices, {1}) : indices;
}

/// Indices whose rows each name a place. How long those are decides a rank, so that must be known.
Value* index_rows(Builder& b, const Call& c) {
  Value* indices = c.input("Index");
  const int64_t depth = b.assume_constant(indices->size(-1), "the length of an index");
  return split_axis(b, indices, -1, {depth});
}

// ---- Reading ----

Items gather(Builder& b, const Call& c) {
  return b.gather(c.input("X"), index_list(b, c.input("Index")), c.integer("Axis|axis|dim", 0));
}

Items gather_nd(Builder& b, const Call& c) { return b.apply(op::GatherNd{}, {c.input("X"), index_rows(b, c)}); }
Items index_sample(Builder& b, const Call& c) {
  return b.apply(op::GatherElements{1}, {c.input("X"), c.input("Index")});
}

Items take_along_axis(Builder& b, const Call& c) {
  Value* x = c.input("Input");
  return b.apply(op::GatherElements{normalize_axis(c.integer("Axis|axis"), x->rank())}, {x, c.input("Index")});
}

Items embedding(Builder& b, const Call& c) {
  Value* ids = c.input("Ids");
  if (c.kind() == "lookup_table") ids = b.squeeze(ids, {-1});
  Value* rows = b.gather(c.input("W"), ids, 0);
  const int64_t padding = c.integer("padding_idx", -1);
  if (padding == -1) return rows;
  return b.select(b.unsqueeze(b.equal(ids, b.size(padding, ids->dtype())), {-1}), b.scalar(rows, 0), rows);
}

Items positions_of_truths(Builder& b, const Call& c) { return non_zero(b, c.input("Condition")); }

Items masked_select(Builder& b, const Call& c) {
  const Shape shape = broadcast(c.input("X")->shape(), c.input("Mask")->shape());
  return compress(b, flat(b, b.expand(c.input("X"), shape)), flat(b, b.expand(c.input("Mask"), shape)), 0);
}

Items repeat_elements(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const int64_t axis = normalize_axis(c.integer("dim|axis", 0), x->rank());
  if (!c.has("RepeatsTensor")) {
    Shape repeats(x->rank() + 1, 1);
    repeats[axis + 1] = c.integer("Repeats|repeats");
    return merge_axes(b, tile(b, b.unsqueeze(x, {axis + 1}), repeats), axis, axis + 2);
  }
  Value* counts = b.expand(c.vector("RepeatsTensor"), {x->size(axis)});
  const Dim total = b.read_sizes(b.reduce(op::ReduceFn::kSum, counts, {0}), true).at(0);
  return b.gather(x, owners_of_rows(b, cumulative(b, op::ReduceFn::kSum, counts, 0, false, false), total), axis);
}

// ---- Writing ----

Items scatter(Builder& b, const Call& c) {
  Value* x = c.input("X");
  Value* rows = b.unsqueeze(flat(b, c.input("Ids")), {1});
  Value* updates = c.input("Updates");
  if (updates->rank() < x->rank()) updates = b.unsqueeze(updates, {0});
  updates = b.slice(updates, 0, 0, rows->size(0));
  if (c.flag("overwrite", true)) return b.apply(op::ScatterNd{}, {x, rows, updates});
  Value* cleared = b.apply(op::ScatterNd{}, {x, rows, b.full(x->dtype(), updates->shape(), 0)});
  return b.apply(op::ScatterNd{op::ScatterFn::kAdd}, {cleared, rows, updates});
}

Items scatter_add(Builder& b, const Call& c) {
  return b.apply(op::ScatterNd{op::ScatterFn::kAdd}, {c.input("X"), index_rows(b, c), c.input("Updates")});
}

Items index_add(Builder& b, const Call& c) {
  Value* x = c.input("X");
  Value* updates = c.input("AddValue");
  const int64_t axis = normalize_axis(c.integer("axis", 0), x->rank());
  Value* indices = b.expand(align_to_axis(b, c.input("Index"), axis, x->rank()), updates->shape());
  return b.apply(op::ScatterElements{axis, op::ScatterFn::kAdd}, {x, indices, updates});
}

Items put_along_axis(Builder& b, const Call& c) {
  using enum op::ScatterFn;
  const auto fn = c.choice<op::ScatterFn>(
      "Reduce|reduce",
      {{"assign", kReplace}, {"add", kAdd}, {"mul", kMul}, {"multiply", kMul}, {"amin", kMin}, {"amax", kMax}});
  if (fn != kReplace && !c.flag("Include_self|include_self", true)) throw unsupported("include_self must be true");
  Value* x = c.input("Input");
  Value* indices = c.input("Index");
  Value* updates = c.input("Value");
  for (int64_t axis = 0; axis < updates->rank(); ++axis) updates = b.slice(updates, axis, 0, indices->size(axis));
  return b.apply(op::ScatterElements{normalize_axis(c.integer("Axis|axis"), x->rank()), fn}, {x, indices, updates});
}

/// x[indices] = value, where each index is for the next axis, and a mask for as many as it has.
Items index_put(Builder& b, const Call& c) {
  Value* x = c.input("x");
  Values columns;
  for (Value* index : c.inputs("indices")) {
    if (index->dtype() != DType::kBool) {
      columns.push_back(b.cast(index, DType::kI64));
      continue;
    }
    Value* places = non_zero(b, index);
    for (int64_t axis = 0; axis < index->rank(); ++axis) columns.push_back(slice_at(b, places, 1, axis));
  }
  Shape shape;
  for (const Value* column : columns) shape = broadcast(shape, column->shape());
  for (Value*& column : columns) column = b.expand(column, shape);
  shape = joined(shape, sizes_between(x, std::ssize(columns), x->rank()));
  Value* value = c.input("value");
  while (value->rank() > std::ssize(shape)) value = b.squeeze(value, {0});
  const op::ScatterNd put{c.flag("accumulate") ? op::ScatterFn::kAdd : op::ScatterFn::kReplace};
  return b.apply(put, {x, stack(b, columns, -1), b.expand(value, shape)});
}

// ---- Masks ----

Items encode_one_hot(Builder& b, const Call& c) {
  Value* indices = b.cast(c.input("X"), DType::kI64);
  if (c.is_legacy() && c.kind() == "one_hot") indices = b.squeeze(indices, {-1});
  const Dim depth = b.read_sizes(c.scalar("depth_tensor|depth", DType::kI64), true).at(0);
  return b.cast(one_hot(b, indices, depth, -1), c.dtype("dtype", DType::kF32));
}

Items keep_triangle(Builder& b, const Call& c) {
  const bool upper = !c.flag("lower", c.kind().starts_with("tril") && !c.is_legacy());
  return triangle(b, c.input("X"), c.scalar("diagonal", DType::kI64, 0), upper);
}

Items length_mask(Builder& b, const Call& c) {
  Value* lengths = b.cast(c.input("X"), DType::kI64);
  Dim longest = b.read_sizes(c.scalar("MaxLenTensor|maxlen", DType::kI64, -1)).at(0);
  if (provably_less(longest, 0))
    longest = b.read_sizes(b.reduce(op::ReduceFn::kMax, flat(b, lengths), {0}), true).at(0);
  return b.cast(b.less(b.iota(longest), b.unsqueeze(lengths, {-1})), c.dtype("out_dtype", DType::kI64));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"gather index_select", "gather index_select", "X Index Axis -> Out", gather},
    {"gather_nd", "gather_nd", "X Index -> Out", gather_nd},
    {"index_add", "index_add", "X Index AddValue -> Out", index_add},
    {"index_put", "index_put", "x indices value -> out", index_put},
    {"index_sample", "index_sample", "X Index -> Out", index_sample},
    {"lookup_table lookup_table_v2", "embedding", "Ids W -> Out", embedding},
    {"masked_select", "masked_select", "X Mask -> Y", masked_select},
    {"one_hot one_hot_v2", "one_hot", "X depth_tensor -> Out", encode_one_hot},
    {"put_along_axis", "put_along_axis", "Input Index Value -> Result", put_along_axis},
    {"repeat_interleave", "repeat_interleave repeat_interleave_with_tensor_index", "X RepeatsTensor -> Out",
     repeat_elements},
    {"scatter", "scatter", "X Ids Updates -> Out", scatter},
    {"scatter_nd_add", "scatter_nd_add", "X Index Updates -> Out", scatter_add},
    {"sequence_mask", "sequence_mask", "X MaxLenTensor -> Y", length_mask},
    {"take_along_axis", "take_along_axis", "Input Index -> Result", take_along_axis},
    {"tril_triu", "tril triu", "X -> Out", keep_triangle},
    {"where_index", "nonzero", "Condition -> Out", positions_of_truths},
});

}  // namespace

Operators indexing_operators() { return kOperators; }

}  // namespace stretto::paddle
