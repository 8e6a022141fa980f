// The module's entry point, and the Driver that joins its parts.
#include <array>
#include <mutex>

#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/cuda/cublaslt.h"
#include "backends/gpu/cuda/cudnn/cudnn.h"
#include "backends/gpu/cuda/recent_cache.h"
#include "backends/gpu/cuda/stream.h"
#include "backends/gpu/driver.h"
#include "base/overloaded.h"
#include "base/text.h"

namespace stretto::gpu::cuda {
namespace {

/// The layers of a few large models at a few dozen shapes each.
constexpr size_t kRememberedProblems = 2048;

class CudaFunction final : public Function {
 public:
  CudaFunction(const Context& context, const std::string& binary) {
    const ContextScope scope(context);
    CUmodule module = nullptr;
    driver().load_module(&module, binary.c_str());
    module_ = context.own(module, [](CUmodule owned) { driver().unload_module.unchecked(owned); });
    driver().function(&function_, module, kEntryPoint);
  }

  void launch(Stream& stream, const Launch& launch) const override {
    // The driver wants the address of each argument, and copies from there before it returns.
    thread_local std::vector<const void*> arguments;
    arguments.clear();
    for (void* const& buffer : launch.buffers) arguments.push_back(static_cast<const void*>(&buffer));
    arguments.push_back(launch.words.data());
    driver().launch(function_, static_cast<unsigned>(launch.groups), 1, 1, static_cast<unsigned>(launch.threads), 1, 1,
                    0, CudaStream::from(stream).queue(), const_cast<void**>(arguments.data()), nullptr);
  }

 private:
  std::shared_ptr<CUmod_st> module_;
  CUfunction function_ = nullptr;
};

Ints key_of_problem(const Problem& problem) {
  return std::visit(Overloaded{[](const MatMulProblem& p) {
                                 return key_of(p.dtype, p.batch, p.m, p.n, p.k, p.a_stride, p.b_stride, p.transpose_b,
                                               p.bias, p.residual, p.activation);
                               },
                               [](const ConvProblem& p) {
                                 return key_of(p.dtype, p.x, p.weights, p.y, p.strides, p.dilations, p.pad_before,
                                               p.pad_after, p.groups, p.bias, p.residual, p.activation);
                               },
                               [](const AttentionProblem& p) {
                                 return key_of(p.dtype, p.batch, p.queries, p.keys, p.heads, p.kv_heads, p.depth,
                                               p.value_depth, p.mask, p.attributes.scale, p.attributes.kv_heads_first,
                                               p.attributes.zero_masked_rows);
                               }},
                    problem);
}

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int index) : context_(std::make_shared<Context>(index)) {}

  std::string name() const override { return context_->name(); }
  std::shared_ptr<std::byte> allocate(int64_t bytes) override { return allocate_memory(*context_, bytes); }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<CudaStream>(context_, pinned_); }
  void check_address(const void* address, int64_t bytes) const override { check_memory(*context_, address, bytes); }

  Dialect dialect() const override { return Dialect::kCuda; }
  std::string compiler() const override { return compiler_.description(); }
  std::string compile(const std::string& source) override { return compiler_.compile(source); }
  std::shared_ptr<Function> load(const std::string& binary) override {
    return std::make_shared<CudaFunction>(*context_, binary);
  }

  std::vector<LibraryKernel> library_kernels(const Problem& problem, int64_t workspace_limit, int count) override {
    if (count < 1) return {};
    const ContextScope scope(*context_);
    const std::lock_guard lock(libraries_mutex_);
    const auto ask = Overloaded{[&](const MatMulProblem& p) { return cublaslt_.kernels(p, workspace_limit, count); },
                                [&](const auto& p) { return cudnn_kernels(p, workspace_limit, count); }};
    return answers_.get(key_of(problem.index(), key_of_problem(problem), workspace_limit, count),
                        [&] { return std::visit(ask, problem); });
  }

 private:
#ifdef STRETTO_HAVE_CUDNN
  std::vector<LibraryKernel> cudnn_kernels(const auto&... request) { return cudnn_.kernels(request...); }
#else
  static std::vector<LibraryKernel> cudnn_kernels(const auto&...) {
    throw unsupported("this build of Stretto was made without cuDNN's headers");
  }
#endif

  std::shared_ptr<const Context> context_;
  Compiler compiler_{architecture_of(context_->device())};
  std::shared_ptr<PinnedPool> pinned_ = std::make_shared<PinnedPool>(context_);

  std::mutex libraries_mutex_;
  CublasLt cublaslt_{context_};
#ifdef STRETTO_HAVE_CUDNN
  cudnn::Cudnn cudnn_{context_};
#endif
  RecentCache<std::vector<LibraryKernel>> answers_{kRememberedProblems};
};

DeviceInfo describe_device(int index) {
  CUdevice device = 0;
  driver().device(&device, index);
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size() - 1, device);
  size_t bytes = 0;
  driver().device_memory(&bytes, device);
  return {fmt::format("{} (sm_{}, {} MiB)", name.data(), architecture_of(device), bytes >> 20), true};
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices;
  for (int index = 0, count = start_driver(); index < count; ++index) devices.push_back(describe_device(index));
  return devices;
}

std::shared_ptr<Driver> open_device(int index) {
  const int count = start_driver();
  if (index < 0 || index >= count) {
    throw invalid_argument("there is no cuda:{}: the NVIDIA driver finds {}", index, plural(count, "GPU"));
  }
  return std::make_shared<CudaDriver>(index);
}

}  // namespace
}  // namespace stretto::gpu::cuda

extern "C" [[gnu::visibility("default")]] const stretto::gpu::Module* stretto_gpu_module() {
  namespace gpu = stretto::gpu;
  static constexpr gpu::Module kModule{STRETTO_VERSION, gpu::cuda::list_devices, gpu::cuda::open_device};
  return &kModule;
}
