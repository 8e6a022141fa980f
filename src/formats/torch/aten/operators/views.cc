// Operators whose results share the storage of their input.
#include "formats/torch/aten/views.h"

#include <algorithm>
#include <array>

#include "formats/torch/aten/layouts.h"
#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

// ---- Shapes ----

/// The shape with its -1 worked out.
Shape complete(Builder& b, const Call& c, const Shape& shape) {
  return reshape_inferring(b, c.value(0), shape)->shape();
}

/// A view where strides can express it, and otherwise a copy.
TensorRef reshaped(Builder& b, const Call& c, const Shape& shape) {
  const TensorRef x = c.tensor(0);
  return reshaped_layout(x, shape) ? reshaped_view(c.memory(), x, shape)
                                   : c.memory().create(b.reshape(c.value(0), shape));
}

Result alias(Builder& /*b*/, const Call& c) {
  return permuted_view(c.memory(), c.tensor(0), iota(0, c.tensor(0).rank()));
}
Result view(Builder& b, const Call& c) { return reshaped_view(c.memory(), c.tensor(0), complete(b, c, c.sizes(1))); }
Result view_as(Builder& /*b*/, const Call& c) { return reshaped_view(c.memory(), c.tensor(0), c.tensor(1).shape()); }
Result view_as_type(Builder& /*b*/, const Call& c) { return retyped_view(c.memory(), c.tensor(0), c.dtype_or({})); }
Result reshape(Builder& b, const Call& c) { return reshaped(b, c, complete(b, c, c.sizes(1))); }
Result reshape_as(Builder& b, const Call& c) { return reshaped(b, c, c.tensor(1).shape()); }
Result reshape_from_tensor(Builder& b, const Call& c) { return reshape_inferring(b, c.value(0), c.value(1)); }
Result ravel(Builder& b, const Call& c) { return reshaped(b, c, {product(c.tensor(0).shape())}); }

Result flatten(Builder& b, const Call& c) {
  Value* x = at_least_vector(b, c.value(0));
  return reshaped(b, c, merge_axes(b, x, c.axis("start_dim", x->rank()), c.axis("end_dim", x->rank()) + 1)->shape());
}

Result unflatten(Builder& b, const Call& c) {
  Value* x = c.value(0);
  const int64_t axis = normalize_axis(c.integer("dim"), x->rank());
  const Shape parts = reshape_inferring(b, b.full(x->dtype(), {x->size(axis)}, 0), c.sizes("sizes"))->shape();
  return reshaped_view(c.memory(), c.tensor(0), split_axis(b, x, axis, parts)->shape());
}

Result squeeze(Builder& b, const Call& c) {
  const TensorRef x = c.tensor(0);
  const Ints asked = c.has("dim") && c.sizes("dim").empty() ? Ints() : reduced_axes(c, x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool goes = contains(asked, axis) && b.assume_constant(is_equal(x.size(axis), 1), "whether a size is 1") != 0;
    if (!goes) shape.push_back(x.size(axis));
  }
  return reshaped_view(c.memory(), x, shape);
}

Result unsqueeze(Builder& b, const Call& c) {
  return reshaped_view(c.memory(), c.tensor(0), b.unsqueeze(c.value(0), {c.integer("dim")})->shape());
}

template <size_t Rank>
Result at_least(Builder& /*b*/, const Call& c) {
  Shape shape = c.tensor(0).shape();
  while (shape.size() < Rank) shape.insert(shape.size() == 2 ? shape.end() : shape.begin(), 1);
  return reshaped_view(c.memory(), c.tensor(0), shape);
}

Result expand(Builder& /*b*/, const Call& c) {
  const TensorRef x = c.tensor(0);
  Shape shape = c.sizes("size");
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == -1) shape[axis] = x.size(axis - std::ssize(shape));
  }
  return expanded_view(c.memory(), x, shape);
}

Result expand_as(Builder& /*b*/, const Call& c) { return expanded_view(c.memory(), c.tensor(0), c.tensor(1).shape()); }

Result broadcast_tensors(Builder& /*b*/, const Call& c) {
  Shape shape;
  for (const Value* x : c.values(0)) shape = broadcast(shape, x->shape());
  Items views;
  for (const Item& x : *c.item(0).elements()) views.emplace_back(expanded_view(c.memory(), *x.as<TensorRef>(), shape));
  return make_list(std::move(views));
}

