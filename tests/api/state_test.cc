// A model's variables, and ports without a type, through the C++ interface.
#include <array>
#include <thread>

#include "support.h"

namespace stretto::test {
namespace {

using testing::ElementsAre;

class ApiState : public testing::Test {
 protected:
  // Appends a value to those that the engine has seen, and gives them all.
  static std::vector<float> append(const Engine& engine, float value, int64_t index = 0) {
    return values_of(engine.run({floats({1}, {value}), Tensor::wrap(DType::kInt64, {1}, &index)})[0]);
  }

  const Engine engine_ = Engine::load(STRETTO_FIXTURES "/history.pt");
};

TEST_F(ApiState, BelongsToOneCloneUntilItIsReset) {
  EXPECT_THAT(append(engine_, 1), ElementsAre(0, 1));
  EXPECT_THAT(append(engine_.clone(), 5), ElementsAre(0, 5));
  EXPECT_THAT(append(engine_, 2), ElementsAre(0, 1, 2));
  engine_.reset();
  EXPECT_THAT(append(engine_, 3), ElementsAre(0, 3));
}

TEST_F(ApiState, SharesNoMemoryWithABufferOfTheCallers) {
  const int64_t index = 0;
  std::array results = {floats({2}, {}), Tensor()};
  engine_.run({floats({1}, {1}), Tensor::wrap(DType::kInt64, {1}, &index)}, results);
  std::ranges::fill(results[0].values<float>(), 9);
  EXPECT_THAT(append(engine_, 2), ElementsAre(0, 1, 2));
}

TEST_F(ApiState, ConcurrentRunsTakeTurns) {
  constexpr int kThreads = 4;
  constexpr int kRuns = 25;
  {
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int run = 0; run < kRuns; ++run) append(engine_, 1);
      });
    }
  }
  EXPECT_EQ(std::ranges::count(append(engine_, 2), 1), kThreads * kRuns);
}

TEST(ApiUntypedPort, IsDescribedAnewAfterARun) {
  const Engine engine = Engine::load(STRETTO_FIXTURES "/twice.pt");
  const Port& before = engine.outputs()[0];
  engine.run({Tensor::zeros(DType::kInt32, {2, 3})});
  EXPECT_FALSE(before.typed);
  EXPECT_FALSE(engine.inputs()[0].typed);
  EXPECT_TRUE(engine.outputs()[0].typed);
  EXPECT_EQ(engine.outputs()[0].dtype, DType::kInt32);
}

}  // namespace
}  // namespace stretto::test
