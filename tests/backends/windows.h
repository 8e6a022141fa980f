// Random windows and epilogues, for the tests of convolutions and other products.
#pragma once

#include <utility>

#include "backends/harness.h"
#include "ir/shape_rules.h"

namespace stretto::test {

/// A window with `rank` spatial axes, and the shape of an image that it fits.
inline std::pair<op::Window, Ints> random_window(Random& random, int64_t rank, int64_t channels) {
  op::Window window;
  Ints image{random.size(2)};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t kernel = window.kernel.emplace_back(random.between(1, rank < 3 ? 5 : 3));
    const int64_t dilation = window.dilations.emplace_back(random.pick({1, 1, 1, 2, 3}));
    window.strides.push_back(random.pick({1, 1, 2, 3}));
    const int64_t before = window.pad_before.emplace_back(random.pick({0, 0, 1, 3})).value();
    const int64_t after = window.pad_after.emplace_back(random.pick({0, 0, 1, 2})).value();
    const int64_t least = std::max<int64_t>(((kernel - 1) * dilation) + 1 - before - after, 1);
    image.push_back(least + random.between(0, axis + 1 == rank ? 12 : 3));
  }
  image.push_back(channels);
  return {window, image};
}

/// Checks a MatMul, Conv or ConvTranspose with a random bias, residual and activation.
template <typename Product>
void check_product(Random& random, Product op, const Tensor& data, const Tensor& weights) {
  op.activation =
      random.pick({op::Unary{}, op::kRelu, op::Unary{op::UnaryFn::kSilu}, op::Unary{op::UnaryFn::kLeakyRelu, 0.1F}});
  const Type data_type = type_of(data);
  const Type weights_type = type_of(weights);
  const Ints shape = to_ints(infer_types(op, std::vector{&data_type, &weights_type})[0].shape);
  check(op, {data, weights, random.maybe_floats({shape.back()}), random.maybe_floats(shape)}, kSummed);
}

}  // namespace stretto::test