Result as_strided(Builder& /*b*/, const Call& c) {
  const Dim offset = c.has("storage_offset") ? c.size("storage_offset") : c.tensor(0).layout().offset;
  return strided_view(c.memory(), c.tensor(0), c.sizes("size"), {c.sizes("stride"), offset});
}

// ---- Orders of axes ----

Ints axes_of(const Call& c, Key key) {
  Ints axes = c.integers(key);
  for (int64_t& axis : axes) axis = normalize_axis(axis, c.tensor(0).rank());
  return axes;
}

TensorRef swapped(const Call& c, int64_t first, int64_t second) {
  const int64_t rank = c.tensor(0).rank();
  Ints order = iota(0, rank);
  if (rank > 0) std::swap(order[normalize_axis(first, rank)], order[normalize_axis(second, rank)]);
  return permuted_view(c.memory(), c.tensor(0), order);
}

Result permute_axes(Builder& /*b*/, const Call& c) { return permuted_view(c.memory(), c.tensor(0), axes_of(c, 1)); }
Result transpose(Builder& /*b*/, const Call& c) { return swapped(c, c.integer(1), c.integer(2)); }
Result transpose_matrices(Builder& /*b*/, const Call& c) { return swapped(c, -2, -1); }

Result reverse_axes(Builder& /*b*/, const Call& c) {
  Ints order = iota(0, c.tensor(0).rank());
  std::ranges::reverse(order);
  return permuted_view(c.memory(), c.tensor(0), order);
}

Result move_axes(Builder& /*b*/, const Call& c) {
  const Ints sources = axes_of(c, "source");
  const Ints destinations = axes_of(c, "destination");
  if (sources.size() != destinations.size()) throw invalid("source and destination differ in length");
  Ints order(c.tensor(0).rank(), -1);
  for (size_t i = 0; i < sources.size(); ++i) order[destinations[i]] = sources[i];
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) {
    const auto open = std::ranges::find(order, -1);
    if (open != order.end() && !contains(sources, axis)) *open = axis;
  }
  return permuted_view(c.memory(), c.tensor(0), order);
}

// ---- Parts ----

int64_t cut_axis(const Call& c) { return normalize_axis(c.integer("dim"), c.tensor(0).rank()); }

Dim from_front(const Builder& b, const Dim& index, const Dim& size) {
  return is_natural(b, index) ? index : index + is_less(index, 0) * size;
}

/// x[start:end:step], by Python's rules.
TensorRef python_slice(Builder& b, const Call& c, int64_t axis, const Dim& start, const Dim& end, int64_t step = 1) {
  if (step < 1) throw invalid("the step {} is not positive", step);
  const TensorRef x = c.tensor(0);
  const Dim first = min(max(from_front(b, max(start, -kMaxSize), x.size(axis)), 0), x.size(axis));
  const Dim size = slice_range(b, c.value(0), axis, start, end, step)->size(axis);
  return sliced_view(c.memory(), x, axis, is_natural(b, start) ? min(start, x.size(axis)) : first, size, step);
}

Result slice(Builder& b, const Call& c) {
  return python_slice(b, c, cut_axis(c), c.has("start") ? c.size("start") : 0, c.has("end") ? c.size("end") : kMaxSize,
                      c.integer("step"));
}

Result narrow(Builder& b, const Call& c) {
  const int64_t axis = cut_axis(c);
  const TensorRef x = c.tensor(0);
  return sliced_view(c.memory(), x, axis, from_front(b, c.size("start"), x.size(axis)), c.size("length"));
}

Result select(Builder& b, const Call& c) {
  const int64_t axis = cut_axis(c);
  const TensorRef x = c.tensor(0);
  // An index that a loop counts stays a value. As a size, each of its values would need a plan.
  if (const auto* index = c.item("index").as<Deferred>()) return selected_view(c.memory(), x, axis, index->value);
  return selected_view(c.memory(), x, axis, from_front(b, c.size("index"), x.size(axis)));
}

