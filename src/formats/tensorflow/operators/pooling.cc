// Pools, and other uses of a window's taps.
#include <array>
#include <limits>

#include "formats/tensorflow/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::tensorflow {
namespace {

op::Window window_over(const Call& node, const Value* x, const Ints& kernel, const Ints& strides,
                       const Ints& rates = {}) {
  const Shape sizes = sizes_between(x, 1, x->rank() - 1);
  return padded_window(node, sizes, spatial_entries(node, kernel, sizes.size()), strides, rates);
}

template <op::PoolFn kFn>
Items pool(Builder& b, const Call& node) {
  Value* x = node.to_channels_last(node.input(0));
  const op::Window window = node.input_count() > 1
                                ? window_over(node, x, node.fixed_integers(1), node.fixed_integers(2))
                                : window_over(node, x, node.integers("ksize"), node.integers("strides"));
  return node.to_own_layout(b.apply(op::Pool{kFn, window}, {x}));
}

/// A position counts the elements of the image, or of the whole batch.
Items max_pool_with_positions(Builder& b, const Call& node) {
  Value* x = node.input(0, 4);
  const op::Window window = window_over(node, x, node.integers("ksize"), node.integers("strides"));
  Value* y = b.apply(op::Pool{op::PoolFn::kMax, window}, {x});
  Value* places = b.add(b.mul(max_pool_positions(b, x, y, window), b.size(x->size(3))), b.iota(x->size(3)));
  if (node.flag("include_batch_in_index")) {
    places = b.add(places, b.mul(positions(b, x->size(0), 0, 4), b.size(product(sizes_between(x, 1, 4)))));
  }
  return {y, b.cast(places, node.dtype("Targmax", DType::kI64))};
}

Items extract_patches(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const op::Window window =
      window_over(node, x, node.integers("ksizes"), node.integers("strides"), node.integers("rates"));
  return merge_axes(b, unfold(b, x, window, nullptr), x->rank() - 1, x->rank() + 1);
}

/// Of mathematical morphology: the greatest sum of a pixel and its tap.
Items dilate(Builder& b, const Call& node) {
  Value* x = node.input(0, 4);
  Value* filter = node.input(1, 3);
  const auto size = [&](int64_t axis) { return b.assume_constant(filter->size(axis), "the size of a kernel"); };
  const op::Window window =
      window_over(node, x, {1, size(0), size(1), 1}, node.integers("strides"), node.integers("rates"));
  if (!is_float(x->dtype())) throw unsupported("only floating-point images are supported");
  Value* taps = unfold(b, x, window, b.scalar(x, -std::numeric_limits<double>::infinity()));
  return b.reduce(op::ReduceFn::kMax, b.add(taps, merge_axes(b, filter, 0, 2)), {3}, false);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AvgPool", pool<op::PoolFn::kAverage>},
    {"AvgPool3D", pool<op::PoolFn::kAverage>},
    {"Dilation2D", dilate},
    {"ExtractImagePatches", extract_patches},
    {"ExtractVolumePatches", extract_patches},
    {"MaxPool", pool<op::PoolFn::kMax>},
    {"MaxPool3D", pool<op::PoolFn::kMax>},
    {"MaxPoolV2", pool<op::PoolFn::kMax>},
    {"MaxPoolWithArgmax", max_pool_with_positions},
});

}  // namespace

Operators pooling_operators() { return kOperators; }

}  // namespace stretto::tensorflow
