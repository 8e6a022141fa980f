// Whole programs on `cuda`. Generated kernels do nothing here, so results are compared only where libraries make them.
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "backends/gpu/backend.h"
#include "backends/gpu/gpu.h"
#include "backends/random.h"
#include "cuda/fixture.h"
#include "runtime/runner.h"

namespace stretto::test {
namespace {

/// Four steps, all of them a library's.
constexpr std::string_view kNetwork = R"(
    input x: f16[N, 3, 2, 8]
    c = conv(x, f16[8, 8, 1, 2] random, f16[8] random, window={kernel=[1, 2], pad_after=[0, 1]})
    a = attention(c, c, c, scale=0.25)
    h = matmul(a, f16[8, 8] random, f16[8] random, c, activation=gelu_tanh)
    output y = matmul(h, f16[4, 8] random, transpose_b=true))";
const Strings& network_steps() {
  static const Strings kSteps{"cudnn", "cudnn", "cublaslt", "cublaslt"};
  return kSteps;
}

/// Generated kernels of several kinds, one of which can report a fault, and a product.
constexpr std::string_view kMixed = R"(
    input tokens: i64[N]
    e = layer_norm(gather(f16[5, 8] random, tokens, axis=0))
    output y = softmax(matmul(e, f16[8, 8] random, f16[8] random, activation=gelu), axis=1))";

const std::string& binaries_folder() {
  static const std::string kFolder = testing::TempDir() + fmt::format("stretto-cuda-test-{}", getpid());
  return kFolder;
}

/// A program on a device of its own, which closes with it.
class CudaProgram {
 public:
  explicit CudaProgram(std::string_view text, const gpu::Options& options = {})
      : backend_(
            gpu::make_backend("cuda", std::make_shared<gpu::Gpu>(cuda_module().open(0), binaries_folder()), options)),
        graph_(parse_graph(text)),
        program_(graph_, {{backend_, make_backends({"reference"})[0]}}) {}

  Device& device() const { return *backend_->device(); }
  Strings warnings() const { return backend_->warnings(); }
  void prepare(const Tensor& x) const { program_.prepare(std::array{&x}); }

  Tensor run(const Tensor& x, CallersStream stream = {}, Tensor y = {}) {
    Team team(1);
    program_.run(std::array{&x}, std::span(&y, 1), {.context = context_, .team = team, .stream = stream});
    return y;
  }

 private:
  std::shared_ptr<Backend> backend_;
  Graph graph_;
  Program program_;
  Context context_;
};

Tensor images(int64_t batch, uint64_t seed = 0) { return Random(seed).tensor(DType::kF16, {batch, 3, 2, 8}, -1, 1); }

/// What the streams do during `action`.
Strings work_of(const std::function<void()>& action) {
  const auto before = std::ssize(work_done());
  action();
  const Strings all = work_done();
  return {all.begin() + before, all.end()};
}

Strings between_copies(Strings steps) {
  steps.insert(steps.begin(), "upload");
  steps.emplace_back("download");
  return steps;
}

void expect_networks_result(const Tensor& x, const Tensor& y) {
  const std::vector<double> expected = Runner(kNetwork, {make_backends({"reference"})})({x})[0].to_vector<double>();
  const std::vector<double> actual = y.to_vector<double>();
  ASSERT_EQ(actual.size(), expected.size());
  const double largest = std::max(std::ranges::max(expected), -std::ranges::min(expected));
  for (size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i], 2e-3 * largest);
}

bool mentions(const Strings& warnings, std::string_view words) {
  return std::ranges::any_of(warnings, [&](const std::string& text) { return text.find(words) != std::string::npos; });
}

class CudaPrograms : public CudaTest {
 protected:
  static void TearDownTestSuite() { std::filesystem::remove_all(binaries_folder()); }
};

TEST_F(CudaPrograms, ANewShapeIsLaunchedDirectlyAndARepeatedOneAsAGraph) {
  CudaProgram program(kNetwork);
  Tensor previous;
  for (const int64_t batch : {2, 1}) {
    program.prepare(images(batch));
    for (int round = 0; round < 3; ++round) {
      const Tensor x = images(batch, round);
      Tensor y;
      EXPECT_EQ(work_of([&] { y = program.run(x); }), between_copies(round == 0 ? network_steps() : Strings{"graph"}));
      expect_networks_result(x, y);
      EXPECT_FALSE(std::exchange(previous, y) == y);
    }
  }
  EXPECT_EQ(stand_in::count_calls("cuStreamBeginCapture_v2"), 2);
  EXPECT_EQ(program.warnings(), Strings{});
}

TEST_F(CudaPrograms, ARepeatedRunAllocatesNothingAndANewShapeLoadsNoKernel) {
  CudaProgram program(kMixed);
  const auto count = [] { return stand_in::count_calls("cuMemAlloc_v2") + stand_in::count_calls("cuMemHostAlloc"); };
  program.run(ints({3}, {0, 1, 2}));
  const int64_t allocations = count();
  const int64_t modules = stand_in::count_calls("cuModuleLoadData");
  for (int round = 0; round < 3; ++round) program.run(ints({3}, {4, 1, 2}));
  EXPECT_GT(allocations, 0);
  EXPECT_EQ(count(), allocations);
  program.run(ints({5}, {0, 1, 2, 3, 4}));
  EXPECT_EQ(stand_in::count_calls("cuModuleLoadData"), modules);
}

