#include "ir/composites/shapes.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "ir/size_folding.h"

namespace stretto {
namespace {

/// A bound of a slice as a position from `low` to `size + low`. The cases keep the formula as plain as the bound is.
Dim clamp_bound(const Builder& b, const Dim& bound, const Dim& size, int64_t low) {
  // Converters from TensorFlow write the ends of int32 for "no bound".
  constexpr int64_t kNoBound = std::numeric_limits<int32_t>::max();
  if (bound == kNoBound || provably_at_most(kMaxSize, bound)) return size + low;
  if (bound == -kNoBound || bound == -kNoBound - 1 || provably_less(bound, -kMaxSize)) return low;
  if (bound == 0 && low == 0) return 0;
  if (is_natural(b, bound)) return min(bound, size + low);
  if (provably_less(bound, 0)) return max(bound + size, low);
  // Bounding it first keeps the arithmetic from overflowing.
  const Dim near = max(min(bound, size + low), -size - 1);
  return max(near + is_less(max(min(bound, 0), -1), 0) * size, low);
}

/// What a shape's 0 and -1 stand for, worked out at run time.
Value* resolve_sizes(Builder& b, const Value* x, Value* shape, bool zero_copies) {
  if (zero_copies) {
    Shape own = x->shape();
    own.resize(shape->size(0).value(), 0);
    shape = b.select(b.equal(shape, 0), b.sizes(own), shape);
  }
  Value* is_open = b.equal(shape, -1);
  Value* others = b.reduce(op::ReduceFn::kProd, b.select(is_open, b.size(1), shape), {0});
  return b.select(is_open, b.div(b.size(product(x->shape())), b.max(others, 1)), shape);
}

void expect_block(const Value* x, int64_t block) {
  if (x->rank() != 4) throw invalid("the input must have rank 4, not {}", x->rank());
  if (block < 1) throw invalid("the block size {} is not positive", block);
}

}  // namespace

bool is_natural(const Builder& b, const Dim& size) {
  if (provably_at_most(0, size)) return true;
  if (size.is_constant()) return false;
  const auto has_it = [&](const Value* value) { return std::ranges::count(value->shape(), size) > 0; };
  const auto makes_it = [&](const Node& node) { return std::ranges::any_of(node.outputs(), has_it); };
  const std::list<Node>& nodes = b.graph().nodes();
  return std::any_of(nodes.rbegin(), nodes.rend(), makes_it) || std::ranges::any_of(b.graph().inputs(), has_it);
}

Shape sizes_between(const Value* x, int64_t first, int64_t last) {
  if (first < 0 || first > last || last > x->rank()) {
    throw invalid("a tensor of shape {} has too few axes", to_string(x->shape()));
  }
  return {x->shape().begin() + first, x->shape().begin() + last};
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value* reshape_inferring(Builder& b, Value* x, Shape shape, bool zero_copies) {
  const std::string asked = to_string(shape);
  for (int64_t axis = 0; zero_copies && axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0) shape[axis] = x->size(axis);
  }
  if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    *open = 1;
    const Dim others = product(shape);
    const Dim total = product(x->shape());
    const bool has_negative = std::ranges::any_of(shape, [](const Dim& size) { return provably_less(size, 0); });
    if (others == 0 && total == 0) {
      // Nothing divided by nothing. What the model means is the same sum without the empty axes.
      const auto filled = [](Shape sizes) {
        std::erase(sizes, Dim(0));
        return product(sizes);
      };
      *open = floor_div(filled(x->shape()), filled(shape));
    } else if (others == 0 || has_negative ||
               (total.is_constant() && others.is_constant() && total.value() % others.value() != 0)) {
      throw invalid("cannot reshape {} to {}", to_string(x->shape()), asked);
    } else {
      *open = floor_div(total, others);
    }
  }
  return b.reshape(x, std::move(shape));
}

Value* reshape_inferring(Builder& b, Value* x, Value* shape, bool zero_copies) {
  shape = b.reshape(shape, {b.assume_constant(product(shape->shape()), "the rank of the new shape")});
  const std::optional<Shape> formulas = known_sizes(shape);
  const auto is_never_open = [&](const Dim& size) { return size.is_constant() || is_natural(b, size); };
  if (shape->dependence() == Dependence::kNothing || shape->size(0) == 0 ||
      (formulas && std::ranges::all_of(*formulas, is_never_open))) {
    return reshape_inferring(b, x, b.read_sizes(shape), zero_copies);
  }
  Shape sizes = b.read_sizes(resolve_sizes(b, x, b.cast(shape, DType::kI64), zero_copies), true);
  const PartialSizes known = partly_known_sizes(shape);
  for (size_t axis = 0; axis < known.size(); ++axis) {
    if (!known[axis] || !is_natural(b, *known[axis])) continue;
    sizes[axis] = zero_copies && *known[axis] == 0 ? x->size(static_cast<int64_t>(axis)) : *known[axis];
  }
  return b.reshape(x, std::move(sizes));
}

