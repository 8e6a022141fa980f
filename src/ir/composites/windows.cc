#include "ir/composites/windows.h"

#include <algorithm>

#include "base/error.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/shape_rules.h"

namespace stretto {
namespace {

/// [1, places..., taps, 1]: the pixel under each tap, or the number of pixels where it is padding.
Value* tapped_pixels(Builder& b, const op::Window& window, const Shape& sizes) {
  Value* pixels = b.reshape(b.iota(product(sizes)), joined(joined({1}, sizes), {1}));
  return unfold(b, pixels, window, b.size(product(sizes)));
}

}  // namespace

op::Window make_window(Ints kernel, Ints strides, Ints dilations) {
  const size_t rank = kernel.size();
  if (strides.empty()) strides.assign(rank, 1);
  if (dilations.empty()) dilations.assign(rank, 1);
  for (const Ints* list : {&kernel, &strides, &dilations}) {
    if (list->size() != rank || std::ranges::any_of(*list, [](int64_t value) { return value < 1; })) {
      throw invalid("the kernel {}, strides {} and dilations {} must be positive and equal in length",
                    to_string(kernel), to_string(strides), to_string(dilations));
    }
  }
  return {std::move(kernel), std::move(strides), std::move(dilations), Shape(rank, 0), Shape(rank, 0)};
}

Dim reach(const op::Window& window, size_t axis) { return Dim(window.kernel[axis] - 1) * window.dilations[axis] + 1; }

Shape spatial_sizes(const Value* x, const op::Window& window) {
  if (x->rank() != std::ssize(window.kernel) + 2) {
    throw invalid("the kernel {} needs an input of rank {}, not {}", to_string(window.kernel), window.kernel.size() + 2,
                  x->rank());
  }
  return sizes_between(x, 1, x->rank() - 1);
}

void split_padding(op::Window& window, size_t axis, const Dim& total, OddPixel odd) {
  window.pad_before[axis] = odd == OddPixel::kAfter ? floor_div(total, 2) : ceil_div(total, 2);
  window.pad_after[axis] = total - window.pad_before[axis];
}

void pad_same(op::Window& window, const Shape& sizes, OddPixel odd) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const Dim span = reach(window, axis);
    const Dim total = (ceil_div(sizes.at(axis), stride) - 1) * stride + span - sizes[axis];
    // Only a stride longer than the kernel can leave pixels over. Without the maximum, the result's size simplifies.
    split_padding(window, axis, span == 1 ? 0 : provably_at_most(stride, span) ? total : max(total, 0), odd);
  }
}

void round_places_up(op::Window& window) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    window.pad_after[axis] = min(window.pad_after[axis] + (window.strides[axis] - 1), reach(window, axis) - 1);
  }
}

Value* unfold(Builder& b, Value* x, const op::Window& window, Value* fill) {
  const Shape sizes = spatial_sizes(x, window);
  const int64_t rank = std::ssize(sizes);
  // Each spatial axis becomes one of places, and one of taps that moves in front of the later axes' taps.
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    Value* starts =
        b.mul(positions(b, window_output_size(window, axis, sizes[axis]), 0, 2), b.size(window.strides[axis]));
    Value* taps = b.add(starts, b.mul(b.iota(window.kernel[axis]), b.size(window.dilations[axis])));
    x = b.gather(pad_axis(b, x, axis + 1, window.pad_before[axis], window.pad_after[axis], fill), taps, axis + 1);
    x = b.move_axis(x, axis + 2, rank + 1);
    if (axis < rank - 1) x = merge_axes(b, x, rank + 1, rank + 3);
  }
  return x;
}

Value* fold(Builder& b, Value* patches, const op::Window& window, const Shape& sizes) {
  Value* targets = tapped_pixels(b, window, sizes);
  targets = merge_axes(b, targets, 1, targets->rank() - 1);
  Value* updates = merge_axes(b, patches, 1, 3);
  // One more pixel catches what falls in the padding.
  Value* zeros = b.full(updates->dtype(), {updates->size(0), product(sizes) + 1, updates->size(2)}, 0);
  const op::ScatterFn add = updates->dtype() == DType::kBool ? op::ScatterFn::kMax : op::ScatterFn::kAdd;
  Value* sums = b.apply(op::ScatterElements{1, add}, {zeros, b.expand(targets, updates->shape()), updates});
  return split_axis(b, b.slice(sums, 1, 0, product(sizes)), 1, sizes);
}

Value* max_pool_positions(Builder& b, Value* x, Value* pooled, const op::Window& window) {
  const Shape sizes = spatial_sizes(x, window);
  Value* values = unfold(b, x, window, nullptr);
  Value* wins = b.max(b.equal(values, b.unsqueeze(pooled, {-2})), b.is_nan(values));
  Value* candidates = b.select(wins, tapped_pixels(b, window, sizes), b.size(product(sizes)));
  return b.reduce(op::ReduceFn::kMin, candidates, {-2}, false);
}

}  // namespace stretto
