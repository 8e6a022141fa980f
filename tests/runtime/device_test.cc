// Programs on a device: what crosses to it and back, and what is recorded.
#include <gmock/gmock.h>

#include "ir/errors.h"
#include "runtime/mock_device.h"
#include "runtime/runner.h"

namespace stretto::test {
namespace {

class OnDevice : public testing::Test {
 protected:
  void load(std::string_view text) {
    const Backends host = make_backends({"reference"});
    runner_.emplace(text, ProgramOptions{{std::make_shared<MockBackend>(device_), host[0]}});
    reference_.emplace(text, ProgramOptions{host});
  }

  /// Checks the results, and returns what the device was asked to do.
  std::string run(const std::vector<Tensor>& inputs) {
    EXPECT_EQ((*runner_)(inputs), (*reference_)(inputs));
    return device_->take_log();
  }

  std::shared_ptr<MockDevice> device_ = std::make_shared<MockDevice>();
  std::optional<Runner> runner_;
  std::optional<Runner> reference_;
  const Tensor x_ = floats({2, 2}, {1, -2, 3, 0.5F});
};

TEST_F(OnDevice, LaunchesANewShapeDirectlyAndReplaysARepeatedOne) {
  load("input x: f32[N, 2] input z: f32[N, 2] output y = add(exp(neg(x)), z)");
  EXPECT_EQ(run({x_, x_}), "upload upload neg exp add download");
  EXPECT_EQ(run({x_, x_.copy()}), "upload upload replay download");
  EXPECT_EQ(run({floats({1, 2}, {1, 2}), floats({1, 2}, {3, 4})}), "upload upload neg exp add download");
  EXPECT_EQ(run({floats({2, 2}, {4, 3, 2, 1}), x_}), "upload upload replay download");
}

TEST_F(OnDevice, UploadsAConstantOnceForAllPlans) {
  load("input x: f32[N, 2] output y = matmul(x, f32[2, 2] random)");
  EXPECT_EQ(run({x_}), "upload upload matmul download");
  EXPECT_EQ(run({floats({1, 2}, {1, 2})}), "upload matmul download");
}

TEST_F(OnDevice, ComputesWhatFollowsFromSizesWithThePlan) {
  load("input x: f32[2, N] output y = add(x, cast(iota(count=N)))");
  EXPECT_EQ(run({x_}), "upload upload add download");
  EXPECT_EQ(run({x_}), "upload replay download");
}

TEST_F(OnDevice, BringsAValueOverOnceHoweverManyNeedIt) {
  load("input x: f32[2, 2] a = matmul(x, x) b = sin(a) output y = matmul(b, b), a, z = sin(a)");
  EXPECT_EQ(run({x_}), "upload matmul download upload matmul download");
}

TEST_F(OnDevice, LeavesLightNodesAmongTheHostsToTheHost) {
  load("input x: f32[2, 2] output y = abs(sin(exp(sin(neg(matmul(x, x))))))");
  EXPECT_EQ(run({x_}), "upload matmul neg download");
}

TEST_F(OnDevice, CutsWhereTheFewestValuesCross) {
  load(R"(input x: f32[2, 2]
          a = matmul(x, x)
          b = add(sin(neg(a)), sin(exp(a)))
          output y = matmul(abs(b), x))");
  EXPECT_EQ(run({x_}), "upload matmul download upload abs matmul download");
}

TEST_F(OnDevice, KeepsAProductEvenAmongTheHostsNodes) {
  load("input x: f32[2, 2] a = sin(x) output y = sin(matmul(a, a))");
  EXPECT_EQ(run({x_}), "upload matmul download");
}

TEST_F(OnDevice, GivesInputsConstantsAndRepeatsAsOutputs) {
  load("input x: f32[N, 2] a = neg(x) output x, a, b = reshape(a, shape=[2*N]), c = f32[3] random");
  EXPECT_EQ(run({x_}), "upload neg download");
  EXPECT_EQ(run({floats({0, 2}, {})}), "");
}

TEST_F(OnDevice, KeepsValuesThereFromStageToStage) {
  load(R"(input x: f32[2, 2]
          input n: i64[1]
          a = matmul(x, x)
          read_sizes(n, symbols=["K"], natural=true)
          output y = slice(a, starts=[0, 0], sizes=[K, 2], steps=[1, 1]))");
  EXPECT_EQ(run({x_, ints({1}, {1})}), "upload matmul slice download");
}

TEST_F(OnDevice, UsesTheCallersBuffersInPlaceAndRecordsForEachSet) {
  load("input x: f32[2, 2] output y = neg(x)");
  const Tensor expected = (*reference_)({x_})[0];
  const std::vector inputs{to_device(x_, *device_), to_device(x_, *device_)};
  std::vector outputs{allocate_on(*device_, DType::kF32, {2, 2})};
  Context context;
  Team team(1);
  const auto run_on = [&](const Tensor& x) {
    device_->take_log();
    runner_->program().run(std::vector{&x}, outputs, {context, team});
    const std::string log = device_->take_log();
    EXPECT_EQ(to_host(outputs[0], *device_), expected);
    return log;
  };
  EXPECT_EQ(run_on(inputs[0]), "neg");
  EXPECT_EQ(run_on(inputs[1]), "neg");
  EXPECT_EQ(run_on(inputs[0]), "replay");

  const Tensor longer = to_device(floats({5}, {0, 1, -2, 3, 0.5F}), *device_);
  const Tensor misaligned =
      Tensor::on_device(DType::kF32, {2, 2}, {std::shared_ptr<void>(), longer.mutable_bytes() + 4});
  EXPECT_THAT(run_on(misaligned), testing::StartsWith("copy "));
  outputs[0] = misaligned;
  EXPECT_TRUE(fails_with("must be aligned to 16 bytes", [&] { run_on(inputs[0]); }));
}

}  // namespace
}  // namespace stretto::test
