#include "formats/torch/aten/views.h"

#include <algorithm>

#include "base/error.h"
#include "formats/torch/aten/layouts.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

/// int64 of that shape: where each element lies.
Value* addresses(Builder& b, const Shape& shape, const Layout& layout) {
  Value* sum = b.size(layout.offset);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    sum = b.add(sum, b.mul(positions(b, shape[axis], axis, std::ssize(shape)), b.size(layout.strides[axis])));
  }
  return sum;
}

Value* replace_slice(Builder& b, Value* whole, Value* part, int64_t axis, const Dim& start) {
  const Dim end = start + part->size(axis);
  Values parts;
  if (start != 0) parts.push_back(b.slice(whole, axis, 0, start));
  parts.push_back(part);
  if (end != whole->size(axis)) parts.push_back(b.slice(whole, axis, end, whole->size(axis) - end));
  return b.concat(std::move(parts), axis);
}

}  // namespace

TensorRef reshaped_view(Memory& memory, const TensorRef& x, const Shape& shape) {
  const Lens lens{[shape](Memory& in, Value* whole) { return in.builder().reshape(whole, shape); },
                  [](Memory& in, Value* whole, Value* part) { return in.builder().reshape(part, whole->shape()); }};
  const std::optional<Layout> layout = reshaped_layout(x, shape);
  return memory.view(x, lens, layout ? *layout : dense_layout(shape, iota(0, std::ssize(shape))));
}

TensorRef permuted_view(Memory& memory, const TensorRef& x, const Ints& order) {
  if (!std::ranges::is_permutation(order, iota(0, x.rank()))) {
    throw invalid("{} is not an order of the axes of {}", to_string(order), to_string(x.shape()));
  }
  const Lens lens{[order](Memory& in, Value* whole) { return in.builder().transpose(whole, order); },
                  [order](Memory& in, Value*, Value* part) { return in.builder().transpose(part, inverse(order)); }};
  return memory.view(x, lens, {permute(x.layout().strides, order), x.layout().offset});
}

TensorRef sliced_view(Memory& memory, const TensorRef& x, int64_t axis, const Dim& start, const Dim& size,
                      int64_t step) {
  Lens lens{[=](Memory& in, Value* whole) { return in.builder().slice(whole, axis, start, size, step); }};
  if (start == 0 && size == x.size(axis) && step == 1) lens.read = [](Memory&, Value* whole) { return whole; };
  if (step == 1) {
    lens.write = [=](Memory& in, Value* whole, Value* part) {
      return replace_slice(in.builder(), whole, part, axis, start);
    };
  }
  Layout layout = x.layout();
  layout.offset = layout.offset + start * layout.strides.at(axis);
  if (size != 1) layout.strides[axis] = layout.strides[axis] * step;
  return memory.view(x, std::move(lens), std::move(layout));
}

TensorRef selected_view(Memory& memory, const TensorRef& x, int64_t axis, const Dim& index) {
  const TensorRef slice = sliced_view(memory, x, axis, index, 1);
  const Lens lens{[axis](Memory& in, Value* whole) { return in.builder().squeeze(whole, {axis}); },
                  [axis](Memory& in, Value*, Value* part) { return in.builder().unsqueeze(part, {axis}); }};
  Layout layout = slice.layout();
  layout.strides.erase(layout.strides.begin() + axis);
  return memory.view(slice, lens, std::move(layout));
}

TensorRef selected_view(Memory& memory, const TensorRef& x, int64_t axis, const TensorRef& index) {
  const auto read = [=](Memory& in, Value* whole) { return in.builder().gather(whole, in.read(index), axis); };
  const auto write = [=](Memory& in, Value* whole, Value* part) {
    Builder& b = in.builder();
    const Values inputs{b.move_axis(whole, axis, 0), b.reshape(in.read(index), {1}), part};
    return b.move_axis(b.apply(op::ScatterNd{}, inputs), 0, axis);
  };
  Layout layout = x.layout();
  layout.strides.erase(layout.strides.begin() + axis);
  // Nothing binds this symbol, so whatever needs the offset fails, and does not guess.
  layout.offset = Dim::integer(".offset of a slice at a run-time index");
  return memory.view(x, {read, write}, std::move(layout));
}