TEST_F(CudaPrograms, DeviceInputsAndOutputsAreUsedInPlaceOnTheCallersStream) {
  CudaProgram program(kNetwork);
  const Tensor x = images(1);
  const Tensor input = to_device(x, program.device());
  const Tensor output = allocate_on(program.device(), DType::kF16, {1, 3, 2, 4});
  program.run(x);

  const size_t before = stand_in::finished_work().size();
  EXPECT_EQ(work_of([&] { program.run(input, CU_STREAM_LEGACY, output); }), network_steps());
  EXPECT_EQ(work_of([&] { program.run(input, CU_STREAM_LEGACY, output); }), Strings{"graph"});
  const auto work = stand_in::finished_work();
  for (size_t i = before; i < work.size(); ++i) EXPECT_EQ(work[i].first, CU_STREAM_LEGACY);
  expect_networks_result(x, to_host(output, program.device()));

  // A graph holds addresses, so another buffer must not get the same one.
  const Tensor other = images(1, 1);
  program.run(to_device(other, program.device()), CU_STREAM_LEGACY, output);
  expect_networks_result(other, to_host(output, program.device()));
}

TEST_F(CudaPrograms, WhereCaptureFailsLaunchesStayDirect) {
  stand_in::settings().failing_function = "cuGraphInstantiateWithFlags";
  CudaProgram program(kNetwork);
  for (int round = 0; round < 4; ++round) expect_networks_result(images(1, round), program.run(images(1, round)));
  EXPECT_EQ(stand_in::count_calls("cuStreamBeginCapture_v2"), 1);
}

TEST_F(CudaPrograms, ALibraryKernelThatFailsIsDroppedWithAWarning) {
  const std::vector<std::pair<std::string, Strings>> failures{
      {"cudnnBackendExecute", {"kernel", "kernel", "cublaslt", "cublaslt"}},
      {"cudnnCreate", {"kernel", "kernel", "cublaslt", "cublaslt"}},
      {"cublasLtMatmul", {"cudnn", "cudnn", "kernel", "kernel"}},
      {"cublasLtMatmulAlgoGetHeuristic", {"cudnn", "cudnn", "kernel", "kernel"}}};
  for (const auto& [function, steps] : failures) {
    stand_in::settings().failing_function = function;
    CudaProgram program(kNetwork);
    program.prepare(images(1));
    EXPECT_TRUE(mentions(program.warnings(), function + " failed")) << function;
    EXPECT_EQ(work_of([&] { program.run(images(1)); }), between_copies(steps)) << function;
  }
}

TEST_F(CudaPrograms, TuningAndAWorkspaceLimitKeepToTheRules) {
  CudaProgram limited(kNetwork, {.workspace_limit = 0});
  expect_networks_result(images(1), limited.run(images(1)));
  CudaProgram tuned(kNetwork, {.tune = true});
  tuned.run(images(1));
  EXPECT_EQ(tuned.warnings(), Strings{});
}

TEST_F(CudaPrograms, ARunThatExhaustsTheDeviceLeavesTheProgramUsable) {
  stand_in::settings().device_bytes = 1 << 16;
  CudaProgram program(kNetwork);
  program.run(images(1));
  EXPECT_TRUE(fails_with("cuda:0 is out of memory", [&] { program.run(images(2000)); }));
  for (int round = 0; round < 2; ++round) expect_networks_result(images(1), program.run(images(1)));
}

TEST_F(CudaPrograms, AFailureAtEachCallIsAnErrorOrIsSurvived) {
  const Tensor tokens = ints({2}, {0, 1});
  fail_each_call([&] {
    CudaProgram program(kMixed);
    try {
      for (int round = 0; round < 3; ++round) program.run(tokens);
    } catch (const Error&) {
      for (int round = 0; round < 2; ++round) EXPECT_NO_THROW(program.run(tokens));
      throw;
    }
  });
}

TEST_F(CudaPrograms, TheRegistryOpensTheModuleByName) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, as a device that is opened this way never closes.
  const auto scenario = [] {
    setenv("STRETTO_CACHE_DIR", "", 1);  // NOLINT(concurrency-mt-unsafe)
    const Backends backends = make_backends({"cuda:1"});
    EXPECT_EQ(backends[0]->device()->name(), "cuda:1");
    Runner("input x: f32[N] output y = exp(x)", {backends})({floats({1}, {0})});
    EXPECT_EQ(work_done(), between_copies({"kernel"}));
    std::_Exit(HasFailure() || !stand_in::take_violations().empty() ? 1 : 0);
  };
  EXPECT_EXIT(scenario(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace stretto::test
