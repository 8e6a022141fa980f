// Pooling by sliding windows and into a given number of bins. The number of spatial axes is the digit in the name.
#include <algorithm>
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/bins.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::torch {
namespace {

using op::PoolFn;

Value* image_of(Builder& b, const Call& c) { return to_image(b, c.value(0), spatial_rank(c)); }

// ---- Windows ----

op::Pool pool_of(const Call& c, PoolFn fn) {
  const auto rank = static_cast<size_t>(spatial_rank(c));
  const Ints kernel = per_axis(c.integers("kernel_size"), rank);
  const Ints strides = per_axis(c.integers("stride"), rank);
  op::Pool pool{fn, make_window(kernel, strides.empty() ? kernel : strides, per_axis(c.integers("dilation"), rank))};
  pool.window.pad_before = pool.window.pad_after = paddings(c, pool.window);
  if (c.flag("count_include_pad") && pool.window.pad_before != Shape(rank, 0)) {
    pool.counted_before = pool.counted_after = pool.window.pad_before;
  }
  if (c.flag("ceil_mode")) round_places_up(pool.window);
  return pool;
}

/// Whether the kernel is the image's own size, as in avg_pool2d(x, x.shape[2:]), which then need not be fixed.
bool is_global(const Call& c, const Value* x) {
  const auto all_are = [&](Key key, int64_t value) {
    return std::ranges::count(c.sizes(key), Dim(value)) == std::ssize(c.sizes(key));
  };
  const Shape sizes = sizes_between(x, 1, x->rank() - 1);
  return !is_static(sizes) && c.sizes("kernel_size") == sizes && all_are("padding", 0) && all_are("dilation", 1) &&
         !c.has("divisor_override");
}

template <PoolFn Fn>
Result pool(Builder& b, const Call& c) {
  Value* x = image_of(b, c);
  if (is_global(c, x)) return from_image(b, pool_adaptively(b, Fn, x, Shape(x->rank() - 2, 1)), c.value(0));
  op::Pool node = pool_of(c, Fn);
  if (!c.has("divisor_override")) return from_image(b, b.apply(node, {x}), c.value(0));
  node.counted_before = node.window.pad_before;
  node.counted_after = node.window.pad_after;
  const double factor = static_cast<double>(product(node.window.kernel)) / c.real("divisor_override");
  return from_image(b, b.mul(b.apply(node, {x}), factor), c.value(0));
}

Result max_pool_with_indices(Builder& b, const Call& c) {
  Value* x = image_of(b, c);
  const op::Pool node = pool_of(c, PoolFn::kMax);
  Value* y = b.apply(node, {x});
  return Values{from_image(b, y, c.value(0)), from_image(b, max_pool_positions(b, x, y, node.window), c.value(0))};
}

Result max_unpool(Builder& b, const Call& c) {
  const Shape sizes = c.sizes("output_size");
  Value* x = c.value(0);
  const int64_t axis = x->rank() - std::ssize(sizes);
  const auto flat = [&](Value* y) { return merge_axes(b, y, axis, y->rank()); };
  Value* zeros = b.full(x->dtype(), joined(sizes_between(x, 0, axis), {product(sizes)}), 0);
  return split_axis(b, b.apply(op::ScatterElements{axis}, {zeros, flat(c.value("indices")), flat(x)}), axis, sizes);
}

// ---- Bins ----

Shape bin_counts(const Call& c) {
  Shape counts = c.sizes("output_size");
  if (counts.size() == 1) counts.assign(spatial_rank(c), Dim(counts[0]));
  if (std::ssize(counts) != spatial_rank(c))
    throw invalid("the output_size {} has the wrong length", to_string(counts));
  return counts;
}

Result adaptive_average(Builder& b, const Call& c) {
  return from_image(b, pool_adaptively(b, PoolFn::kAverage, image_of(b, c), bin_counts(c)), c.value(0));
}

Result adaptive_max(Builder& b, const Call& c) {
  Value* x = image_of(b, c);
  return Values{from_image(b, pool_adaptively(b, PoolFn::kMax, x, bin_counts(c)), c.value(0)),
                from_image(b, adaptive_max_positions(b, x, bin_counts(c)), c.value(0))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"avg_pool1d|avg_pool2d|avg_pool3d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, "
     "bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None)",
     pool<PoolFn::kAverage>},
    {"max_pool1d|max_pool2d|max_pool3d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, "
     "int[1] dilation=1, bool ceil_mode=False)",
     pool<PoolFn::kMax>},
    {"max_pool1d_with_indices|max_pool2d_with_indices|max_pool3d_with_indices(Tensor self, int[1] kernel_size, "
     "int[1] stride=[], int[1] padding=0, int[1] dilation=1, bool ceil_mode=False)",
     max_pool_with_indices},
    {"max_unpool2d|max_unpool3d(Tensor self, Tensor indices, int[] output_size, int[3]? stride=None, "
     "int[3]? padding=None)",
     max_unpool},
    {"adaptive_avg_pool1d|adaptive_avg_pool2d|adaptive_avg_pool3d|_adaptive_avg_pool2d|_adaptive_avg_pool3d("
     "Tensor self, int[1] output_size)",
     adaptive_average},
    {"adaptive_max_pool1d|adaptive_max_pool2d|adaptive_max_pool3d(Tensor self, int[1] output_size)", adaptive_max},
});

}  // namespace

Operators pooling_operators() { return kOperators; }

}  // namespace stretto::torch
