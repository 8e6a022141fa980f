#include "ir/composites/bins.h"

#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto {
namespace {

using op::PoolFn;
using op::ReduceFn;

/// The pixels of each bin along one axis, as int64 [bins, taps]. A short bin repeats its last one.
struct Bins {
  Value* pixels;
  Value* is_own;   ///< bool [bins, taps]: false for a repeat.
  Value* lengths;  ///< [bins, 1]

  Bins(Builder& b, const Dim& size, const Dim& count) {
    Value* scaled = b.mul(positions(b, count, 0, 2), b.size(size));
    Value* starts = b.div(scaled, b.size(count));
    Value* ends = b.div(b.add(scaled, b.size(size + count - 1)), b.size(count));
    Value* wanted = b.add(starts, b.iota(min(ceil_div(size, count) + 1, size)));
    pixels = b.min(wanted, b.sub(ends, 1));
    is_own = b.less(wanted, ends);
    lengths = b.sub(ends, starts);
  }
};

Value* pool_bins(Builder& b, PoolFn fn, Value* x, int64_t axis, const Dim& count) {
  if (count == x->size(axis)) return x;
  const Bins bins(b, x->size(axis), count);
  Value* taps = b.gather(x, bins.pixels, axis);
  if (fn == PoolFn::kMax) return b.reduce(ReduceFn::kMax, taps, {axis + 1}, false);
  const auto aligned = [&](Value* y) { return b.reshape(y, joined(y->shape(), Shape(x->rank() - axis - 1, 1))); };
  Value* sums = b.reduce(ReduceFn::kSum, b.select(aligned(bins.is_own), taps, b.scalar(x, 0)), {axis + 1});
  return b.squeeze(b.div(sums, aligned(b.cast(bins.lengths, x->dtype()))), {axis + 1});
}

}  // namespace

Value* pool_adaptively(Builder& b, PoolFn fn, Value* x, const Shape& counts) {
  Ints whole;
  Ints kernel;
  for (int64_t axis = 1; axis <= std::ssize(counts); ++axis) {
    const Dim& count = counts[axis - 1];
    if (count == 1) whole.push_back(axis);
    const Dim ratio = count == 1 || count == 0 ? 1 : floor_div(x->size(axis), count);
    kernel.push_back(ratio.is_constant() && ratio * count == x->size(axis) && ratio != 0 ? ratio.value() : 1);
  }
  x = b.reduce(fn == PoolFn::kMax ? ReduceFn::kMax : ReduceFn::kMean, x, whole);
  if (product(kernel) > 1) x = b.apply(op::Pool{fn, make_window(kernel, kernel)}, {x});
  for (int64_t axis = 1; axis <= std::ssize(counts); ++axis) x = pool_bins(b, fn, x, axis, counts[axis - 1]);
  return x;
}

// The innermost axis goes first, so that ties go to the first pixel in row-major order.
Value* adaptive_max_positions(Builder& b, Value* x, const Shape& counts) {
  const Shape sizes = sizes_between(x, 1, x->rank() - 1);
  Value* places = b.expand(b.reshape(b.iota(product(sizes)), joined(sizes, {1})), x->shape());
  for (int64_t axis = std::ssize(counts); axis > 0; --axis) {
    const Bins bins(b, x->size(axis), counts[axis - 1]);
    Value* best = arg_extreme(b, b.gather(x, bins.pixels, axis), axis + 1, true);
    for (Value** y : {&x, &places}) {
      *y = b.squeeze(b.apply(op::GatherElements{axis + 1}, {b.gather(*y, bins.pixels, axis), best}), {axis + 1});
    }
  }
  return places;
}

}  // namespace stretto