Result diagonal(Builder& /*b*/, const Call& c) {
  const int64_t rank = c.tensor(0).rank();
  return diagonal_view(c.memory(), c.tensor(0), c.integer("offset"), normalize_axis(c.integer("dim1"), rank),
                       normalize_axis(c.integer("dim2"), rank));
}

Result unfold(Builder& /*b*/, const Call& c) {
  const TensorRef x = c.tensor(0);
  return unfolded_view(c.memory(), x, normalize_axis(c.integer("dimension"), x.rank()), c.size("size"), c.size("step"));
}

// ---- Lists of parts ----

int64_t part_count(Builder& b, const Dim& count) {
  const int64_t fixed = b.assume_constant(count, "the number of parts");
  if (fixed < 0 || fixed > kMaxParts) throw over_limit("a tensor cannot be split into {} parts", fixed);
  return fixed;
}

Item parts_of_sizes(const Call& c, const Shape& sizes) {
  const int64_t axis = cut_axis(c);
  Items parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.emplace_back(sliced_view(c.memory(), c.tensor(0), axis, start, size));
    start = start + size;
  }
  if (provably_different(start, c.tensor(0).size(axis))) {
    throw invalid("cannot split axis {} of {} into {}", axis, to_string(c.tensor(0).shape()), to_string(sizes));
  }
  return make_list(std::move(parts));
}

/// The last takes what is left.
Item parts_of_size(const Call& c, int64_t count, const Dim& size) {
  Shape sizes(std::max<int64_t>(count, 1), size);
  sizes.back() = c.tensor(0).size(cut_axis(c)) - size * (std::ssize(sizes) - 1);
  return parts_of_sizes(c, sizes);
}

Result split_with_sizes(Builder& /*b*/, const Call& c) { return parts_of_sizes(c, c.sizes(1)); }

/// How many parts of that size cover the total.
int64_t covering_count(Builder& b, const Dim& total, const Dim& size) {
  if (total == 0) return 1;
  const Dim whole = floor_div(total, size);
  return part_count(b, whole.is_constant() && whole * size == total ? whole : ceil_div(total, size));
}

Result split_by_size(Builder& b, const Call& c) {
  const Dim size = c.size(1);
  return parts_of_size(c, covering_count(b, c.tensor(0).size(cut_axis(c)), size), size);
}

/// There may be fewer than were asked for.
Result chunk(Builder& b, const Call& c) {
  const int64_t asked = part_count(b, c.size("chunks"));
  const Dim total = c.tensor(0).size(cut_axis(c));
  const Dim size = ceil_div(total, asked);
  if (total == 0 || size * asked == total) return parts_of_size(c, asked, size);
  return parts_of_size(c, part_count(b, select(is_equal(total, 0), asked, ceil_div(total, max(size, 1)))), size);
}

Result split_into_sections(Builder& b, const Call& c) {
  const int64_t count = part_count(b, c.size(1));
  const Dim total = c.tensor(0).size(cut_axis(c));
  Shape sizes;
  for (int64_t i = 0; i < count; ++i) sizes.push_back(floor_div(total + (count - 1 - i), count));
  return parts_of_sizes(c, sizes);
}

Result split_at_indices(Builder& b, const Call& c) {
  const auto* tensor = c.item(1).as<TensorRef>();
  if (tensor != nullptr && tensor->rank() == 0) return split_into_sections(b, c);
  Items parts;
  Dim start = 0;
  for (const Dim& end : joined(tensor != nullptr ? b.read_sizes(c.value(1)) : c.sizes(1), {kMaxSize})) {
    parts.emplace_back(python_slice(b, c, cut_axis(c), std::exchange(start, end), end));
  }
  return make_list(std::move(parts));
}

Result unbind(Builder& b, const Call& c) {
  const int64_t axis = cut_axis(c);
  const int64_t count = part_count(b, c.tensor(0).size(axis));
  Items parts;
  for (int64_t i = 0; i < count; ++i) parts.emplace_back(selected_view(c.memory(), c.tensor(0), axis, i));
  return make_list(std::move(parts));
}

