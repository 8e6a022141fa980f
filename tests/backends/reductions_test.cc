// Reductions, softmax and normalisation.
#include <cmath>
#include <limits>

#include "backends/harness.h"

namespace stretto::test {
namespace {

using op::ReduceFn;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The tensor with one element changed.
Tensor with_element(const Tensor& x, int64_t index, float value) {
  std::vector<float> values = x.to_vector<float>();
  values[index] = value;
  return Tensor::of(x.dtype(), x.shape(), values);
}

TEST(Reduce, TakesAnyAxes) {
  for_each_seed(250, [](Random& random) {
    const int64_t rank = random.between(1, 4);
    op::Reduce reduce{random.pick({ReduceFn::kSum, ReduceFn::kMean, ReduceFn::kMin, ReduceFn::kMax})};
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (random.chance(0.5)) reduce.axes.push_back(axis);
    }
    check(reduce, {random.floats(random.shape(rank, rank < 3 ? 200 : 13))}, kSummed);
  });
}

TEST(Reduce, Multiplies) {
  for (const int64_t axis : {0, 1})
    check(op::Reduce{ReduceFn::kProd, {axis}}, {Random(0).floats({37, 41}, 0.5, 1.5)}, kSummed);
}

TEST(Reduce, KeepsLongSumsAccurate) {
  const Tensor x = Random(0).floats({200'000, 2}, 0.9, 1.1);
  for (const Ints& axes : {Ints{0}, Ints{0, 1}}) check(op::Reduce{ReduceFn::kMean, axes}, {x}, kSummed);
}

TEST(Reduce, KeepsNan) {
  const Tensor x = with_element(Random(0).floats({21, 45}), 100, std::nanf(""));
  for (const ReduceFn fn : {ReduceFn::kMin, ReduceFn::kMax}) {
    for (const int64_t axis : {0, 1}) check(op::Reduce{fn, {axis}}, {x});
  }
}

TEST(Softmax, TakesAnyAxis) {
  for_each_seed(120, [](Random& random) {
    const int64_t rank = random.between(1, 3);
    Ints shape = random.shape(rank, rank < 3 ? 300 : 20);
    const int64_t axis = random.between(0, rank - 1);
    if (random.chance(0.3)) shape[axis] = random.between(1, 17);
    check(op::Softmax{axis, random.chance(0.5)}, {random.floats(shape, -8, 8)}, {.of_itself = 3e-6, .absolute = 1e-6});
  });
}

TEST(Softmax, TakesLargeAndSpecialValues) {
  for (const float special : {1e4F, -kInfinity, kInfinity, std::nanf("")}) {
    const Tensor x = with_element(Random(0).floats({9, 35}, 500, 520), 40, special);
    for (const int64_t axis : {0, 1}) check(op::Softmax{axis}, {x}, kSummed);
  }
}

TEST(LayerNorm, TakesAnyWidthAndOptionalWeights) {
  for_each_seed(100, [](Random& random) {
    Ints shape = random.shape(random.between(0, 2), 12);
    const int64_t width = shape.emplace_back(random.size(200));
    check(op::LayerNorm{1e-2F, random.chance(0.7)},
          {random.floats(shape), random.maybe_floats({width}), random.maybe_floats({width})}, kSummed);
  });
}

TEST(LayerNorm, SurvivesALargeMean) {
  // The input's own rounding, 6e-5 at 1000, is what limits the result.
  check(op::LayerNorm{}, {Random(0).floats({3, 768}, 999, 1001)}, {.absolute = 3e-4});
}

}  // namespace
}  // namespace stretto::test
