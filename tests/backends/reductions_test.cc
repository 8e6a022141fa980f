// Reductions, softmax and normalisation.
#include <algorithm>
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

TEST(Reduce, TakesIntegersAndBools) {
  for_each_seed(250, [](Random& random) {
    const int64_t rank = random.between(1, 4);
    const auto dtype = static_cast<DType>(random.between(static_cast<int>(DType::kI8), kDTypeCount - 1));
    op::Reduce reduce{dtype == DType::kBool ? random.pick({ReduceFn::kMin, ReduceFn::kMax})
                                            : static_cast<ReduceFn>(random.between(0, 4)),
                      random.permutation(rank)};
    reduce.axes.resize(random.between(0, rank));
    std::ranges::sort(reduce.axes);
    const double bound = random.pick({1.0, 20.0, 9e18});
    check(reduce, {random.tensor(dtype, random.shape(rank, rank < 3 ? 150 : 9), -bound, bound)});
  });
}

TEST(Cumulative, TakesAnyAxisAndNumber) {
  for_each_seed(120, [](Random& random) {
    const int64_t rank = random.between(1, 3);
    const DType dtype = random.pick({DType::kF32, DType::kF64, DType::kF16, DType::kI64, DType::kI32, DType::kU8});
    check(op::Cumulative{random.pick({ReduceFn::kSum, ReduceFn::kProd}), random.between(0, rank - 1)},
          {random.tensor(dtype, random.shape(rank, rank < 3 ? 150 : 20), 0.5, is_float(dtype) ? 1.5 : 100)});
  });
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

// Enough for a device's groups to run at the same time.
TEST(LayerNorm, KeepsManyRowsApart) { check(op::LayerNorm{}, {Random(0).floats({6000, 75})}, kSummed); }

TEST(LayerNorm, SurvivesALargeMean) {
  // The input's own rounding, 6e-5 at 1000, is what limits the result.
  check(op::LayerNorm{}, {Random(0).floats({3, 768}, 999, 1001)}, {.absolute = 3e-4});
}

TEST(GroupNorm, TakesAnyGroupsAndOptionalWeights) {
  for_each_seed(100, [](Random& random) {
    const int64_t groups = random.positive_size(8);
    const int64_t channels = groups * random.size(random.pick({1, 9}));
    Ints shape = random.shape(random.between(1, 3), 40);
    shape[0] = random.size(3);
    shape.push_back(channels);
    check(op::GroupNorm{groups, 1e-2F},
          {random.floats(shape), random.maybe_floats({channels}), random.maybe_floats({channels})}, kSummed);
  });
}

TEST(GroupNorm, SurvivesALargeMean) {
  check(op::GroupNorm{2}, {Random(0).floats({1, 5000, 6}, 999, 1001)}, {.absolute = 3e-4});
}

}  // namespace
}  // namespace stretto::test
