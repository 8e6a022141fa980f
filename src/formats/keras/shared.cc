// The small helpers of shared.h. Those for windows and images are beside their layers.
#include "formats/keras/shared.h"

#include <algorithm>

#include "ir/composites/arithmetic.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

/// Applies a function of rows to x with the sorted axes merged into its last.
Value* along_axes(Builder& b, Value* x, const Ints& axes, const std::function<Value*(Value*)>& function) {
  Ints order = iota(0, x->rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return !contains(axes, axis); });
  Value* moved = b.transpose(x, order);
  Value* rows = function(merge_axes(b, moved, x->rank() - std::ssize(axes), x->rank()));
  return b.transpose(b.reshape(rows, moved->shape()), inverse(order));
}

}  // namespace

Value* unit_length(Builder& b, Value* x, const Ints& axes, double floor) {
  Value* wide = widen(b, x);
  Value* squares = b.reduce(op::ReduceFn::kSum, b.mul(wide, wide), axes);
  return b.cast(b.div(wide, b.sqrt(b.max(squares, floor))), x->dtype());
}

Value* normalize_axes(Builder& b, const op::LayerNorm& norm, Value* x, const Ints& axes, Value* scale, Value* bias) {
  Value* y = along_axes(b, widen(b, x), axes, [&](Value* rows) {
    const auto flat = [&](Value* values) {
      return values != nullptr ? b.reshape(b.cast(values, rows->dtype()), {product(values->shape())}) : nullptr;
    };
    return layer_norm(b, norm, rows, -1, flat(scale), flat(bias));
  });
  return b.cast(y, x->dtype());
}

Ints sorted_axes(const Item& axes, int64_t rank) {
  Ints sorted = axes.integers();
  for (int64_t& axis : sorted) axis = normalize_axis(axis, rank);
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) throw invalid("the axes {} repeat", to_string(sorted));
  return sorted;
}

Value* spread_over(Builder& b, Value* values, const Value* x, const Ints& axes) {
  if (values == nullptr || product(values->shape()) == 1) return values != nullptr ? b.reshape(values, {}) : nullptr;
  if (axes.size() == 1) return align_to_axis(b, b.reshape(values, {product(values->shape())}), axes[0], x->rank());
  Shape shape(x->rank(), 1);
  for (const int64_t axis : axes) shape[axis] = x->size(axis);
  return b.reshape(values, shape);
}

Value* align_mask(Builder& b, Value* mask, int64_t rank) {
  if (mask->rank() > rank) throw invalid("the mask {} has more axes than its tensor", to_string(mask->shape()));
  return b.unsqueeze(mask, iota(mask->rank(), rank));
}

Value* masked(Builder& b, Value* x, Value* mask, double elsewhere) {
  return mask != nullptr ? b.select(align_mask(b, mask, x->rank()), x, b.scalar(x, elsewhere)) : x;
}

Value* repeat_elements(Builder& b, Value* x, int64_t axis, const Dim& count) {
  axis = normalize_axis(axis, x->rank());
  Shape shape = x->shape();
  shape.insert(shape.begin() + axis + 1, count);
  return merge_axes(b, b.expand(b.unsqueeze(x, {axis + 1}), shape), axis, axis + 2);
}

Value* softmax_over(Builder& b, Value* x, const Ints& axes) {
  if (axes.size() == 1) return b.softmax(x, axes[0]);
  return along_axes(b, x, axes, [&](Value* rows) { return b.softmax(rows, -1); });
}

Value* bucketize(Builder& b, Value* x, Value* bounds) {
  // Put this way round, NaN lies past every bound.
  Value* reached = b.logical_not(b.less(b.unsqueeze(x, {-1}), bounds));
  return b.reduce(op::ReduceFn::kSum, b.cast(reached, DType::kI64), {-1}, false);
}

}  // namespace stretto::keras
