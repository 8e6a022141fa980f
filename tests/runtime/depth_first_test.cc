// Runs of layers that go a line at a time.
#include "runtime/depth_first.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "runtime/profile.h"
#include "runtime/runner.h"

namespace stretto::test {
namespace {

using testing::ElementsAre;

/// Sees every result, and so makes each layer run whole.
class Onlooker final : public Observer {
 public:
  bool wants_elements() const override { return true; }
  void before_plan(const Plan& plan) override { arena_bytes = plan.arena_bytes; }
  void after_node(const Visit& /*visit*/) override {}

  int64_t arena_bytes = 0;
};

Tensor picture(Ints shape) {
  Floats values(product(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i) * 0.37F);
  return floats(std::move(shape), values);
}

size_t deepest_run(const Runner& run, const Tensor& x) {
  return std::ranges::max(run.program().prepare(std::vector{&x})->steps, {}, &Plan::Step::depth).depth;
}

constexpr std::string_view kInvertedResidual = R"(
    input x: f32[N, H, W, 2]
    a = conv(x, f32[64, 2, 1, 1] random, f32[64] random, window={kernel=[1, 1]}, activation=relu)
    b = conv(a, f32[64, 1, 3, 3] random, window={kernel=[3, 3], pad_before=[1, 1], pad_after=[1, 1]}, groups=64)
    output y = conv(b, f32[2, 64, 1, 1] random, f32[2] random, x, window={kernel=[1, 1]}))";

TEST(DepthFirst, AgreesWithTheReference) {
  const Tensor x = picture({2, 48, 45, 2});
  Runner run(kInvertedResidual);
  ASSERT_EQ(deepest_run(run, x), 3);
  const Floats expected = Runner(kInvertedResidual, {make_backends({"reference"})})({x})[0].to_vector<float>();
  EXPECT_THAT(run({x})[0].to_vector<float>(), testing::Pointwise(testing::FloatNear(1e-4F), expected));
}

TEST(DepthFirst, KeepsOnlyAFewLinesOfTheImagesInBetween) {
  const Tensor x = picture({1, 128, 64, 2});
  Runner run(kInvertedResidual);
  Onlooker whole;
  run({x}, &whole);
  EXPECT_GE(whole.arena_bytes, 2 * 128 * 64 * 64 * 4);
  EXPECT_LT(run.program().prepare(std::vector{&x})->arena_bytes, 5 * 64 * 64 * 4);
}

TEST(DepthFirst, LeavesWholeWhatIsSmallOrHasAnotherUse) {
  EXPECT_EQ(deepest_run(Runner(kInvertedResidual), picture({1, 30, 30, 2})), 1);
  const Runner with_outputs(std::string(kInvertedResidual) + " output c = a  output d = neg(b)");
  EXPECT_EQ(deepest_run(with_outputs, picture({1, 128, 64, 2})), 1);
}

TEST(DepthFirst, LeavesWholeWhatAReshapeCutsIntoOtherLines) {
  const Runner run(R"(
    input x: f32[1, 128, 64, 2]
    a = reshape(conv(x, f32[64, 2, 1, 1] random, window={kernel=[1, 1]}), shape=[1, 64, 128, 64])
    output y = pool(a, window={kernel=[2, 2]}))");
  EXPECT_EQ(deepest_run(run, picture({1, 128, 64, 2})), 1);
}

TEST(DepthFirst, ProfilesEachLayer) {
  Profile profile;
  Runner run(kInvertedResidual);
  run({picture({1, 128, 64, 2})}, &profile);
  std::vector<std::string_view> kernels;
  for (const Profile::Entry& entry : profile.entries()) kernels.push_back(entry.kernel);
  EXPECT_THAT(kernels, ElementsAre("conv_pointwise", "conv_depthwise", "conv_pointwise"));
}

/// Layers of 32 channels, each with any window.
std::string random_layers(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  std::string text = "input v0: f32[N, H, W, 32]\n";
  const int count = 2 + below(9);
  for (int i = 0; i < count; ++i) {
    const int kind = below(6);
    const int height = kind < 2 ? 1 : 1 + below(kind == 2 ? 2 : 5);
    const int width = kind < 3 ? 1 : 1 + (2 * below(2));
    const int most_padding = kind < 2 ? 1 : 4;
    const std::string window = fmt::format(
        "window={{kernel=[{}, {}], strides=[{}, 1], dilations=[{}, 1], pad_before=[{}, {}], pad_after=[{}, 0]}}",
        height, width, i == 1 ? 1 + below(3) : 1, 1 + below(2), below(most_padding), width / 2, below(most_padding));
    text += kind == 5 ? fmt::format("v{} = pool(v{}, {})\n", i + 1, i, window)
                      : fmt::format("v{} = conv(v{}, f32[32, {}, {}, {}] random, {}, groups={}, activation=tanh)\n",
                                    i + 1, i, kind < 3 ? 32 : 1, height, width, window, kind < 3 ? 1 : 32);
  }
  return text + fmt::format("output y = v{}", count);
}

TEST(DepthFirst, GivesTheBitsOfWholeLayersConcurrently) {
  int deep = 0;
  for (int seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    const std::string text = random_layers(random);
    const Tensor x = picture({3, 100, 36, 32});
    Runner run(text, {make_backends({}), 1 + (seed % 3)});
    Onlooker whole;
    EXPECT_TRUE(run({x}) == run({x}, &whole)) << text;
    deep += deepest_run(run, x) > 1 ? 1 : 0;
  }
  EXPECT_GE(deep, 8);
}

TEST(DepthFirst, CutsARunAfterItsSmallestResultWhereThreadsWouldRepeatTooMuch) {
  const auto layer = [](int64_t line_bytes) { return Linewise{{1, 100, 100, 3, 1, 1}, 0, line_bytes, 1000}; };
  const std::array layers{layer(40'000), layer(20'000), layer(40'000), layer(40'000)};
  const std::vector run{layers.data(), &layers[1], &layers[2], &layers[3]};
  EXPECT_THAT(depth_first_runs(run, 2), ElementsAre(4));
  EXPECT_THAT(depth_first_runs(run, 4), ElementsAre(2, 2));
  EXPECT_THAT(depth_first_runs(run, 32), ElementsAre(1, 1, 1, 1));
}

}  // namespace
}  // namespace stretto::test
