#include "backends/random.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace stretto::test {

int64_t Random::between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }

bool Random::chance(double probability) { return static_cast<double>(between(0, 999)) < probability * 1000; }

int64_t Random::size(int64_t most) { return chance(0.04) ? 0 : positive_size(most); }

int64_t Random::positive_size(int64_t most) { return chance(0.15) ? 1 : between(1, most); }

Ints Random::shape(int64_t rank, int64_t most) {
  Ints sizes(rank);
  for (int64_t& value : sizes) value = size(most);
  return sizes;
}

Ints Random::permutation(int64_t rank) {
  Ints order = iota(0, rank);
  for (int64_t i = rank; i-- > 1;) std::swap(order[i], order[between(0, i)]);
  return order;
}

Ints Random::narrowed(Ints shape) {
  for (int64_t& value : shape) value = chance(0.3) ? 1 : value;
  if (chance(0.3)) shape.erase(shape.begin(), shape.begin() + between(0, std::ssize(shape)));
  return shape;
}

Tensor Random::tensor(DType dtype, Ints shape, double low, double high) {
  std::vector<double> values(product(shape));
  for (double& value : values) {
    value = low + ((high - low) * std::ldexp(static_cast<double>(engine_() >> 11), -53));
    if (!is_float(dtype)) value = std::floor(value);
  }
  return Tensor::of(dtype, std::move(shape), values);
}

Tensor Random::any_tensor(Ints shape) {
  return tensor(pick({DType::kF32, DType::kF32, DType::kI64, DType::kU8, DType::kF16}), std::move(shape), 0, 250);
}

void for_each_seed(int count, const std::function<void(Random&)>& body) {
  for (int seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Random random(seed);
    body(random);
  }
}

}  // namespace stretto::test
