// Transposed convolution.
#include "backends/windows.h"

namespace stretto::test {
namespace {

void check_transposed(Random& random, int64_t rank, int64_t groups, int64_t inputs, int64_t outputs) {
  op::Window window = random_window(random, rank, 1).first;
  Ints image{random.size(2)};
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (random.chance(0.3)) window.pad_after[axis] = -random.between(1, 2);
    const int64_t cut = (window.pad_before[axis] + window.pad_after[axis]).value();
    image.push_back(std::max<int64_t>(cut, 0) + random.positive_size(rank == 1 ? 40 : rank == 2 ? 8 : 2));
  }
  image.push_back(groups * inputs);
  Ints weights{groups * inputs, outputs};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  check_product(random, op::ConvTranspose{window, groups}, random.floats(image), random.floats(weights));
}

TEST(ConvTranspose, TakesAnyRankWindowAndGroups) {
  for_each_seed(150, [](Random& random) {
    const int64_t groups = random.pick({1, 1, 2, 3});
    const int64_t inputs = random.size(9);
    check_transposed(random, random.between(1, 3), groups, inputs, random.size(random.pick<int64_t>({4, 36 / groups})));
  });
}

TEST(ConvTranspose, TakesDepthwiseFilters) {
  for_each_seed(60, [](Random& random) {
    const int64_t channels = random.positive_size(37);
    check_transposed(random, random.between(1, 3), channels, 1, 1);
  });
}

TEST(ConvTranspose, DividesALongLineAmongThreads) {
  Random random(0);
  check_product(random, op::ConvTranspose{{{8}, {4}, {1}, {2}, {1}}}, random.floats({1, 1001, 3}),
                random.floats({3, 17, 8}));
}

}  // namespace
}  // namespace stretto::test
