// Plans, their cache, and how nodes are shared out among back ends.
#include <gmock/gmock.h>

#include <map>
#include <thread>

#include "ir/errors.h"
#include "runtime/profile.h"
#include "runtime/runner.h"

namespace stretto::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

/// The reference back end, restricted to some operators, and counting what it is asked to do.
class Spy final : public Backend {
 public:
  explicit Spy(std::vector<std::string> refused = {}) : refused_(std::move(refused)) {}

  std::string_view name() const override { return "spy"; }

  std::optional<Kernel> lower(const Node& node) override {
    const std::string op = stretto::name(node.op());
    if (std::ranges::count(refused_, op) > 0) return std::nullopt;
    return Kernel{[this, op, plan = reference_->lower(node)->plan](const Site& site) -> Call {
      ++plans[op];
      return {"spy", [this, op, run = plan(site).run](const Frame& frame) {
                ++runs[op];
                run(frame);
              }};
    }};
  }

  std::map<std::string, int> plans;
  std::map<std::string, int> runs;

 private:
  std::vector<std::string> refused_;
  std::shared_ptr<Backend> reference_ = make_backends({"reference"})[0];
};

Tensor zeros(int64_t count) { return Tensor::zeros(DType::kF32, {count}); }

TEST(Program, GivesEachOutputItsOwnMemory) {
  Runner run(R"(
    input x: f32[N]
    y = neg(x)
    output a = y
    output b = reshape(y, shape=[N, 1])
    output c = x
    output d = f32[2] {7, 8})");
  const Tensor x = floats({2}, {1, 2});
  const std::vector<Tensor> first = run({x});
  EXPECT_THAT(first, ElementsAre(floats({2}, {-1, -2}), floats({2, 1}, {-1, -2}), x, floats({2}, {7, 8})));
  EXPECT_NE(first[0].bytes(), first[1].bytes());
  EXPECT_NE(first[2].bytes(), x.bytes());
  EXPECT_NE(first[3].bytes(), run({x})[3].bytes());
}

TEST(Program, KeepsAValueAliveThroughItsReshapes) {
  Runner run(R"(
    input x: f32[4]
    a = reshape(neg(x), shape=[2, 2])
    b = abs(mul(add(x, 10), 2))
    output y = add(reshape(b, shape=[2, 2]), a))");
  EXPECT_EQ(run({floats({4}, {1, 2, 3, 4})})[0], floats({2, 2}, {21, 22, 23, 24}));
}

TEST(Program, TakesEmptyTensors) {
  Runner run(R"(
    input x: f32[N]
    output y = concat(exp(x), reduce(neg(x), axes=[0])))");
  EXPECT_EQ(run({zeros(0)})[0].to_vector<float>(), Floats{0});
}

TEST(Program, ComputesWhatFollowsFromSizesOncePerPlan) {
  const auto spy = std::make_shared<Spy>();
  Runner run(R"(
    input x: f32[N]
    output y = add(x, cast(iota(count=N), to=f32)))",
             {{spy}});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(run({zeros(3)})[0], floats({3}, {0, 1, 2}));
  EXPECT_THAT(spy->runs, ElementsAre(Pair("add", 3), Pair("cast", 1), Pair("iota", 1)));

  for (int i = 0; i < 2; ++i) EXPECT_EQ(run({zeros(100'000)})[0].to_vector<float>().back(), 99'999);
  EXPECT_EQ(spy->runs["iota"], 3) << "a large table is not kept with the plan";
}

TEST(Program, EvictsTheLeastRecentlyUsedPlan) {
  const auto spy = std::make_shared<Spy>();
  Runner run("input x: f32[N]\n output y = neg(x)", {{spy}, 1, 2});
  for (const int64_t size : {1, 2, 1, 3, 1}) run({zeros(size)});
  EXPECT_EQ(spy->plans["neg"], 3);
  run({zeros(2)});
  EXPECT_EQ(spy->plans["neg"], 4);
}

TEST(Program, DecomposesAFusedNodeAndPassesOnWhatIsLeft) {
  const auto spy = std::make_shared<Spy>(std::vector<std::string>{"softmax", "exp"});
  Runner run("input x: f32[N]\n output y = softmax(x)", {{spy, make_backends({"reference"})[0]}});
  EXPECT_EQ(run({zeros(4)})[0], floats({4}, {0.25, 0.25, 0.25, 0.25}));
  std::vector<std::string> elsewhere;
  run.program().for_each_node([&](const Node& node, const Backend* backend) {
    if (backend != spy.get()) elsewhere.push_back(name(node.op()));
  });
  EXPECT_THAT(elsewhere, ElementsAre("exp"));
}

TEST(Program, RefusesANodeThatNoBackEndTakes) {
  const auto spy = std::make_shared<Spy>(std::vector<std::string>{"exp"});
  EXPECT_TRUE(fails_with("no back end runs exp on float32 [2]",
                         [&] { Runner("input x: f32[2]\n output y = exp(x)", {{spy}}); }));
}

TEST(Program, ChecksShapesWhenItPlansAndStaysUsable) {
  Runner run("input x: f32[N], y: f32[M]\n output z = add(x, y)");
  EXPECT_TRUE(fails_with("the shapes [2] and [3] do not broadcast", [&] { run({zeros(2), zeros(3)}); }));
  EXPECT_EQ(run({zeros(1), zeros(3)})[0], zeros(3));
}

TEST(Program, ReportsAnImpossibleAllocationAndStaysUsable) {
  Runner run(R"(
    input x: f32[N]
    output y = reduce(expand(x, shape=[N, N, N]), axes=[0, 1, 2]))");
  EXPECT_TRUE(fails_with("out of memory", [&] { run({zeros(100'000)}); }));
  EXPECT_EQ(run({floats({2}, {1, 2})})[0], floats({1, 1, 1}, {12}));
}

TEST(Program, ProfilesEachNode) {
  Runner run("input x: f32[N, 3]\n output y = tanh(matmul(x, f32[3, 5] random))");
  Profile profile;
  for (int i = 0; i < 2; ++i) run({Tensor::zeros(DType::kF32, {7, 3})}, &profile);
  ASSERT_EQ(profile.entries().size(), 2);
  EXPECT_EQ(profile.entries()[0].kernel, "matmul");
  EXPECT_EQ(profile.entries()[0].flops, 2 * (2 * 7 * 3 * 5));
  EXPECT_EQ(name(profile.entries()[1].node->op()), "tanh");
}

TEST(Program, ConcurrentRunsGiveTheBitsOfOneThread) {
  constexpr std::string_view kText = R"(
    input seed: f32[N, 1]
    x = sin(mul(add(seed, cast(reshape(iota(count=N), shape=[N, 1]), to=f32)), f32[96] random))
    output y = softmax(matmul(layer_norm(x), f32[96, 200] random, activation=gelu), axis=1))";
  Runner serial(kText);
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
  for (int64_t rows = 1; rows < 200; rows += 33) {
    expected.push_back(serial({inputs.emplace_back(Tensor::zeros(DType::kF32, {rows, 1}))})[0]);
  }
  for (const int threads : {1, 2, 5}) {
    Runner shared(kText, {make_backends({}), threads, 2});
    std::vector<std::jthread> callers;
    for (size_t caller = 0; caller < 3; ++caller) {
      callers.emplace_back([&, caller] {
        for (size_t i = caller; i < caller + 20; ++i) {
          EXPECT_EQ(shared({inputs[i % inputs.size()]})[0], expected[i % inputs.size()]);
        }
      });
    }
  }
}

}  // namespace
}  // namespace stretto::test
