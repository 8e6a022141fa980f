// Opening a device, its memory and its kernels, and what is said where any of them cannot be had.
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/cases.h"

namespace stretto::test {
namespace {

using CudaDevice = CudaTest;

std::optional<ErrorKind> kind_of_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

TEST_F(CudaDevice, DevicesAreListedWithoutMakingAContext) {
  const std::vector<gpu::DeviceInfo> devices = cuda_module().devices();
  ASSERT_EQ(devices.size(), 2);
  EXPECT_EQ(devices[1].description, "Stand-in 1 (sm_80, 1024 MiB)");
  EXPECT_TRUE(devices[1].is_gpu);
  EXPECT_EQ(stand_in::count_calls("cuDevicePrimaryCtxRetain"), 0);
  EXPECT_EQ(cuda_module().open(1)->name(), "cuda:1");
  EXPECT_TRUE(fails_with("there is no cuda:2: the NVIDIA driver finds 2 GPUs", [] { cuda_module().open(2); }));
}

TEST_F(CudaDevice, AnUnusableMachineIsNamedAsSuch) {
  const std::vector<std::pair<std::string, stand_in::Settings>> machines{
      {"finds no GPU", {.init_status = CUDA_ERROR_NO_DEVICE}},
      {"finds no GPU", {.architectures = {}}},
      {"the NVIDIA driver is too old: it supports CUDA 11.8; install one that supports CUDA",
       {.driver_version = 11080}},
      {"is only the toolkit's stub", {.init_status = CUDA_ERROR_STUB_LIBRARY}},
      {"in a fork of a process", {.init_status = CUDA_ERROR_NOT_INITIALIZED}},
      {"does not start: cuInit failed with CUDA's error 803", {.init_status = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH}},
      {"a GPU of compute capability 3.0 is too old for NVRTC", {.architectures = {30}}},
  };
  for (const auto& [words, settings] : machines) {
    stand_in::settings() = settings;
    EXPECT_TRUE(fails_with(words, [] { cuda_module().open(0); }));
    EXPECT_EQ(kind_of_error([] { cuda_module().open(0); }), ErrorKind::kUnsupported);
  }
  stand_in::settings() = {};
  EXPECT_EQ(cuda_module().open(0)->name(), "cuda:0");
}

TEST_F(CudaDevice, ExhaustedMemoryIsALimit) {
  stand_in::settings().device_bytes = 1000;
  stand_in::settings().pinned_bytes = 0;
  const auto driver = cuda_module().open(0);
  auto held = driver->allocate(600);
  EXPECT_TRUE(fails_with("cuda:0 is out of memory: it has no room for 500 more bytes", [&] { driver->allocate(500); }));
  EXPECT_EQ(kind_of_error([&] { driver->allocate(500); }), ErrorKind::kLimit);
  held.reset();
  EXPECT_NE(driver->allocate(500), nullptr);
  EXPECT_EQ(kind_of_error([&] { to_device(Tensor::zeros(DType::kF32, {1}), *driver); }), ErrorKind::kLimit);
}

TEST_F(CudaDevice, AUsersAddressIsChecked) {
  const auto driver = cuda_module().open(0);
  const auto mine = driver->allocate(100);
  const auto others = cuda_module().open(1)->allocate(100);
  const int on_host = 0;
  driver->check_address(mine.get() + 16, 84);
  driver->check_address(nullptr, 0);
  EXPECT_TRUE(fails_with("ends after 84", [&] { driver->check_address(mine.get() + 16, 85); }));
  EXPECT_TRUE(fails_with("is on cuda:1, not on cuda:0", [&] { driver->check_address(others.get(), 4); }));
  EXPECT_TRUE(fails_with("is not in the memory of cuda:0", [&] { driver->check_address(&on_host, 4); }));
  EXPECT_EQ(kind_of_error([&] { driver->check_address(nullptr, 4); }), ErrorKind::kBadInput);
}

TEST_F(CudaDevice, WhatItHandsOutOutlivesIt) {
  auto driver = cuda_module().open(0);
  const Case example = sample_cases()[1];
  const gpu::LibraryKernel kernel = driver->library_kernels(example.problem, 0, 1).at(0);
  const DeviceCase placed(*driver, example, 0);
  const auto function = driver->load(sample_binary());
  const auto stream = driver->make_stream();
  driver.reset();

  const StreamScope scope(*stream);
  launch_sample(*function, *stream, placed.operands().output);
  kernel.launch(*stream, placed.operands());
  placed.check_output(*stream);
}

TEST_F(CudaDevice, KernelsAreCompiledForTheDeviceOrAsPtxForANewerOne) {
  const std::string source = R"(extern "C" __global__ void stretto_kernel(int* y, int x) { *y = x; })";
  stand_in::settings().architectures = {80, 990};
  const auto known = cuda_module().open(0);
  EXPECT_TRUE(known->compiler().ends_with("=sm_80")) << known->compiler();
  EXPECT_NE(known->load(known->compile(source)), nullptr);

  const auto newer = cuda_module().open(1);
  EXPECT_NE(newer->compiler().find("=compute_"), std::string::npos);
  EXPECT_NE(newer->compile(source).find(".entry stretto_kernel"), std::string::npos);
}

TEST_F(CudaDevice, BadKernelsAreErrors) {
  const auto driver = cuda_module().open(0);
  EXPECT_TRUE(fails_with("\"nonesuch\" is undefined", [&] { driver->compile("__device__ int x = nonesuch;"); }));
  EXPECT_TRUE(fails_with("cuModuleLoadData failed", [&] { driver->load("not a cubin"); }));
  EXPECT_TRUE(
      fails_with("cuModuleGetFunction failed", [&] { driver->load(driver->compile("__global__ void f() {}")); }));
}

TEST_F(CudaDevice, AForkGetsAnErrorAndMakesNoCall) {
  auto driver = cuda_module().open(0);
  auto memory = driver->allocate(4);
  auto stream = driver->make_stream();
  auto kernels = driver->library_kernels(sample_cases()[2].problem, 0, 1);
  const size_t calls = stand_in::calls().size();

  const pid_t child = fork();
  if (child == 0) {
    const auto refuses = [](const std::function<void()>& action) { return fails_with("in a fork", action); };
    const bool refused = refuses([&] { driver->allocate(4); }) && refuses([&] { stream->begin({}); }) &&
                         refuses([] { cuda_module().devices(); }) && refuses([] { cuda_module().open(0); });
    driver.reset(), memory.reset(), stream.reset(), kernels.clear();
    _exit(refused && stand_in::calls().size() == calls ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_NE(driver->allocate(4), nullptr);
}

}  // namespace
}  // namespace stretto::test
