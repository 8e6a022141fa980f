// Pooling by sliding windows and into a given number of bins.
#include <array>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/bins.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::paddle {
namespace {

using op::PoolFn;

constexpr Key kKernel = "ksize|kernel_size";

/// Extends the padding to give as many places as Paddle counts.
void add_partial_places(op::Window& window, const Shape& sizes, bool rounds_up) {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    Dim& after = window.pad_after[axis];
    const Dim missing = window.kernel[axis] - window.pad_before[axis] - after;
    if (rounds_up) {
      after = after + (window.strides[axis] - 1);
    } else if (window.strides[axis] > 1 && !provably_at_most(missing, 1)) {
      // Paddle's division rounds towards 0, which gives one place to an image a little smaller than the kernel.
      // PP-OCR's recognisers rely on that.
      after = after + max(missing - sizes[axis], 0);
    }
  }
}

op::Pool sliding_pool(const Call& c, PoolFn fn, const Value* x) {
  op::Pool pool{fn, window_over(c, x, c.integers(kKernel))};
  // The padding that counts is as wide after the image as before it.
  if (fn == PoolFn::kAverage && !c.flag("exclusive", true))
    pool.counted_before = pool.counted_after = pool.window.pad_before;
  add_partial_places(pool.window, spatial_sizes(x, pool.window), c.flag("ceil_mode"));
  return pool;
}

Value* pool_image(Builder& b, const Call& c, PoolFn fn, Value* x) {
  const size_t rank = sizes_between(x, 1, x->rank() - 1).size();
  if (c.flag("global_pooling")) return pool_adaptively(b, fn, x, Shape(rank, 1));
  if (!c.flag("adaptive")) return b.apply(sliding_pool(c, fn, x), {x});
  const Shape counts = c.sizes(kKernel, true);
  if (counts.size() != rank) throw invalid("the output size {} does not suit {} spatial axes", to_string(counts), rank);
  return pool_adaptively(b, fn, x, counts);
}

Items pool(Builder& b, const Call& c) {
  const auto fn = c.choice<PoolFn>("pooling_type", {{"max", PoolFn::kMax}, {"avg", PoolFn::kAverage}});
  return from_image(b, c, pool_image(b, c, fn, to_image(b, c, c.input("X"))));
}

Items max_pool_with_index(Builder& b, const Call& c) {
  Value* x = b.to_channels_last(c.input("X"));
  Value* y = pool_image(b, c, PoolFn::kMax, x);
  if (!c.wants("Mask")) return b.to_channels_first(y);
  Value* places = c.flag("adaptive") || c.flag("global_pooling")
                      ? adaptive_max_positions(b, x, sizes_between(y, 1, y->rank() - 1))
                      : max_pool_positions(b, x, y, sliding_pool(c, PoolFn::kMax, x).window);
  return {b.to_channels_first(y), b.to_channels_first(b.cast(places, DType::kI32))};
}

Items maxout(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const int64_t axis = normalize_axis(c.integer("axis", 1), x->rank());
  const int64_t groups = c.integer("groups");
  if (groups < 1) throw invalid("a group cannot have {} channels", groups);
  return b.reduce(op::ReduceFn::kMax, split_axis(b, x, axis, {floor_div(x->size(axis), groups), groups}), {axis + 1},
                  false);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"max_pool2d_with_index max_pool3d_with_index", "max_pool2d_with_index max_pool3d_with_index", "X -> Out Mask",
     max_pool_with_index},
    {"maxout", "maxout", "X -> Out", maxout},
    {"pool2d pool3d", "pool2d pool3d", "X ksize -> Out", pool},
});

}  // namespace

Operators pooling_operators() { return kOperators; }

}  // namespace stretto::paddle
