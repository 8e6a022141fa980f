// TopK and non-maximum suppression.
#include "backends/harness.h"
#include "backends/special_values.h"

namespace stretto::test {
namespace {

Tensor scalar(float value) { return Tensor::of(DType::kF32, {}, std::vector{value}); }

TEST(TopK, TakesAnyAxisAndType) {
  for_each_seed(300, [](Random& random) {
    const int64_t rank = random.between(1, 3);
    Ints shape = random.shape(rank, rank < 3 ? 40 : 9);
    const int64_t axis = random.between(0, rank - 1);
    shape[axis] = random.positive_size(random.pick({15, 60, 400}));
    const int64_t k = std::min(shape[axis], random.pick<int64_t>({1, 1, 1, random.size(8), random.size(400)}));
    const DType dtype = random.chance(0.4) ? DType::kF32 : static_cast<DType>(random.between(0, kDTypeCount - 1));
    const double bound = random.pick({2, 100, 30'000});
    Tensor x = random.tensor(dtype, shape, -bound, bound);
    if (is_float(dtype)) x = with_special_values(random, x, random.pick({0.0, 0.02, 0.9}));
    check(op::TopK{k, axis, random.chance(0.6)}, {x});
  });
}

TEST(TopK, TakesManyLinesAndLongOnes) {
  Random random(0);
  for (const Ints& shape : {Ints{5003, 5}, Ints{3, 9001}}) {
    for (const Tensor& x : {random.floats(shape), random.tensor(DType::kI64, shape, -9e18, 9e18)}) {
      for (const int64_t axis : {0, 1}) {
        for (const int64_t k : {1, 70}) check(op::TopK{std::min(k, shape[axis]), axis}, {x});
      }
    }
  }
}

/// On a coarse lattice, so that many overlaps equal a threshold, and some boxes are empty or given backwards.
Tensor random_boxes(Random& random, int64_t images, int64_t count) {
  const Tensor corners = random.tensor(DType::kI32, {images, count, 4}, -3, random.pick({2, 9, 40}));
  std::vector<float> values = corners.to_vector<float>();
  for (float& value : values) value *= 0.1F;
  return with_special_values(random, Tensor::of(DType::kF32, corners.shape(), values), random.pick({0.0, 0.02}));
}

Tensor random_scores(Random& random, const Ints& shape) {
  const Tensor tied = random.tensor(DType::kI32, shape, -2, 6);
  const Tensor scores = random.chance(0.3) ? Tensor::of(DType::kF32, shape, tied.to_vector<float>())
                                           : random.floats(shape, random.pick({0.0, -0.5}), 1);
  return with_special_values(random, scores, random.pick({0.0, 0.0, 0.1}));
}

Tensor random_score_threshold(Random& random) {
  return random.chance(0.3) ? Tensor() : scalar(random.pick({0.0F, 0.3F, 1.0F, -0.2F}));
}

TEST(Nms, SelectsTheSameBoxesAsTheReference) {
  for_each_seed(200, [](Random& random) {
    const Ints shape{random.size(2), random.size(5), random.size(random.pick({20, 900}))};
    check(op::Nms{random.pick<int64_t>({random.size(4), random.size(40), 1 << 30})},
          {random_boxes(random, shape[0], shape[2]), random_scores(random, shape),
           scalar(random.pick({0.0F, 0.1F, 0.25F, 0.5F, 0.5F, 1.0F, -1.0F})), random_score_threshold(random)});
  });
}

TEST(Nms, DecaysScoresAsTheReferenceDoes) {
  for_each_seed(100, [](Random& random) {
    const Ints shape{random.size(2), random.size(3), random.size(150)};
    check(op::Nms{random.size(150)},
          {random_boxes(random, shape[0], shape[2]), random_scores(random, shape), scalar(0.5F),
           random_score_threshold(random), scalar(random.pick({0.0F, 0.1F, 0.5F}))});
  });
}

TEST(Nms, DividesClassesAmongThreads) {
  Random random(1);
  check(op::Nms{30}, {random_boxes(random, 2, 1500), random.floats({2, 12, 1500}), scalar(0.3F), scalar(0)});
}

}  // namespace
}  // namespace stretto::test
