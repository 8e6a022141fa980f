#include "ir/composites/packed_list.h"

#include "base/error.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto {
namespace {

using op::ReduceFn;

Value* flat(Builder& b, Value* x) { return merge_axes(b, x, 0, x->rank()); }

/// [length + 1]: where each of the parts of these lengths starts, and then their total.
Value* boundaries(Builder& b, Value* lengths) {
  return cumulative(b, ReduceFn::kSum, pad_axis(b, lengths, 0, 1, 0), 0, false, false);
}

Value* element_offsets(Builder& b, const PackedList& list) {
  return boundaries(b, b.reduce(ReduceFn::kProd, list.shapes, {1}, false));
}

PackedList join(Builder& b, const std::vector<PackedList>& lists) {
  Values elements;
  Values shapes;
  for (const PackedList& list : lists) {
    if (list.rank() != lists[0].rank()) {
      throw unsupported("a list that is indexed or grown at run time cannot mix the ranks {} and {}", lists[0].rank(),
                        list.rank());
    }
    elements.push_back(list.elements);
    shapes.push_back(list.shapes);
  }
  return {b.concat(elements, 0), b.concat(shapes, 0)};
}

/// The tensors before the position, and those from `skipped` after it.
std::pair<PackedList, PackedList> cut(Builder& b, const PackedList& list, Value* position, int64_t skipped) {
  Value* ends = b.add(wrap_indices(b, position, list.length()), b.sizes({0, skipped}));
  const Shape at = b.read_sizes(b.concat({ends, b.gather(element_offsets(b, list), ends, 0)}, 0), true);
  const auto rest = [&](Value* x, const Dim& start) { return b.slice(x, 0, start, x->size(0) - start); };
  return {{b.slice(list.elements, 0, 0, at[2]), b.slice(list.shapes, 0, 0, at[0])},
          {rest(list.elements, at[3]), rest(list.shapes, at[1])}};
}

/// For a tensor [outer, total, inner] that is joined from parts along its middle axis: where each of its outer * total
/// rows lies when the parts follow each other.
Value* rows_in_list(Builder& b, Value* lengths, const Dim& outer, const Dim& total) {
  Value* bounds = boundaries(b, lengths);
  Value* ends = b.slice(bounds, 0, 1, lengths->size(0));
  Value* marks = b.apply(op::ScatterElements{0, op::ScatterFn::kAdd},
                         {b.full(DType::kI64, {total + 1}, 0), ends, b.full(DType::kI64, ends->shape(), 1)});
  Value* part = b.slice(b.apply(op::Cumulative{}, {marks}), 0, 0, total);
  Value* within = b.add(b.mul(b.gather(bounds, part, 0), b.size(outer - 1)), b.iota(total));
  return flat(b, b.add(b.mul(positions(b, outer, 0, 2), b.gather(lengths, part, 0)), within));
}

/// The same elements as rows that hold all the axes after `axis`.
Value* as_rows(Builder& b, Value* x, const Shape& shape, int64_t axis) {
  const std::span<const Dim> sizes(shape);
  return b.reshape(x, {product(sizes.first(axis + 1)), product(sizes.subspan(axis + 1))});
}

}  // namespace

PackedList empty_list(Builder& b, DType dtype, int64_t rank) {
  return {b.constant(Tensor(dtype, {0})), b.constant(Tensor(DType::kI64, {0, rank}))};
}

PackedList pack_list(Builder& b, const Values& tensors) {
  std::vector<PackedList> lists;
  for (Value* x : tensors) lists.push_back({flat(b, x), b.unsqueeze(b.sizes(x->shape()), {0})});
  return join(b, lists);
}

Value* list_at(Builder& b, const PackedList& list, Value* position) {
  Value* starts = b.slice(element_offsets(b, list), 0, 0, list.length());
  Value* table = b.concat({list.shapes, b.unsqueeze(starts, {1})}, 1);
  Shape shape = b.read_sizes(b.gather(table, position, 0), true);
  const Dim start = shape.back();
  shape.pop_back();
  return b.reshape(b.slice(list.elements, 0, start, product(shape)), shape);
}

PackedList list_insert(Builder& b, const PackedList& list, Value* tensor, Value* position) {
  if (position == nullptr) return join(b, {list, pack_list(b, {tensor})});
  const auto [front, back] = cut(b, list, position, 0);
  return join(b, {front, pack_list(b, {tensor}), back});
}

PackedList list_erase(Builder& b, const PackedList& list, Value* position) {
  const auto [front, back] = cut(b, list, position, 1);
  return join(b, {front, back});
}

Value* list_concat(Builder& b, const PackedList& list, int64_t axis) {
  axis = normalize_axis(axis, list.rank());
  Value* is_joined = b.equal(b.iota(list.rank()), b.size(axis));
  Value* totals = b.reduce(ReduceFn::kSum, list.shapes, {0}, false);
  const Shape shape = b.read_sizes(b.select(is_joined, totals, b.gather(list.shapes, b.size(0), 0)), true);
  if (axis == 0) return b.reshape(list.elements, shape);
  Value* rows = rows_in_list(b, slice_at(b, list.shapes, 1, axis), product(std::span(shape).first(axis)), shape[axis]);
  return b.reshape(b.gather(as_rows(b, list.elements, shape, axis), rows, 0), shape);
}

Value* list_stack(Builder& b, const PackedList& list, int64_t axis) {
  const Shape each = b.read_sizes(b.gather(list.shapes, b.size(0), 0), true);
  return b.move_axis(b.reshape(list.elements, joined({list.length()}, each)), 0, axis);
}

PackedList split_to_list(Builder& b, Value* x, int64_t axis, Value* lengths) {
  axis = normalize_axis(axis, x->rank());
  Value* shapes = b.select(b.equal(b.iota(x->rank()), b.size(axis)), b.unsqueeze(lengths, {1}), b.sizes(x->shape()));
  if (axis == 0) return {flat(b, x), shapes};
  Value* targets = b.unsqueeze(rows_in_list(b, lengths, product(sizes_between(x, 0, axis)), x->size(axis)), {1});
  Value* rows = as_rows(b, x, x->shape(), axis);
  return {flat(b, b.apply(op::ScatterNd{}, {rows, targets, rows})), shapes};
}

PackedList unstack_to_list(Builder& b, Value* x, int64_t axis) {
  x = b.move_axis(x, axis, 0);
  return {flat(b, x), b.expand(b.sizes(sizes_between(x, 1, x->rank())), {x->size(0), x->rank() - 1})};
}

}  // namespace stretto
