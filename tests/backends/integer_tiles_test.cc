// What a device's integer product does beyond the host's: wide reads, batches of weights, and parameters for each row.
#include "backends/windows.h"

namespace stretto::test {
namespace {

Tensor bytes(Random& random, DType dtype, Ints shape) {
  return random.tensor(dtype, std::move(shape), dtype == DType::kI8 ? -128 : 0, dtype == DType::kI8 ? 128 : 256);
}

template <typename Product>
void check_exact(Random& random, const Product& product, const Ints& x, const Ints& w, const Ints& w_zero) {
  const DType left = random.pick({DType::kI8, DType::kU8});
  const DType right = random.pick({DType::kI8, DType::kU8});
  check_on_devices(
      op::Quantized{product, 2, DType::kI32},
      {bytes(random, left, x), bytes(random, right, w), {}, bytes(random, left, {}), {}, bytes(random, right, w_zero)},
      kExact);
}

TEST(IntegerTiles, MultiplyBatchesThatBroadcast) {
  for_each_seed(12, [](Random& random) {
    const op::MatMul matmul{.transpose_b = random.chance(0.5)};
    const int64_t k = random.pick({0, 16, 21, 80, 128});
    const int64_t n = random.positive_size(70);
    const Ints x{random.pick({1, 2}), random.pick({1, 3}), random.positive_size(140), k};
    check_exact(random, matmul, x, matmul.transpose_b ? Ints{3, n, k} : Ints{3, k, n}, {});
  });
}

TEST(IntegerTiles, ReadSixteenChannelsAtOnce) {
  for_each_seed(12, [](Random& random) {
    const int64_t groups = random.between(1, 2);
    const int64_t channels = 16 * random.between(1, 3);
    const auto [window, image] = random_window(random, 2, groups * channels);
    const int64_t outputs = groups * random.positive_size(70);
    check_exact(random, op::Conv{window, groups}, image, {outputs, channels, window.kernel[0], window.kernel[1]},
                {outputs, 1, 1, 1});
  });
}

TEST(IntegerTiles, TakeParametersForEachRowOrColumnInTheEpilogue) {
  for_each_seed(8, [](Random& random) {
    const Ints y{2, 5, 9};
    std::vector inputs{bytes(random, DType::kU8, {2, 5, 32}), bytes(random, DType::kI8, {2, 32, 9}),
                       bytes(random, DType::kI8, {9}), bytes(random, DType::kU8, y)};
    const auto add_parameters = [&](DType dtype, const Ints& shape) {
      inputs.insert(inputs.end(), {random.floats(shape, 0.01, 0.02), bytes(random, dtype, shape)});
    };
    add_parameters(DType::kU8, {2, 5, 1});
    add_parameters(DType::kI8, {9});
    add_parameters(DType::kI8, {9});
    add_parameters(DType::kU8, random.pick<Ints>({{9}, {2, 5, 1}}));
    check_on_devices(op::Quantized{op::MatMul{}, 4}, inputs, kSummed);
  });
}

}  // namespace
}  // namespace stretto::test
