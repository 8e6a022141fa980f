// Loading, describing and running a model through the C++ interface.
#include <array>
#include <fstream>
#include <iterator>
#include <thread>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "support.h"

namespace stretto::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::StartsWith;

constexpr const char* kModel = STRETTO_FIXTURES "/sum_and_difference.onnx";

class ApiEngine : public testing::Test {
 protected:
  const Engine engine_ = Engine::load(kModel);
  const Tensor a_ = floats({1, 2}, {5, 7});
  const Tensor b_ = floats({1, 2}, {1, 2});
};

TEST_F(ApiEngine, DescribesItself) {
  ASSERT_EQ(engine_.inputs().size(), 2U);
  ASSERT_EQ(engine_.outputs().size(), 2U);
  EXPECT_EQ(engine_.inputs()[1].name, "b");
  EXPECT_EQ(engine_.inputs()[1].dtype, DType::kFloat32);
  EXPECT_THAT(engine_.inputs()[1].shape.value(), ElementsAre(Dimension{.name = "n"}, Dimension{.size = 2}));
  EXPECT_EQ(engine_.outputs()[1].name, "difference");
  EXPECT_THAT(engine_.metadata(), Contains(Pair("author", "the tests")));
  EXPECT_THAT(engine_.summary(), HasSubstr("difference"));
  EXPECT_THAT(engine_.summary(ReportFormat::kJson), StartsWith("{"));
}

TEST_F(ApiEngine, TakesInputsByPositionOrName) {
  const std::vector<Tensor> outputs = engine_.run({a_, b_});
  EXPECT_THAT(outputs[0].shape(), ElementsAre(1, 2));
  EXPECT_THAT(values_of(outputs[0]), ElementsAre(6, 9));
  EXPECT_THAT(values_of(outputs[1]), ElementsAre(4, 5));
  EXPECT_THAT(values_of(engine_.run({{"b", b_}, {"a", a_}})[1]), ElementsAre(4, 5));
  EXPECT_THAT(values_of(engine_.run(outputs)[0]), ElementsAre(10, 14));
}

TEST_F(ApiEngine, TakesLimitsAndTimeouts) {
  using namespace std::chrono_literals;
  engine_.cancel();  // No run has begun.
  EXPECT_THAT(values_of(engine_.run({a_, b_}, 1h)[0]), ElementsAre(6, 9));
  EXPECT_THAT(([&] { engine_.run({a_, b_}, 0ms); }), fails_with(ErrorKind::kInvalidArgument, "at least 1 ms"));

  const Engine small = Engine::load(kModel, {.limits = {{"memory", 1 << 20}}});
  const Tensor large = Tensor::zeros(DType::kFloat32, {1 << 17, 2});
  EXPECT_THAT(([&] { small.run({large, large}); }), fails_with(ErrorKind::kLimit, "\"memory\""));
  EXPECT_THAT(values_of(small.run({a_, b_})[0]), ElementsAre(6, 9));
}

TEST_F(ApiEngine, FillsTheCallersOutputsAndMakesTheRest) {
  std::array<float, 2> difference{};
  std::array outputs = {Tensor(), Tensor::wrap(difference, {1, 2})};
  engine_.run({a_, b_}, outputs);
  EXPECT_THAT(values_of(outputs[0]), ElementsAre(6, 9));
  EXPECT_THAT(difference, ElementsAre(4, 5));
}

TEST_F(ApiEngine, RefusesAnOutputThatDoesNotFit) {
  for (const Tensor& wrong : {Tensor::zeros(DType::kFloat32, {2, 2}), Tensor::zeros(DType::kInt32, {1, 2}), a_}) {
    std::array outputs = {Tensor(), wrong};
    EXPECT_THAT([&] { engine_.run({a_, b_}, outputs); }, testing::ThrowsMessage<Error>(HasSubstr("difference")));
    EXPECT_FALSE(outputs[0]);
  }
}

TEST_F(ApiEngine, NamesTheInputAtFault) {
  constexpr auto kBad = ErrorKind::kBadInput;
  EXPECT_THAT([&] { engine_.run({{"a", a_}, {"c", b_}}); }, fails_with(kBad, "\"c\""));
  EXPECT_THAT([&] { engine_.run({{"a", a_}}); }, fails_with(kBad, "\"b\""));
  EXPECT_THAT([&] { engine_.run({a_, Tensor::zeros(DType::kInt64, {1, 2})}); }, fails_with(kBad, "int64"));
  EXPECT_THAT([&] { engine_.run({a_, floats({1, 3}, {})}); }, fails_with(kBad, "[1, 3]"));
  EXPECT_THROW(engine_.run({a_, Tensor()}), Error);
}

