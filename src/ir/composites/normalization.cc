#include "ir/composites/normalization.h"

#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto {

Moments moments(Builder& b, Value* x, const Ints& axes) {
  Value* mean = b.reduce(op::ReduceFn::kMean, x, axes);
  Value* centered = b.sub(x, mean);
  return {mean, b.reduce(op::ReduceFn::kMean, b.mul(centered, centered), axes)};
}

Value* scale_and_shift(Builder& b, Value* x, Value* scale, Value* bias) {
  if (scale != nullptr) x = b.mul(x, scale);
  return bias != nullptr ? b.add(x, bias) : x;
}

Value* batch_norm(Builder& b, Value* x, const Moments& statistics, Value* scale, Value* bias, float epsilon) {
  Value* wide = widen(b, x);
  const auto cast = [&](Value* y) { return b.cast(y, wide->dtype()); };
  Value* deviation = b.sqrt(b.add(cast(statistics.variance), epsilon));
  Value* factor = b.div(scale != nullptr ? cast(scale) : b.scalar(wide, 1), deviation);
  Value* shift = b.sub(bias != nullptr ? cast(bias) : b.scalar(wide, 0), b.mul(cast(statistics.mean), factor));
  return b.cast(scale_and_shift(b, wide, factor, shift), x->dtype());
}

Value* layer_norm(Builder& b, const op::LayerNorm& norm, Value* x, int64_t axis, Value* scale, Value* bias) {
  axis = normalize_axis(axis, x->rank());
  const Shape row = sizes_between(x, axis, x->rank());
  const auto spans_row = [&](const Value* y) {
    return y == nullptr || (y->dtype() == x->dtype() && y->shape() == row);
  };
  Value* rows = merge_axes(b, x, axis, x->rank());
  if (!spans_row(scale) || !spans_row(bias)) {
    Value* standard = b.reshape(b.apply(norm, {rows}), x->shape());
    return scale_and_shift(b, scale != nullptr ? b.cast(standard, scale->dtype()) : standard, scale, bias);
  }
  const auto flat = [&](Value* y) { return y != nullptr ? b.reshape(y, {product(row)}) : nullptr; };
  return b.reshape(b.apply(norm, {rows, flat(scale), flat(bias)}), x->shape());
}

Value* instance_norm(Builder& b, Value* x, Value* scale, Value* bias, float epsilon) {
  const Dim& channels = x->size(-1).is_constant() || scale == nullptr ? x->size(-1) : scale->size(0);
  return b.apply(op::GroupNorm{b.assume_constant(channels, "the number of channels"), epsilon}, {x, scale, bias});
}

Value* local_response_norm(Builder& b, Value* x, int64_t size, float alpha, float beta, float bias) {
  op::Pool mean{op::PoolFn::kAverage, make_window({size})};
  split_padding(mean.window, 0, size - 1, OddPixel::kAfter);
  mean.counted_before = mean.window.pad_before;
  mean.counted_after = mean.window.pad_after;
  Value* wide = widen(b, x);
  Value* squares = b.unsqueeze(merge_axes(b, b.mul(wide, wide), 0, x->rank() - 1), {-1});
  Value* energy = b.add(b.mul(b.reshape(b.apply(mean, {squares}), x->shape()), alpha), bias);
  return b.cast(b.mul(wide, b.binary(op::BinaryFn::kPow, energy, -beta)), x->dtype());
}

}  // namespace stretto
