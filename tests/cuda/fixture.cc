#include "cuda/fixture.h"

#include <algorithm>
#include <cmath>

#include "backends/gpu/cuda/compiler.h"
#include "base/dynamic_library.h"

namespace stretto::test {
namespace {

/// One step of the type, relative to the value.
double step_of(DType dtype) { return dtype == DType::kF32 ? 0x1p-22 : dtype == DType::kF16 ? 0x1p-10 : 0x1p-7; }

}  // namespace

const gpu::Module& cuda_module() {
  static const gpu::Module* const kModule = [] {
    for (const char* path : {STRETTO_STAND_IN_CUBLASLT, STRETTO_STAND_IN_CUDNN}) {
      [[maybe_unused]] const DynamicLibrary loaded(path);
    }
    return DynamicLibrary(own_folder() + "/libstretto_cuda.so").find<const gpu::Module*()>("stretto_gpu_module")();
  }();
  return *kModule;
}

void CudaTest::SetUp() {
  cuda_module();
  stand_in::reset();
}

void CudaTest::TearDown() { expect_no_violation_or_leak(); }

void expect_no_violation_or_leak() {
  EXPECT_EQ(stand_in::take_violations(), Strings{});
  EXPECT_EQ(stand_in::leaks(), Strings{});
}

void fail_each_call(const std::function<void()>& scenario) {
  const stand_in::Settings settings = stand_in::settings();
  const auto restart = [&](int64_t failing_call) {
    stand_in::reset();
    stand_in::settings() = settings;
    stand_in::settings().failing_call = failing_call;
  };
  scenario();  // Whatever happens only once in a process is then over.
  restart(-1);
  scenario();
  const Strings calls = stand_in::calls();
  int errors = 0;
  for (int64_t i = 0; i < std::ssize(calls) && !testing::Test::HasFailure(); ++i) {
    SCOPED_TRACE(fmt::format("call {}, {}, fails", i, calls[i]));
    restart(i);
    try {
      scenario();
    } catch (const Error& error) {
      ++errors;
      EXPECT_TRUE(std::string_view(error.what()).find(calls[i]) != std::string_view::npos) << error.what();
    }
    EXPECT_TRUE(stand_in::has_injected_failure());
    expect_no_violation_or_leak();
  }
  EXPECT_GT(errors, 0);
}

const std::string& sample_binary() {
  static const std::string kBinary = gpu::cuda::Compiler(90).compile(R"(
      struct Words { unsigned word[3]; };
      extern "C" __global__ void __launch_bounds__(128) stretto_kernel(unsigned* y, const unsigned* x, Words words) {
        y[threadIdx.x] = words.word[2] + (x != nullptr ? *x : 0);
      })");
  return kBinary;
}

void launch_sample(const gpu::Function& function, Stream& stream, void* buffer) {
  const std::array<void*, 2> buffers{buffer, nullptr};
  const std::array<uint32_t, 3> words{1, 2, 3};
  function.launch(stream, {.groups = 5, .threads = 128, .buffers = buffers, .words = words});
}

Strings work_done() {
  Strings names;
  for (const auto& [stream, name] : stand_in::finished_work()) names.push_back(name);
  return names;
}

DeviceCase::DeviceCase(gpu::Driver& driver, const Case& example, int64_t workspace_bytes)
    : expected_(example.expected) {
  const auto place = [&](const Tensor& x) {
    return memory_.emplace_back(driver.allocate(kDeviceAlignment + x.byte_size())).get() + kDeviceAlignment;
  };
  const std::unique_ptr<Stream> stream = driver.make_stream();
  const StreamScope scope(*stream);
  for (size_t i = 0; i < example.inputs.size(); ++i) {
    const Tensor& input = example.inputs[i];
    if (!input) continue;
    std::byte* address = place(input);
    stream->upload(address, input.bytes(), input.byte_size());
    operands_.inputs[i] = address;
  }
  operands_.output = place(expected_);
  operands_.workspace = memory_.emplace_back(driver.allocate(workspace_bytes)).get();
  stream->synchronize();
}

void DeviceCase::check_output(Stream& stream) const {
  const Tensor output(expected_.dtype(), expected_.shape());
  const std::vector<std::byte> nans(output.byte_size(), std::byte{0xff});
  stream.download(output.mutable_bytes(), operands_.output, output.byte_size());
  stream.upload(operands_.output, nans.data(), output.byte_size());
  stream.synchronize();

  // Both sides sum in double. The reference rounds to float32 between steps, and each rounds once to the type.
  const std::vector<double> actual = output.to_vector<double>();
  const std::vector<double> expected = expected_.to_vector<double>();
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_NEAR(actual[i], expected[i], (std::abs(expected[i]) * step_of(output.dtype())) + 2e-6) << "element " << i;
  }
}

size_t check_kernels(gpu::Driver& driver, const Case& example, int64_t workspace_limit) {
  const std::vector<gpu::LibraryKernel> kernels = driver.library_kernels(example.problem, workspace_limit, 8);
  for (const gpu::LibraryKernel& kernel : kernels) {
    EXPECT_LE(kernel.workspace_bytes, workspace_limit);
    const DeviceCase placed(driver, example, kernel.workspace_bytes);
    const std::unique_ptr<Stream> stream = driver.make_stream();
    const StreamScope scope(*stream);
    kernel.launch(*stream, placed.operands());
    placed.check_output(*stream);
  }
  return kernels.size();
}

}  // namespace stretto::test
