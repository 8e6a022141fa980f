// cuBLASLt's and cuDNN's kernels, as the stand-ins compute them from their descriptors, against the reference.
#include <thread>

#include "cuda/cases.h"

namespace stretto::test {
namespace {

using op::UnaryFn;
using CudaLibraries = CudaTest;

DType any_float(Random& random) { return random.pick({DType::kF32, DType::kF16, DType::kBF16}); }

gpu::ConvProblem random_conv(Random& random, DType dtype) {
  const int64_t groups = random.pick({1, 1, 2, 3});
  gpu::ConvProblem p{.dtype = dtype, .x = {random.between(1, 2)}, .weights = {groups * random.between(1, 3)}};
  for (int64_t axis = random.between(1, 3); axis > 0; --axis) {
    p.weights.push_back(random.between(1, axis == 3 ? 2 : 3));
    p.strides.push_back(random.between(1, 2));
    p.dilations.push_back(random.between(1, 2));
    p.pad_before.push_back(random.between(0, 1));
    p.pad_after.push_back(random.between(0, 1));
    p.x.push_back(((p.weights.back() - 1) * p.dilations.back()) + random.between(1, 2));
  }
  p.groups = groups;
  p.weights.push_back(random.between(1, 3));
  p.x.push_back(groups * p.weights.back());
  return with_output(p);
}

TEST_F(CudaLibraries, MatMul) {
  const auto driver = cuda_module().open(0);
  for_each_seed(120, [&](Random& random) {
    gpu::MatMulProblem p{any_float(random), random.pick({1, 1, 3}), random.positive_size(8), random.positive_size(8),
                         random.positive_size(8)};
    const int64_t shared = random.between(0, 2);
    p.a_stride = shared == 1 ? 0 : p.m * p.k;
    p.b_stride = shared == 2 ? 0 : p.k * p.n;
    p.transpose_b = random.chance(0.5);
    p.bias = random.chance(0.5);
    p.residual = random.chance(0.5);
    p.activation = random.pick({op::Unary{}, op::kRelu, op::Unary{UnaryFn::kGeluTanh}});
    EXPECT_GT(check_kernels(*driver, make_case(random, p)), 0);
  });
}

TEST_F(CudaLibraries, ConvolutionWithBiasResidualAndRelu) {
  const auto driver = cuda_module().open(0);
  for_each_seed(60, [&](Random& random) {
    gpu::ConvProblem p = random_conv(random, any_float(random));
    p.bias = random.chance(0.8);
    p.residual = p.bias && random.chance(0.5);
    p.activation = p.bias && random.chance(0.5) ? op::kRelu : op::Unary{};
    EXPECT_GT(check_kernels(*driver, make_case(random, p), 0), 0);
  });
}

TEST_F(CudaLibraries, ConvolutionWithOtherActivations) {
  const auto driver = cuda_module().open(0);
  Random random(0);
  for (const op::Unary activation :
       {op::Unary{}, op::kRelu, op::Unary{UnaryFn::kClamp, -0.25F, 0.5F}, op::Unary{UnaryFn::kLeakyRelu, 0.1F},
        op::Unary{UnaryFn::kLeakyRelu, 2}, op::Unary{UnaryFn::kLeakyRelu, -1},
        op::Unary{UnaryFn::kHardSigmoid, 0.7F, 0.4F}, op::Unary{UnaryFn::kHardSwish}, op::Unary{UnaryFn::kSigmoid},
        op::Unary{UnaryFn::kTanh}, op::Unary{UnaryFn::kSilu}, op::Unary{UnaryFn::kGelu},
        op::Unary{UnaryFn::kGeluTanh}}) {
    SCOPED_TRACE(name(Op{activation}));
    gpu::ConvProblem p = conv_layer(DType::kF16, 3, 8, 4, 3, activation);
    p.bias = random.chance(0.5);
    p.residual = true;
    EXPECT_GT(check_kernels(*driver, make_case(random, p)), 0);
  }
}

TEST_F(CudaLibraries, Attention) {
  const auto driver = cuda_module().open(0);
  for_each_seed(30, [&](Random& random) {
    const int64_t kv_heads = random.between(1, 2);
    gpu::AttentionProblem p{.dtype = random.pick({DType::kF16, DType::kBF16}),
                            .batch = random.between(1, 2),
                            .queries = random.between(1, 3),
                            .keys = random.between(2, 5),
                            .heads = kv_heads * random.between(1, 3),
                            .kv_heads = kv_heads,
                            .depth = random.pick({8, 16}),
                            .value_depth = random.pick({8, 16}),
                            .attributes = {random.pick({1.0F, 0.3F}), random.chance(0.5)}};
    if (random.chance(0.7)) {
      p.attributes.zero_masked_rows = true;
      for (const int64_t size : {p.batch, p.heads, p.queries}) p.mask.push_back(random.chance(0.5) ? size : 1);
      p.mask.push_back(p.keys);
    }
    EXPECT_GT(check_kernels(*driver, make_case(random, p), 0), 0);
  });
}

TEST_F(CudaLibraries, AttentionWhereNoEngineTakesDynamicShapes) {
  stand_in::settings().cudnn_any_sizes = false;
  EXPECT_GT(check_kernels(*cuda_module().open(0), sample_cases().back()), 0);
}

TEST_F(CudaLibraries, WhatCannotBeMatchedIsDeclinedWithoutACall) {
  const auto with = [](auto problem, const auto& change) {
    change(problem);
    return gpu::Problem(problem);
  };
  const gpu::AttentionProblem attention = attention_layer(4, 2, 8);
  const auto driver = cuda_module().open(0);
  for (const gpu::Problem& problem : std::vector<gpu::Problem>{
           linear_layer(DType::kF16, 2, 2, 2, {UnaryFn::kGelu}),
           linear_layer(DType::kF16, 2, 2, 2, {UnaryFn::kClamp, 0, 6}),
           linear_layer(DType::kF64, 2, 2, 2),
           linear_layer(DType::kF16, int64_t{1} << 31, 2, 2),
           conv_layer(DType::kF64, 4, 2, 2, 3),
           conv_layer(DType::kF16, 4, 2, 2, 3, {UnaryFn::kErf}),
           conv_layer(DType::kF32, 4, 2, 2, 3, {UnaryFn::kSilu}),
           conv_layer(DType::kF16, 4, 64, 2, 3, {UnaryFn::kSilu}),
           with(conv_layer(DType::kF16, 4, 2, 2, 3), [](auto& p) { p.pad_after[0] = -1; }),
           with(attention, [](auto& p) { p.dtype = DType::kF32; }),
           with(attention, [](auto& p) { p.depth = 12; }),
           with(attention, [](auto& p) { p.mask.back() = 1; }),
           with(attention, [](auto& p) { p.attributes.zero_masked_rows = false; }),
           attention_layer(1, 2, 8),
       }) {
    EXPECT_TRUE(driver->library_kernels(problem, kAmpleWorkspace, 1).empty());
  }
  EXPECT_EQ(stand_in::count_calls("cublasLtCreate") + stand_in::count_calls("cudnnCreate"), 0);
}

TEST_F(CudaLibraries, TheCountAndTheWorkspaceLimitHold) {
  const auto driver = cuda_module().open(0);
  for (const Case& example : sample_cases()) {
    EXPECT_EQ(check_kernels(*driver, example), 3);
    EXPECT_EQ(check_kernels(*driver, example, 4095), 2);
    EXPECT_EQ(driver->library_kernels(example.problem, 4096, 1).at(0).workspace_bytes, 4096);
    EXPECT_EQ(driver->library_kernels(example.problem, 0, 1).size(), 1);
    EXPECT_EQ(driver->library_kernels(example.problem, 0, 0).size(), 0);
  }
}

TEST_F(CudaLibraries, AnswersAreRememberedUpToABound) {
  const auto driver = cuda_module().open(0);
  const auto ask = [&](int64_t rows) { driver->library_kernels(linear_layer(DType::kF16, rows, 8, 8), 0, 1); };
  constexpr int64_t kShapes = 2500;
  for (int64_t rows = 1; rows <= kShapes; ++rows) {
    ask(rows);
    ask(1);
  }
  EXPECT_EQ(stand_in::count_calls("cublasLtMatmulAlgoGetHeuristic"), kShapes);
  ask(2);
  EXPECT_EQ(stand_in::count_calls("cublasLtMatmulAlgoGetHeuristic"), kShapes + 1);
}

/// Records before anything has run on the stream, and replays.
void record_and_replay(gpu::Driver& driver, const Case& example) {
  const std::vector<gpu::LibraryKernel> kernels = driver.library_kernels(example.problem, kAmpleWorkspace, 1);
  const DeviceCase placed(driver, example, kernels.at(0).workspace_bytes);
  const std::unique_ptr<Stream> stream = driver.make_stream();
  const StreamScope scope(*stream);
  const auto work = [&] { kernels[0].launch(*stream, placed.operands()); };
  const std::unique_ptr<Recording> recording = stream->record(work);
  EXPECT_TRUE(recording || stand_in::has_injected_failure());
  recording ? recording->replay() : work();
  placed.check_output(*stream);
}

TEST_F(CudaLibraries, ConcurrentStreamsShareKernelsWhileTheyRecord) {
  const auto driver = cuda_module().open(0);
  const std::vector<Case> cases = sample_cases();
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      for (int round = 0; round < 5; ++round) {
        for (const Case& example : cases) record_and_replay(*driver, example);
      }
    });
  }
}

TEST_F(CudaLibraries, AFailureAtEachCallIsAnErrorOrIsSurvived) {
  for (const Case& example : sample_cases())
    fail_each_call([&] { record_and_replay(*cuda_module().open(0), example); });
}

TEST_F(CudaLibraries, AnOldCudnnIsAnErrorThatLeavesTheRestWorking) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, which has yet to accept the library.
  const auto scenario = [] {
    stand_in::settings().cudnn_version = 90100;
    const auto driver = cuda_module().open(0);
    const std::vector<Case> cases = sample_cases();
    EXPECT_TRUE(fails_with("cuDNN has version 9.1; install version 9.8", [&] { check_kernels(*driver, cases[1]); }));
    EXPECT_GT(check_kernels(*driver, cases[0]), 0);
    std::_Exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(scenario(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace stretto::test