TensorRef expanded_view(Memory& memory, const TensorRef& x, const Shape& shape) {
  Layout layout{Shape(shape.size(), 0), x.layout().offset};
  for (int64_t back = 1; back <= std::min(x.rank(), std::ssize(shape)); ++back) {
    const size_t axis = shape.size() - back;
    if (x.size(-back) != 1 || shape[axis] == 1) layout.strides[axis] = x.layout().strides[x.rank() - back];
  }
  return memory.view(x, {[shape](Memory& in, Value* whole) { return in.builder().expand(whole, shape); }},
                     std::move(layout));
}

TensorRef diagonal_view(Memory& memory, const TensorRef& x, int64_t offset, int64_t rows, int64_t columns) {
  Ints order = iota(0, x.rank());
  std::erase_if(order, [&](int64_t axis) { return axis == rows || axis == columns; });
  order.insert(order.end(), {rows, columns});
  const TensorRef matrices = permuted_view(memory, x, order);
  const Dim row = max(-Dim(offset), 0);
  const Dim column = max(offset, 0);
  const Dim& width = x.size(columns);
  const Dim length = max(min(x.size(rows) - row, width - column), 0);
  const auto read = [=](Memory& in, Value* whole) {
    Builder& b = in.builder();
    Value* flat = merge_axes(b, whole, whole->rank() - 2, whole->rank());
    return b.gather(flat, addresses(b, {length}, {{width + 1}, row * width + column}), -1);
  };
  Layout layout = matrices.layout();
  layout.offset = layout.offset + row * x.layout().strides[rows] + column * x.layout().strides[columns];
  layout.strides.pop_back();
  layout.strides.back() = x.layout().strides[rows] + x.layout().strides[columns];
  return memory.view(matrices, {read}, std::move(layout));
}

TensorRef unfolded_view(Memory& memory, const TensorRef& x, int64_t axis, const Dim& size, const Dim& step) {
  if (provably_less(step, 1) || provably_less(x.size(axis), size)) {
    throw invalid("windows of {} at a step of {} do not suit axis {} of {}", to_string(size), to_string(step), axis,
                  to_string(x.shape()));
  }
  const Dim count = floor_div(x.size(axis) - size, step) + 1;
  const auto read = [=](Memory& in, Value* whole) {
    Builder& b = in.builder();
    return b.move_axis(b.gather(whole, addresses(b, {count, size}, {{step, 1}, 0}), axis), axis + 1, -1);
  };
  Layout layout = x.layout();
  layout.strides.push_back(x.layout().strides[axis]);
  layout.strides[axis] = layout.strides[axis] * step;
  return memory.view(x, {read}, std::move(layout));
}

TensorRef strided_view(Memory& memory, const TensorRef& x, const Shape& shape, const Layout& layout) {
  if (shape.size() != layout.strides.size()) throw invalid("the sizes and the strides differ in length");
  const Storage& storage = *x.storage();
  const TensorRef laid_out = permuted_view(memory, memory.whole(x.storage()), storage.order);
  const Dim count = product(storage.type.shape);
  const Shape dense = dense_layout(shape, iota(0, std::ssize(shape))).strides;
  bool is_reshape = layout.offset == 0 && product(shape) == count;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    is_reshape &= shape[axis] == 1 || layout.strides[axis] == dense[axis];
  const auto read = [=](Memory& in, Value* whole) {
    Builder& b = in.builder();
    return is_reshape ? b.reshape(whole, shape) : b.gather(b.reshape(whole, {count}), addresses(b, shape, layout), 0);
  };
  return memory.view(laid_out, {read}, layout);
}

TensorRef retyped_view(Memory& memory, const TensorRef& x, DType dtype) {
  if (size_of(dtype) != size_of(x.dtype())) {
    throw unsupported("{} cannot be viewed as {}, which differs in size", name(x.dtype()), name(dtype));
  }
  const Lens lens{
      [dtype](Memory& in, Value* whole) { return in.builder().apply(op::Bitcast{dtype}, {whole}); },
      [](Memory& in, Value* whole, Value* part) { return in.builder().apply(op::Bitcast{whole->dtype()}, {part}); }};
  return memory.view(x, lens, x.layout());
}

}  // namespace stretto::torch
