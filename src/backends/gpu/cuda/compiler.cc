#include "backends/gpu/cuda/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "backends/gpu/cuda/driver_api.h"

namespace stretto::gpu::cuda {
namespace {

// The defaults do the rest: division and square roots are IEEE's, and denormals are kept.
constexpr const char* kLanguageOption = "--std=c++17";

struct NvrtcApi final : Api {
  using Api::Api;

  Error failure(int status, std::string_view function) const override {
    return {status == NVRTC_ERROR_OUT_OF_MEMORY ? ErrorKind::kLimit : ErrorKind::kInternal,
            fmt::format("{} failed: {}", function, error_string.unchecked(static_cast<nvrtcResult>(status)))};
  }

  STRETTO_ENTRY(version, nvrtcVersion);
  STRETTO_ENTRY(error_string, nvrtcGetErrorString);
  STRETTO_ENTRY(architecture_count, nvrtcGetNumSupportedArchs);
  STRETTO_ENTRY(architectures, nvrtcGetSupportedArchs);
  STRETTO_ENTRY(create, nvrtcCreateProgram);
  STRETTO_ENTRY(destroy, nvrtcDestroyProgram);
  STRETTO_ENTRY(compile, nvrtcCompileProgram);
  STRETTO_ENTRY(log_size, nvrtcGetProgramLogSize);
  STRETTO_ENTRY(log, nvrtcGetProgramLog);
  STRETTO_ENTRY(cubin_size, nvrtcGetCUBINSize);
  STRETTO_ENTRY(cubin, nvrtcGetCUBIN);
  STRETTO_ENTRY(ptx_size, nvrtcGetPTXSize);
  STRETTO_ENTRY(ptx, nvrtcGetPTX);
};

const NvrtcApi& nvrtc() {
  static const NvrtcApi kApi(
      {.title = "NVRTC",
       .soname = fmt::format("libnvrtc.so.{}", kCudaMajor),
       .pip_folder = "cuda_nvrtc",
       .advice = fmt::format("install the CUDA {0} toolkit, or the pip package cuda-toolkit[nvrtc]=={0}.*", kCudaMajor),
       .companions = {"libnvrtc-builtins.so."}});
  return kApi;
}

std::string version_of(const NvrtcApi& api) {
  int major = 0;
  int minor = 0;
  api.version(&major, &minor);
  if (major != kCudaMajor) throw api.unsuitable(fmt::format("has version {}.{}", major, minor));
  return fmt::format("NVRTC {}.{}", major, minor);
}

/// The newest that NVRTC knows and the device can run, or 0.
int nearest_architecture(const NvrtcApi& api, int architecture) {
  int count = 0;
  api.architecture_count(&count);
  std::vector<int> known(static_cast<size_t>(count));
  api.architectures(known.data());
  int nearest = 0;
  for (const int candidate : known) {
    if (candidate <= architecture) nearest = std::max(nearest, candidate);
  }
  return nearest;
}

std::string fetch(nvrtcProgram program, const decltype(NvrtcApi::log_size)& size_of,
                  const decltype(NvrtcApi::log)& get) {
  size_t size = 0;
  size_of(program, &size);
  std::string bytes(size, '\0');
  get(program, bytes.data());
  return bytes;
}

}  // namespace

Compiler::Compiler(int architecture) {
  const std::string version = version_of(nvrtc());
  const int nearest = nearest_architecture(nvrtc(), architecture);
  if (nearest == 0) {
    throw unsupported("a GPU of compute capability {}.{} is too old for {}", architecture / 10, architecture % 10,
                      version);
  }
  makes_cubin_ = nearest == architecture;
  target_option_ = fmt::format("--gpu-architecture={}_{}", makes_cubin_ ? "sm" : "compute", nearest);
  description_ = fmt::format("{} {} {}", version, kLanguageOption, target_option_);
}

std::string Compiler::compile(const std::string& source) const {
  refuse_if_forked();  // NVRTC keeps a cache through the driver, if there is one.
  const NvrtcApi& api = nvrtc();
  nvrtcProgram program = nullptr;
  api.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  const std::unique_ptr<nvrtcProgram, void (*)(nvrtcProgram*)> owner(
      &program, [](nvrtcProgram* owned) { nvrtc().destroy.unchecked(owned); });

  const std::array options{kLanguageOption, target_option_.c_str()};
  if (const nvrtcResult status = api.compile.unchecked(program, options.size(), options.data())) {
    const Error error = api.failure(status, "nvrtcCompileProgram");
    throw Error(error.kind(), fmt::format("{}\n{}", error.what(), fetch(program, api.log_size, api.log).c_str()));
  }
  return makes_cubin_ ? fetch(program, api.cubin_size, api.cubin) : fetch(program, api.ptx_size, api.ptx);
}

}  // namespace stretto::gpu::cuda
