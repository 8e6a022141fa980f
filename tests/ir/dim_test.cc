// Symbolic sizes: their simplifications and proofs must agree with plain arithmetic.
#include "ir/dim.h"

#include <algorithm>
#include <array>
#include <random>

#include "errors.h"
#include "ir/text.h"

namespace stretto {
namespace {

constexpr int kPoints = 48;

/// A Dim, and what plain arithmetic gives for the same expression at each point. None where it is undefined.
struct Expression {
  Dim dim;
  std::array<std::optional<int64_t>, kPoints> values;
};

int64_t floored(int64_t a, int64_t b) { return (a - (((a % b) + b) % b)) / b; }

class RandomDims : public testing::Test {
 protected:
  RandomDims() {
    for (int i = 0; i < kPoints; ++i) {
      const int64_t range = i < kPoints / 2 ? 3 : 40;
      points_[i] = {{"n", below(range)}, {"m", below(range)}, {"k", below(2 * range) - range}};
    }
  }

  Expression expression(int depth) {
    if (depth == 0) return leaf();
    const Expression a = expression(depth - 1);
    const Expression b = expression(static_cast<int>(below(depth)));
    using Result = std::optional<int64_t>;
    const auto make = [&](const Dim& dim, const std::function<Result(int64_t, int64_t)>& plain) {
      Expression result{dim, {}};
      for (int i = 0; i < kPoints; ++i) {
        if (a.values[i] && b.values[i]) result.values[i] = plain(*a.values[i], *b.values[i]);
      }
      return result;
    };
    switch (below(b.dim == 0 ? 8 : 12)) {
      case 0: return make(a.dim + b.dim, std::plus<>());
      case 1: return make(a.dim - b.dim, std::minus<>());
      case 2: return make(a.dim * b.dim, std::multiplies<>());
      case 3: return make(min(a.dim, b.dim), [](int64_t x, int64_t y) { return std::min(x, y); });
      case 4: return make(max(a.dim, b.dim), [](int64_t x, int64_t y) { return std::max(x, y); });
      case 5: return make(is_less(a.dim, b.dim), std::less<>());
      case 6: return make(is_equal(a.dim, b.dim), std::equal_to<>());
      case 7:
        return make(broadcast(a.dim, b.dim), [](int64_t x, int64_t y) {
          return x >= 0 && y >= 0 && (x == y || x == 1 || y == 1) ? Result(x == 1 ? y : x) : std::nullopt;
        });
      case 8:
        return make(ceil_div(a.dim, b.dim),
                    [](int64_t x, int64_t y) { return y != 0 ? Result(-floored(-x, y)) : std::nullopt; });
      default:
        return make(floor_div(a.dim, b.dim),
                    [](int64_t x, int64_t y) { return y != 0 ? Result(floored(x, y)) : std::nullopt; });
    }
  }

  std::array<Bindings, kPoints> points_;

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Expression leaf() {
    const std::array<Dim, 6> choices{Dim::symbol("n"),  Dim::symbol("n"), Dim::symbol("m"),
                                     Dim::integer("k"), 1 + below(4),     below(13) - 4};
    Expression result{choices[below(choices.size())], {}};
    for (int i = 0; i < kPoints; ++i) {
      result.values[i] = result.dim.is_constant() ? result.dim.value() : points_[i].at(*result.dim.symbol_name());
    }
    return result;
  }

  std::mt19937 random_{1};
};

TEST_F(RandomDims, EvaluateAsTheirExpressionsDo) {
  for (int trial = 0; trial < 10000; ++trial) {
    const Expression x = expression(1 + (trial % 4));
    for (int i = 0; i < kPoints; ++i) {
      if (!x.values[i]) continue;
      ASSERT_EQ(x.dim.evaluate(points_[i]), *x.values[i])
          << to_string(x.dim) << " at " << testing::PrintToString(points_[i]);
    }
  }
}

TEST_F(RandomDims, ProveOnlyWhatIsTrue) {
  int proofs = 0;
  for (int trial = 0; trial < 10000; ++trial) {
    const Expression a = expression(trial % 4);
    const Expression b = expression(trial % 3);
    const bool at_most = provably_at_most(a.dim, b.dim);
    const bool less = provably_less(a.dim, b.dim);
    const bool different = provably_different(a.dim, b.dim);
    proofs += at_most && !a.dim.is_constant() ? 1 : 0;
    for (int i = 0; i < kPoints; ++i) {
      if (!a.values[i] || !b.values[i]) continue;
      const int64_t gap = *b.values[i] - *a.values[i];
      ASSERT_TRUE((!at_most || gap >= 0) && (!less || gap > 0) && (!different || gap != 0) &&
                  (a.dim != b.dim || gap == 0))
          << to_string(a.dim) << " and " << to_string(b.dim) << " at " << testing::PrintToString(points_[i]);
    }
  }
  EXPECT_GT(proofs, 100);
}

TEST_F(RandomDims, ReadBackFromText) {
  for (int trial = 0; trial < 3000; ++trial) {
    const Dim dim = expression(1 + (trial % 4)).dim + Dim::symbol("z");  // No input may have a negative size.
    const Dim read = parse_graph("input x: f32[" + to_string(dim) + "]").inputs()[0]->size(0);
    ASSERT_EQ(to_string(read), to_string(dim));
  }
}

TEST(Dim, SimplifiesTheArithmeticOfModels) {
  const Dim n = Dim::symbol("n");
  const Dim h = Dim::symbol("h");
  EXPECT_EQ(to_string((n + 1) * (n - 1)), "n*n - 1");
  EXPECT_EQ(to_string(floor_div(768 * n * h, 64 * n)), "12*h");
  EXPECT_EQ(to_string(floor_div(floor_div(h - 1, 2) + 1 - 1, 2) + 1), "floor_div(h + 3, 4)");
  EXPECT_EQ(to_string(min(n, INT64_MAX)), "n");
  EXPECT_EQ(to_string(broadcast(min(n, 512), n)), "n");
  EXPECT_TRUE(provably_at_most(min(n, 1), n));
  EXPECT_FALSE(provably_less(0, n));
  EXPECT_FALSE(provably_at_most(0, Dim::integer("k")));
}

TEST(Dim, KeepsLayersOfSamePaddingFlat) {
  for (const int64_t kernel : {2, 3, 5}) {
    Dim size = Dim::symbol("h");
    for (int layer = 0; layer < 5; ++layer) {
      const Dim padding = max((ceil_div(size, 2) - 1) * 2 + kernel - size, 0);
      EXPECT_TRUE(provably_at_most(0, floor_div(padding, 2))) << to_string(padding);
      size = floor_div(size + padding - kernel, 2) + 1;
    }
    EXPECT_EQ(to_string(size), "floor_div(h + 31, 32)");
  }
}

TEST(Dim, ReportsWhatCannotBeComputed) {
  const Dim n = Dim::symbol("n");
  EXPECT_TRUE(fails_with("divided by 0", [&] { floor_div(1, n).evaluate({{"n", 0}}); }));
  EXPECT_TRUE(fails_with("must be fixed", [&] { n.value(); }));
  EXPECT_THROW((n * n).evaluate({{"n", kMaxSize}}), Error);
  EXPECT_TRUE(fails_with("more than", [&] {
    Dim x = n;
    for (int i = 0; i < 64; ++i) x = x * x + floor_div(x, n + 2);
  }));
}

}  // namespace
}  // namespace stretto
