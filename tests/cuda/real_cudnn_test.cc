// NVIDIA's own cuDNN checks the module's descriptors, picks engines and compiles kernels, for a device described to it.
#include "cuda/cases.h"

namespace stretto::test {
namespace {

using op::UnaryFn;

class RealCudnn : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    stand_in::settings().real_cudnn = true;
  }

  /// Also has the library check a variant pack.
  static bool has_kernel(gpu::Driver& driver, const gpu::Problem& problem) {
    const std::vector<gpu::LibraryKernel> kernels = driver.library_kernels(problem, int64_t{1} << 28, 1);
    if (kernels.empty()) return false;
    const std::shared_ptr<std::byte> memory = driver.allocate(1);
    std::byte* address = memory.get();
    const std::unique_ptr<Stream> stream = driver.make_stream();
    const StreamScope scope(*stream);
    kernels[0].launch(*stream, {{address, address, address, address}, address, address});
    return true;
  }

  /// The kernel that the library loads for the problem.
  static std::string image_for(gpu::Driver& driver, const gpu::Problem& problem) {
    stand_in::loaded_libraries().clear();
    EXPECT_TRUE(has_kernel(driver, problem));
    return stand_in::loaded_libraries().empty() ? "" : stand_in::loaded_libraries().back();
  }
};

std::vector<gpu::ConvProblem> common_convolutions(DType dtype) {
  std::vector<gpu::ConvProblem> problems{conv_layer(dtype, 224, 3, 64, 7, op::kRelu, 2)};
  const auto add = [&](const auto& change) {
    gpu::ConvProblem problem = conv_layer(dtype, 28, 128, 128, 3, op::kRelu);
    change(problem);
    problems.push_back(with_output(problem));
  };
  add([](auto& p) { p.residual = true; });
  add([](auto& p) { p.activation = {}; });
  add([](auto& p) { p.activation = {}, p.bias = false; });
  add([](auto& p) { p.x[0] = 32, p.dilations = {2, 2}; });
  add([](auto& p) { p.groups = 32, p.weights.back() = 4; });
  add([](auto& p) { p.strides = {2, 2}, p.pad_before = {0, 0}; });
  for (const size_t axes : {1, 3}) {
    add([&](auto& p) {
      p.x.resize(axes + 1, 28), p.weights.resize(axes + 1, 3);
      p.x.back() = 28, p.weights.back() = 3;
      p.x.push_back(128), p.weights.push_back(128);
      p.strides = p.dilations = p.pad_before = p.pad_after = Ints(axes, 1);
    });
  }
  return problems;
}

TEST_F(RealCudnn, CommonConvolutionsHavePrecompiledEngines) {
  for (const int device : {0, 1}) {
    const auto driver = cuda_module().open(device);
    for (const DType dtype : {DType::kF32, DType::kF16, DType::kBF16}) {
      int index = 0;
      for (const gpu::ConvProblem& problem : common_convolutions(dtype)) {
        EXPECT_TRUE(has_kernel(*driver, problem)) << driver->name() << ' ' << name(dtype) << ' ' << index;
        ++index;
      }
    }
  }
  EXPECT_EQ(stand_in::loaded_libraries().size(), 0);
}

TEST_F(RealCudnn, OtherActivationsAreFused) {
  const auto driver = cuda_module().open(0);
  for (const op::Unary activation :
       {op::Unary{UnaryFn::kClamp, 0, 6}, op::Unary{UnaryFn::kHardSwish}, op::Unary{UnaryFn::kSilu}}) {
    EXPECT_TRUE(has_kernel(*driver, conv_layer(DType::kF16, 56, 24, 144, 1, activation))) << name(Op{activation});
  }
}

TEST_F(RealCudnn, AttentionIsRecognised) {
  gpu::AttentionProblem vision = attention_layer(197, 12, 64);
  vision.mask = {};
  EXPECT_TRUE(has_kernel(*cuda_module().open(0), vision));

  gpu::AttentionProblem decoder = attention_layer(40, 8, 128);
  decoder.dtype = DType::kBF16;
  decoder.queries = 1;
  decoder.kv_heads = 2;
  decoder.attributes.kv_heads_first = true;
  EXPECT_TRUE(has_kernel(*cuda_module().open(1), decoder));
}

// From one kernel cache, the library would hand out the kernel for whole tiles at any length.
TEST_F(RealCudnn, ASharedAttentionKernelIsTheOneThatWouldBeCompiledAfresh) {
  const auto driver = cuda_module().open(0);
  const std::string whole_tiles = image_for(*driver, attention_layer(128, 12, 64));
  image_for(*driver, attention_layer(37, 12, 64));
  const std::string shared = image_for(*driver, attention_layer(301, 12, 64));
  EXPECT_TRUE(shared != whole_tiles);
  EXPECT_TRUE(shared == image_for(*cuda_module().open(0), attention_layer(301, 12, 64)));
}

}  // namespace
}  // namespace stretto::test
