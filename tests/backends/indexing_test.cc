// Gathers and scatters by element and by row, embedding bags, and the positions in a mask.
#include <algorithm>

#include "backends/harness.h"

namespace stretto::test {
namespace {

using op::ReduceFn;
using op::ScatterFn;

DType random_index_type(Random& random) { return random.pick({DType::kI32, DType::kI64}); }

Tensor random_indices(Random& random, const Ints& shape, int64_t size) {
  return random.tensor(random_index_type(random), shape, -static_cast<double>(size), static_cast<double>(size));
}

/// Indices [rows..., sizes.size()] into axes of these sizes.
Tensor random_index_rows(Random& random, Ints rows, IntSpan sizes) {
  Ints values;
  for (int64_t i = 0; i < product(rows); ++i) {
    for (const int64_t size : sizes) values.push_back(random.between(-size, size - 1));
  }
  rows.push_back(std::ssize(sizes));
  return Tensor::of(random_index_type(random), rows, values);
}

template <typename Scatter>
void check_scatter(Random& random, Scatter scatter, const Ints& shape, const Tensor& indices, const Ints& updated) {
  scatter.fn = static_cast<ScatterFn>(random.between(0, 4));
  const DType dtype = random.pick({DType::kF32, DType::kF32, DType::kI64, DType::kU8});
  const double bound = dtype == DType::kF32 ? 1 : 100;
  check(scatter, {random.tensor(dtype, shape, -bound, bound), indices, random.tensor(dtype, updated, -bound, bound)},
        kSummed);
}

TEST(Elements, AreGatheredAndScatteredAlongAnyAxis) {
  for_each_seed(150, [](Random& random) {
    const int64_t rank = random.between(1, 3);
    const int64_t axis = random.between(0, rank - 1);
    Ints shape = random.shape(rank, 35);
    Ints taken = shape;
    for (int64_t& size : taken) size = random.chance(0.7) ? size : random.between(0, size);
    shape[axis] = random.positive_size(35);
    taken[axis] = random.size(35);
    const Tensor indices = random_indices(random, taken, shape[axis]);
    check(op::GatherElements{axis}, {random.any_tensor(shape), indices});
    check_scatter(random, op::ScatterElements{axis}, shape, indices, taken);
  });
}

TEST(Rows, AreGatheredAndScatteredAtAnyDepth) {
  for_each_seed(150, [](Random& random) {
    Ints indexed(random.between(0, 2));
    for (int64_t& size : indexed) size = random.positive_size(7);
    const Ints batch = random.shape(random.pick({0, 0, 1, 2}), 4);
    const Ints outer = random.shape(random.between(0, 2), 12);
    const Ints rest = random.shape(random.between(0, 2), 9);
    const auto join = [](Ints a, const Ints& b) {
      a.insert(a.end(), b.begin(), b.end());
      return a;
    };
    check(op::GatherNd{std::ssize(batch)}, {random.any_tensor(join(batch, join(indexed, rest))),
                                            random_index_rows(random, join(batch, outer), indexed)});
    check_scatter(random, op::ScatterNd{}, join(indexed, rest), random_index_rows(random, outer, indexed),
                  join(outer, rest));
  });
}

TEST(Indices, AreRefusedOutOfRange) {
  Random random(0);
  const Tensor x = random.floats({5, 1});
  const Tensor updates = random.floats({2, 1});
  for (const int64_t index : {5, -6}) {
    const Tensor indices = Tensor::of(DType::kI64, {2, 1}, Ints{0, index});
    const std::string message = "index " + std::to_string(index) + " is out of range for an axis of size 5";
    check_refused(op::GatherElements{}, {x, indices}, message);
    check_refused(op::GatherNd{}, {x, indices}, message);
    check_refused(op::EmbeddingBag{}, {x, indices}, message);
    check_refused(op::ScatterElements{}, {x, indices, updates}, message);
    check_refused(op::ScatterNd{}, {x, indices, updates}, message);
  }
}

TEST(EmbeddingBag, TakesBagsOfAnySize) {
  for_each_seed(100, [](Random& random) {
    const int64_t entries = random.positive_size(50);
    check(op::EmbeddingBag{random.pick({ReduceFn::kSum, ReduceFn::kMean, ReduceFn::kMin, ReduceFn::kMax})},
          {random.floats({entries, random.size(90)}),
           random_indices(random, random.shape(random.between(1, 3), 12), entries)},
          kSummed);
  });
}

TEST(NonZero, ListsPositionsInOrder) {
  for_each_seed(80, [](Random& random) {
    const Ints shape = random.shape(random.between(0, 3), 25);
    const double density = random.pick({0.01, 0.5, 1.0});
    Ints truths(product(shape));
    for (int64_t& truth : truths) truth = random.chance(density) ? 1 : 0;
    check(op::NonZero{std::ranges::count(truths, 1)}, {Tensor::of(DType::kBool, shape, truths)});
  });
}

}  // namespace
}  // namespace stretto::test
