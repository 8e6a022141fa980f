// Matrix products, convolution, pooling and attention.
#include <limits>

#include "backends/harness.h"
#include "backends/windows.h"

namespace stretto::test {
namespace {

Ints with_matrix(Ints leading, int64_t rows, int64_t columns) {
  leading.insert(leading.end(), {rows, columns});
  return leading;
}

void check_matmul(Random& random, const Ints& left, const Ints& right, int64_t rows, int64_t depth, int64_t columns) {
  const bool transposed = random.chance(0.5);
  check_product(random, op::MatMul{transposed}, random.floats(with_matrix(left, rows, depth)),
                random.floats(transposed ? with_matrix(right, columns, depth) : with_matrix(right, depth, columns)));
}

TEST(MatMul, TakesEveryTileShape) {
  for_each_seed(
      200, [](Random& random) { check_matmul(random, {}, {}, random.size(20), random.size(20), random.size(140)); });
}

TEST(MatMul, BroadcastsLeadingAxes) {
  for_each_seed(100, [](Random& random) {
    const Ints batch = random.shape(random.between(1, 3), 4);
    check_matmul(random, random.narrowed(batch), random.narrowed(batch), random.size(9), random.size(9),
                 random.size(20));
  });
}

TEST(MatMul, SpansSeveralBlocks) {
  Random random(0);
  check_matmul(random, {}, {}, 601, 23, 19);
  check_matmul(random, {}, {}, 13, 1301, 35);
  check_matmul(random, {}, {}, 7, 17, 1109);
  check_matmul(random, {}, {}, 301, 9, 530);
}

TEST(MatMul, KeepsFullPrecisionAndNan) {
  const Tensor x = Tensor::of<float>(DType::kF32, {2, 2}, {1.001F, 0, std::numeric_limits<float>::quiet_NaN(), 1});
  check(op::MatMul{false, op::kRelu}, {x, Tensor::of<float>(DType::kF32, {2, 2}, {1, 0, 0, 1})});
}

void check_conv(Random& random, int64_t rank, int64_t groups, int64_t inputs, int64_t outputs) {
  const auto [window, image] = random_window(random, rank, groups * inputs);
  Ints weights{groups * outputs, inputs};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  check_product(random, op::Conv{window, groups}, random.floats(image), random.floats(weights));
}

TEST(Conv, Dense) {
  for_each_seed(
      120, [](Random& random) { check_conv(random, random.pick({1, 2, 2, 3}), 1, random.size(9), random.size(35)); });
}

TEST(Conv, Grouped) {
  for_each_seed(60, [](Random& random) {
    check_conv(random, random.between(1, 2), random.between(2, 4), random.positive_size(5), random.between(2, 19));
  });
}

TEST(Conv, InGroupsOfFourOrEight) {
  for_each_seed(24, [](Random& random) {
    const int64_t size = random.pick({4, 8});
    check_conv(random, random.between(1, 2), random.between(2, 11), size, size);
  });
}

TEST(Conv, DepthwiseOnWholeRows) {
  for_each_seed(60, [](Random& random) {
    const int64_t kernel = random.pick({3, 5, 7});
    const int64_t stride = random.between(1, 2);
    const int64_t channels = random.between(16, 35);
    const auto pad = [&] { return Shape{1, random.chance(0.5) ? kernel / 2 : random.between(0, (kernel / 2) + 1)}; };
    const op::Window window{{3, kernel}, {stride, stride}, {1, 1}, pad(), pad()};
    const int64_t width = random.between(7, random.pick({9, 18, 40}));
    check_product(random, op::Conv{window, channels}, random.floats({1, 3, width, channels}),
                  random.floats({channels, 1, 3, kernel}));
  });
}

TEST(Conv, Depthwise) {
  for_each_seed(120, [](Random& random) {
    check_conv(random, random.pick({1, 2, 2, 3}), random.between(2, random.pick({20, 150})), 1, 1);
  });
}

TEST(Conv, SpansSeveralBlocks) {
  Random random(0);
  const op::Window same{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  check_product(random, op::Conv{same}, random.floats({1, 5, 4, 150}), random.floats({21, 150, 3, 3}));
  check_product(random, op::Conv{same}, random.floats({2, 27, 25, 3}), random.floats({17, 3, 3, 3}));
  check_product(random, op::Conv{same, 40}, random.floats({2, 27, 25, 40}), random.floats({40, 1, 3, 3}));
}

// Wide 3 x 3 layers may take Winograd's method, with either size of tile.
TEST(Conv, WideThreeByThree) {
  for_each_seed(24, [](Random& random) {
    const auto pad = [&] { return Shape{random.between(0, 2), random.between(0, 2)}; };
    const int64_t inputs = random.between(16, 40);
    const int64_t most = random.pick({6, 12, 34});
    check_product(random, op::Conv{{{3, 3}, {1, 1}, {1, 1}, pad(), pad()}},
                  random.floats({random.between(1, 2), random.between(3, most), random.between(3, most), inputs}),
                  random.floats({random.between(16, 40), inputs, 3, 3}));
  });
}

// In 16 bits, a layer with so many filters stores them transformed.
TEST(Conv, WiderThreeByThree) {
  Random random(0);
  const op::Window same{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  for (const int64_t side : {6, 16}) {
    check_product(random, op::Conv{same}, random.floats({1, side, side, 120}), random.floats({140, 120, 3, 3}));
  }
}

TEST(Pool, TakesAnyWindow) {
  for_each_seed(200, [](Random& random) {
    const auto [window, image] = random_window(random, random.pick({1, 2, 2, 3}), random.size(random.pick({9, 80})));
    op::Pool pool{random.pick({op::PoolFn::kMax, op::PoolFn::kAverage}), window};
    if (random.chance(0.5)) {
      pool.counted_before = window.pad_before;
      for (const Dim& pad : window.pad_after) pool.counted_after.emplace_back(random.between(0, pad.value()));
    }
    check(pool, {random.floats(image)}, kSummed);
  });
}

void check_attention(Random& random, int64_t queries, int64_t keys) {
  const op::Attention attention{0.3F, random.chance(0.5), random.chance(0.5)};
  const int64_t batch = random.size(2);
  const int64_t groups = random.between(1, 2);
  const int64_t heads = groups * random.between(1, 2);
  const int64_t features = random.positive_size(20);
  const auto keys_of = [&](int64_t width) {
    return random.floats(attention.kv_heads_first ? Ints{batch, groups, keys, width}
                                                  : Ints{batch, keys, groups, width});
  };
  check(attention,
        {random.floats({batch, queries, heads, features}), keys_of(features), keys_of(random.size(35)),
         random.maybe_floats(random.narrowed({batch, heads, queries, keys}))},
        kSummed);
}

TEST(Attention, TakesAnySizesLayoutAndMask) {
  for_each_seed(100, [](Random& random) { check_attention(random, random.size(20), random.size(40)); });
}

TEST(Attention, SpansSeveralBlocks) {
  for_each_seed(3, [](Random& random) { check_attention(random, 101, 450); });
}

TEST(Attention, GivesNanOrZeroForAFullyMaskedRow) {
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  Random random(0);
  const Tensor x = random.floats({1, 2, 1, 4});
  const Tensor mask = Tensor::of<float>(DType::kF32, {2, 2}, {kMasked, kMasked, 0, kMasked});
  for (const bool zero : {false, true}) check(op::Attention{1, false, zero}, {x, x, x, mask}, kSummed);
  const Tensor nan = Tensor::of(DType::kF32, x.shape(), std::vector(8, std::numeric_limits<float>::quiet_NaN()));
  check(op::Attention{1, false, true}, {nan, x, x, mask}, kSummed);
}

}  // namespace
}  // namespace stretto::test