TEST_F(ApiEngine, CloneAndOutputsOutliveTheirEngine) {
  const Engine clone = Engine::load(kModel).clone();
  const Tensor sum = clone.clone().run({a_, b_})[0];
  EXPECT_THAT(values_of(sum), ElementsAre(6, 9));
}

TEST_F(ApiEngine, LoadsBytesThatThenGoAway) {
  std::ifstream file(kModel, std::ios::binary);
  std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  const Engine engine = Engine::load_memory(std::as_bytes(std::span(bytes)));
  std::ranges::fill(bytes, 0);
  EXPECT_THAT(values_of(engine.run({a_, b_})[0]), ElementsAre(6, 9));
}

TEST_F(ApiEngine, FollowsItsOptions) {
  const Engine engine = Engine::load(kModel, {.backend = "reference",
                                              .threads = 1,
                                              .inputs = {"b", "a"},
                                              .outputs = {"difference"},
                                              .shapes = {{"a", {1, 2}}},
                                              .plan_cache_capacity = 1,
                                              .disabled_rules = {"all"}});
  EXPECT_THAT(engine.inputs()[1].shape.value(), ElementsAre(Dimension{.size = 1}, Dimension{.size = 2}));
  EXPECT_THAT(values_of(engine.run({b_, a_}).at(0)), ElementsAre(4, 5));
}

TEST_F(ApiEngine, Profiles) {
  EXPECT_THAT(engine_.profile({a_, b_}, 2), HasSubstr("ms"));
  EXPECT_THAT(engine_.profile({{"a", a_}, {"b", b_}}, 1, ReportFormat::kJson), StartsWith("{"));
}

#if defined(__x86_64__)
TEST_F(ApiEngine, LeavesTheFloatingPointModeAsFound) {
  constexpr unsigned kStatusFlags = 0x3f;
  constexpr unsigned kFlushDenormals = 0x8040;
  const unsigned original = _mm_getcsr();
  for (const unsigned mode : {original & ~kFlushDenormals, original | kFlushDenormals}) {
    _mm_setcsr(mode);
    Engine::load(kModel).run({a_, b_});
    EXPECT_EQ(_mm_getcsr() & ~kStatusFlags, mode & ~kStatusFlags);
  }
  _mm_setcsr(original);
}
#endif

TEST(ApiLoad, NamesTheCauseOfAFailure) {
  constexpr auto kWrong = ErrorKind::kInvalidArgument;
  EXPECT_THAT([] { Engine::load("absent.onnx"); }, fails_with(ErrorKind::kInvalidModel, "absent.onnx"));
  EXPECT_THAT([] { Engine::load(kModel, {.backend = "abacus"}); }, fails_with(kWrong, "abacus"));
  EXPECT_THAT([] { Engine::load(kModel + std::string(1, '\0') + "x"); }, fails_with(kWrong, "NUL"));
  EXPECT_THAT(backends(), testing::IsSupersetOf({"cpu", "reference"}));
}

TEST(ApiConcurrency, ThreadsAndClonesWithDifferentShapesGiveTheirOwnResults) {
  const Engine engine = Engine::load(kModel, {.threads = 2, .plan_cache_capacity = 3});
  const auto work = [&](int id) {
    const Engine clone = engine.clone();
    for (int64_t step = 0; step < 20; ++step) {
      const int64_t rows = 1 + (step + id) % 5 * 5000;
      const std::vector<float> values(2 * rows, static_cast<float>(id));
      const Tensor input = Tensor::wrap(values, {rows, 2});
      const Tensor sum = (step % 2 ? engine : clone).run({input, input})[0];
      EXPECT_THAT(sum.shape(), ElementsAre(rows, 2));
      EXPECT_EQ(std::ranges::count(sum.values<float>(), static_cast<float>(2 * id)), 2 * rows);
    }
  };
  std::vector<std::jthread> threads;
  for (int id = 1; id <= 4; ++id) threads.emplace_back(work, id);
}

}  // namespace
}  // namespace stretto::test