Value* merge_axes(Builder& b, Value* x, int64_t first, int64_t last) {
  Shape shape = sizes_between(x, 0, first);
  shape.push_back(product(sizes_between(x, first, last)));
  return b.reshape(x, joined(std::move(shape), sizes_between(x, last, x->rank())));
}

Value* split_axis(Builder& b, Value* x, int64_t axis, const Shape& sizes) {
  axis = normalize_axis(axis, x->rank());
  return b.reshape(x, joined(joined(sizes_between(x, 0, axis), sizes), sizes_between(x, axis + 1, x->rank())));
}

Value* align_to_axis(Builder& b, Value* vector, int64_t axis, int64_t rank) {
  Shape shape(rank - normalize_axis(axis, rank), 1);
  shape[0] = product(vector->shape());
  return b.reshape(vector, std::move(shape));
}

Value* slice_range(Builder& b, Value* x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) throw invalid("the step along axis {} is 0", axis);
  step = std::clamp(step, -kMaxSize, kMaxSize);
  const int64_t low = step > 0 ? 0 : -1;
  const Dim first = clamp_bound(b, start, x->size(axis), low);
  const Dim last = clamp_bound(b, end, x->size(axis), low);
  Dim span = step > 0 ? last - first : first - last;
  // The same for x[-k:], in a form that is known to broadcast to the whole size.
  if (step > 0 && last == x->size(axis) && first != 0 && provably_less(start, 0)) span = min(last, -start);
  return b.slice(x, axis, first, ceil_div(is_natural(b, span) ? span : max(span, 0), std::abs(step)), step);
}

Value* slice_at(Builder& b, Value* x, int64_t axis, const Dim& index) {
  return b.squeeze(b.slice(x, axis, index, 1), {axis});
}

Value* flip(Builder& b, Value* x, int64_t axis) { return b.slice(x, axis, x->size(axis) - 1, x->size(axis), -1); }

Values split(Builder& b, Value* x, int64_t axis, const Shape& sizes) {
  Dim total = 0;
  for (const Dim& size : sizes) total = total + size;
  if (provably_different(total, x->size(axis))) {
    throw invalid("cannot split axis {} of {} into {}", axis, to_string(x->shape()), to_string(sizes));
  }
  Values parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(b.slice(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

Values split_evenly(Builder& b, Value* x, int64_t axis, int64_t count) {
  if (count < 1) throw invalid("cannot split into {} parts", count);
  Shape sizes(count, ceil_div(x->size(axis), count));
  sizes.back() = x->size(axis) - sizes.back() * (count - 1);
  return split(b, x, axis, sizes);
}

Value* stack(Builder& b, Values parts, int64_t axis) {
  for (Value*& part : parts) part = b.unsqueeze(part, {axis});
  return b.concat(std::move(parts), axis);
}

Value* tile(Builder& b, Value* x, const Shape& repeats) {
  if (std::ssize(repeats) != x->rank()) {
    throw invalid("the repeats {} do not suit the shape {}", to_string(repeats), to_string(x->shape()));
  }
  for (int64_t axis = x->rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x->shape();
    shape.insert(shape.begin() + axis, repeats[axis]);
    x = merge_axes(b, b.expand(b.unsqueeze(x, {axis}), std::move(shape)), axis, axis + 2);
  }
  return x;
}

Value* pad_axis(Builder& b, Value* x, int64_t axis, const Dim& before, const Dim& after, Value* value) {
  axis = normalize_axis(axis, x->rank());
  if (before == 0 && after == 0) return x;
  op::Pad pad{Shape(x->rank(), 0), Shape(x->rank(), 0)};
  pad.before[axis] = before;
  pad.after[axis] = after;
  return b.apply(std::move(pad), {x, value});
}

Value* depth_to_space(Builder& b, Value* x, int64_t block, BlockOrder order) {
  expect_block(x, block);
  const Dim channels = floor_div(x->size(3), checked_mul(block, block));
  Value* blocks = order == BlockOrder::kPixelsFirst
                      ? b.transpose(split_axis(b, x, 3, {block, block, channels}), {0, 1, 3, 2, 4, 5})
                      : b.transpose(split_axis(b, x, 3, {channels, block, block}), {0, 1, 4, 2, 5, 3});
  return b.reshape(blocks, {x->size(0), x->size(1) * block, x->size(2) * block, channels});
}

Value* space_to_depth(Builder& b, Value* x, int64_t block, BlockOrder order) {
  expect_block(x, block);
  Value* blocks =
      b.reshape(x, {x->size(0), floor_div(x->size(1), block), block, floor_div(x->size(2), block), block, x->size(3)});
  const Ints axes = order == BlockOrder::kPixelsFirst ? Ints{0, 1, 3, 2, 4, 5} : Ints{0, 1, 3, 5, 2, 4};
  return merge_axes(b, b.transpose(blocks, axes), 3, 6);
}

}  // namespace stretto
