// Resize, GridSample and RoiAlign.
#include <algorithm>
#include <cmath>

#include "backends/harness.h"
#include "backends/special_values.h"

namespace stretto::test {
namespace {

using op::Interpolation;

Interpolation random_interpolation(Random& random) { return static_cast<Interpolation>(random.between(0, 2)); }

/// Resizes the given axes, with random attributes.
void check_resize(Random& random, const Ints& shape, const Ints& axes) {
  op::Resize resize{to_shape(shape),
                    random_interpolation(random),
                    static_cast<op::Coordinates>(random.between(0, 6)),
                    static_cast<op::Rounding>(random.between(0, 3)),
                    random.pick({-0.75F, -0.5F}),
                    random.chance(0.3),
                    random.chance(0.3),
                    7};
  // A last pixel that lies wholly outside has no taps left to scale up.
  if (resize.coordinates == op::Coordinates::kTfHalfPixelForNearest) resize.exclude_outside = false;
  const int64_t rank = std::ssize(shape);
  std::vector<float> scales(rank, 1);
  std::vector<float> region(rank, 0);
  region.resize(2 * rank, 1);
  for (const int64_t axis : axes) {
    scales[axis] = random.pick({0.3F, 0.5F, 0.8F, 1.05F, 1.7F, 2.0F, 2.0F});
    resize.sizes[axis] = static_cast<int64_t>(static_cast<float>(shape[axis]) * scales[axis]);
    region[axis] = random.pick({0.0F, 0.2F, -0.3F, 0.9F});
    region[rank + axis] = random.pick({1.0F, 0.6F, 1.4F, std::nanf("")});
  }
  const bool nearest = resize.interpolation == Interpolation::kNearest;
  check(resize,
        {nearest ? random.any_tensor(shape) : random.floats(shape),
         random.chance(0.5) ? Tensor::of(DType::kF32, {rank}, scales) : Tensor(),
         resize.coordinates == op::Coordinates::kCrop ? Tensor::of(DType::kF32, {2, rank}, region) : Tensor()},
        nearest ? kExact : kSummed);
}

TEST(Resize, TakesAnyAxesInEveryMode) {
  for_each_seed(250, [](Random& random) {
    const int64_t rank = random.between(0, 4);
    Ints axes = random.permutation(rank);
    axes.resize(random.between(rank / 2, rank));
    check_resize(random, random.shape(rank, rank < 3 ? 45 : 7), axes);
  });
}

TEST(Resize, TakesImagesInEitherLayout) {
  for_each_seed(60, [](Random& random) {
    const int64_t channels = random.pick({1, 3, 5, 8, 37});
    const int64_t side = channels > 8 ? 12 : 30;
    Ints shape{random.between(1, 2), random.between(4, side), random.between(4, side)};
    const bool channels_first = random.chance(0.4);
    shape.insert(channels_first ? shape.begin() + 1 : shape.end(), channels);
    check_resize(random, shape, channels_first ? Ints{2, 3} : Ints{1, 2});
  });
}

TEST(Resize, RefusesAScaleThatCannotBe) {
  for (const float scale : {0.0F, -2.0F, 1e-20F, std::nanf("")}) {
    check_refused(op::Resize{.sizes = {8}, .interpolation = Interpolation::kLinear, .antialias = true},
                  {Random(0).floats({4}), Tensor::of(DType::kF32, {1}, std::vector{scale})},
                  "cannot resize 4 pixels to 8");
  }
}

TEST(GridSample, TakesAnyRankModeAndCoordinate) {
  for_each_seed(200, [](Random& random) {
    const int64_t rank = random.pick({1, 2, 2, 3});
    Ints shape{random.size(2)};
    Ints grid_shape = shape;
    for (int64_t axis = 0; axis < rank; ++axis) {
      shape.push_back(random.positive_size(12));
      grid_shape.push_back(random.size(rank == 1 ? 200 : rank == 2 ? 20 : 5));
    }
    shape.push_back(random.size(random.pick({4, 40})));
    grid_shape.push_back(rank);
    std::vector<float> grid = random.floats(grid_shape, -3, 3).to_vector<float>();
    // Eighths fall on pixels and on the ties between them.
    for (float& value : grid)
      value = random.chance(0.3) ? std::round(value * 4) / 8 : value / random.pick({1.0F, 3.0F});
    check(
        op::GridSample{random_interpolation(random), static_cast<op::Border>(random.between(0, 2)), random.chance(0.5)},
        {random.floats(shape), with_special_values(random, Tensor::of(DType::kF32, grid_shape, grid), 0.02)}, kSummed);
  });
}

TEST(RoiAlign, TakesAnyRegion) {
  for_each_seed(150, [](Random& random) {
    const Ints shape{random.between(1, 3), random.positive_size(20), random.positive_size(20), random.size(40)};
    const int64_t count = random.size(12);
    const op::RoiAlign align{random.pick({op::PoolFn::kAverage, op::PoolFn::kMax}),
                             random.positive_size(5),
                             random.positive_size(5),
                             random.pick({0, 0, 1, 2, 5}),
                             random.pick({1.0F, 0.25F}),
                             random.chance(0.5)};
    check(align,
          {random.floats(shape), with_special_values(random, random.floats({count, 4}, -4, 28), 0.04),
           random.tensor(random.pick({DType::kI32, DType::kI64}), {count}, 0, static_cast<double>(shape[0]))},
          kSummed);
  });
}

TEST(RoiAlign, RefusesAnImageOutOfRange) {
  Random random(0);
  check_refused(op::RoiAlign{},
                {random.floats({2, 4, 4, 3}), random.floats({1, 4}), Tensor::of(DType::kI64, {1}, Ints{2})},
                "index 2 is out of range");
}

}  // namespace
}  // namespace stretto::test