/// A copy of the first argument, whose view by the other arguments is overwritten with the second.
Result scatter_through_view(Builder& b, const Call& c) {
  constexpr std::string_view kSuffix = "_scatter";
  const TensorRef copy = c.memory().create(c.value(0), memory_order(c.tensor(0)));
  Items arguments{copy};
  for (int i = 2; i < c.count(); ++i) arguments.push_back(c.item(i));
  const Item target = c.apply(c.name().substr(0, c.name().size() - kSuffix.size()), std::move(arguments));
  const TensorRef& part = *target.as<TensorRef>();
  c.memory().write(part, b.expand(c.value("src"), part.shape()));
  return copy;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"alias|detach|prim::data|conj|real(Tensor self)", alias},
    {"view|_unsafe_view(Tensor self, int[] size)", view},
    {"view(Tensor self, int dtype)", view_as_type},
    {"view_as(Tensor self, Tensor other)", view_as},
    {"reshape(Tensor self, int[] shape)", reshape},
    {"_reshape_alias(Tensor self, int[] size, int[] stride)", reshape},
    {"reshape_as(Tensor self, Tensor other)", reshape_as},
    {"_reshape_from_tensor(Tensor self, Tensor shape)", reshape_from_tensor},
    {"ravel(Tensor self)", ravel},
    {"flatten(Tensor self, int start_dim=0, int end_dim=-1)", flatten},
    {"unflatten(Tensor self, int dim, int[] sizes, Any names=None)", unflatten},
    {"squeeze(Tensor self, int[1]? dim=None)", squeeze},
    {"unsqueeze(Tensor self, int dim)", unsqueeze},
    {"atleast_1d(Tensor self)", at_least<1>},
    {"atleast_2d(Tensor self)", at_least<2>},
    {"atleast_3d(Tensor self)", at_least<3>},
    {"expand|broadcast_to(Tensor self, int[] size, bool implicit=False)", expand},
    {"expand_as(Tensor self, Tensor other)", expand_as},
    {"broadcast_tensors(Tensor[] tensors)", broadcast_tensors},
    {"as_strided(Tensor self, int[] size, int[] stride, int? storage_offset=None)", as_strided},
    {"permute(Tensor self, int[] dims)", permute_axes},
    {"transpose|swapdims(Tensor self, int dim0, int dim1)", transpose},
    {"swapaxes(Tensor self, int axis0, int axis1)", transpose},
    {"mT|mH|adjoint(Tensor self)", transpose_matrices},
    {"t|numpy_T|matrix_H(Tensor self)", reverse_axes},
    {"movedim|moveaxis(Tensor self, int[1] source, int[1] destination)", move_axes},
    {"slice(Tensor self, int dim=0, int? start=None, int? end=None, int step=1)", slice},
    {"narrow(Tensor self, int dim, Operand start, int length)", narrow},
    {"select(Tensor self, int dim, int index)", select},
    {"diagonal(Tensor self, int offset=0, int dim1=0, int dim2=1)", diagonal},
    {"unfold(Tensor self, int dimension, int size, int step)", unfold},
    {"split|unsafe_split(Tensor self, int split_size, int dim=0)", split_by_size},
    {"split(Tensor self, int[] split_size, int dim=0)", split_with_sizes},
    {"split_with_sizes|unsafe_split_with_sizes(Tensor self, int[] split_sizes, int dim=0)", split_with_sizes},
    {"chunk|unsafe_chunk(Tensor self, int chunks, int dim=0)", chunk},
    {"tensor_split(Tensor self, int sections, int dim=0)", split_into_sections},
    {"tensor_split(Tensor self, int[] indices, int dim=0)", split_at_indices},
    {"tensor_split(Tensor self, Tensor tensor_indices_or_sections, int dim=0)", split_at_indices},
    {"unbind(Tensor self, int dim=0)", unbind},
    {"slice_scatter(Tensor self, Tensor src, int dim=0, int? start=None, int? end=None, int step=1)",
     scatter_through_view},
    {"select_scatter(Tensor self, Tensor src, int dim, int index)", scatter_through_view},
    {"diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1)", scatter_through_view},
    {"as_strided_scatter(Tensor self, Tensor src, int[] size, int[] stride, int? storage_offset=None)",
     scatter_through_view},
});

}  // namespace

Operators view_operators() { return kOperators; }

}  // namespace stretto::torch
