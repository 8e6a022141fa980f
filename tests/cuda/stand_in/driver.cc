// A stand-in for libcuda: devices, contexts, memory, streams and graphs. Kernels are checked, but do nothing.
#include <cstdio>
#include <cstring>
#include <utility>

#include "cuda/stand_in/cubin.h"
#include "cuda/stand_in/machine.h"

using namespace stand_in;

namespace {

constexpr size_t kWidestAccess = 16;

struct Graph : Object {
  std::vector<Work> work;
};
struct Executable : Graph {};

struct Module : Object {
  std::string cubin;
  std::optional<Signature> kernel;
};

/// `body` may return a status.
template <typename Body>
CUresult driver_call(const char* name, const Body& body) {
  return static_cast<CUresult>(call(name, CUDA_ERROR_UNKNOWN, [&]() -> int {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return CUDA_SUCCESS;
    } else {
      return body();
    }
  }));
}

CUresult driver_release(const char* name, const std::function<void()>& body) {
  return static_cast<CUresult>(release(name, CUDA_ERROR_UNKNOWN, body));
}

/// A caller that has failed to enter its context does best to try the release anyway.
void require_context_to_free() {
  if (has_injected_failure()) return;
  current_context();
  require_no_capture();
}

CUresult queue(CUstream stream, std::string name, std::function<void()> run) {
  return enqueue(stream, {std::move(name), std::move(run)}) ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

int architecture(CUdevice device) {
  require(device >= 0 && device < std::ssize(settings().architectures), "there is no such device");
  return settings().architectures[device];
}

const void* address(CUdeviceptr pointer) { return reinterpret_cast<const void*>(pointer); }

void require_direct(CUstream stream) {
  require(stream_of(stream).capture == CU_STREAM_CAPTURE_STATUS_NONE, "a graph would reuse the staging memory");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned) {
  return driver_call(__func__, [] { return settings().init_status; });
}

CUresult cuDriverGetVersion(int* version) {
  return driver_call(__func__, [&] { *version = settings().driver_version; });
}

CUresult cuGetErrorName(CUresult status, const char** name) {
  *name = status == CUDA_ERROR_UNKNOWN ? "CUDA_ERROR_UNKNOWN" : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult, const char** meaning) {
  *meaning = "unknown error";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call(__func__, [&] { *count = static_cast<int>(settings().architectures.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  return driver_call(__func__, [&] {
    architecture(index);
    *device = index;
  });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return driver_call(__func__, [&] { std::snprintf(name, size, "Stand-in %d", device); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
  return driver_call(__func__, [&] { *bytes = settings().device_bytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driver_call(__func__, [&] {
    const bool major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    require(major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, "the stand-in lacks the attribute");
    *value = major ? architecture(device) / 10 : architecture(device) % 10;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driver_call(__func__, [&] {
    architecture(device);
    *context = context_of(device);
    ++retains_of(*context);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return driver_release(__func__, [&] {
    require(retains_of(context_of(device)) > 0, "a context is released more often than it was retained");
    --retains_of(context_of(device));
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return driver_call(__func__, [&] {
    require(retains_of(context) > 0, "the context has been released");
    this_thread().contexts.push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return driver_release(__func__, [&] {
    *context = current_context();
    this_thread().contexts.pop_back();
  });
}

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  return driver_call(__func__, [&] {
    require_no_capture();
    *pointer = reinterpret_cast<CUdeviceptr>(allocate(bytes, false));
    return *pointer != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  return driver_call(__func__, [&] {
    require_no_capture();
    *pointer = allocate(bytes, true);
    return *pointer != nullptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuMemFree(CUdeviceptr pointer) {
  return driver_release(__func__, [&] {
    require_context_to_free();
    deallocate(address(pointer), false);
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return driver_release(__func__, [&] {
    require_context_to_free();
    deallocate(pointer, true);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr pointer) {
  return driver_call(__func__, [&] {
    const std::pair<Region*, uintptr_t> found = region_at(address(pointer));
    const Region* region = found.first;
    for (unsigned i = 0; i < count && region != nullptr; ++i) {
      const auto give = [&](auto value) { std::memcpy(values[i], &value, sizeof value); };
      switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: give(region->pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE); break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: give(0U); break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: give(device_of(region->context)); break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: give(CUdeviceptr{found.second}); break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: give(region->bytes.size()); break;
        default: require(false, "the stand-in lacks the attribute");
      }
    }
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return driver_call(__func__, [&] {
    require_direct(stream);
    return queue(stream, "upload",
                 [=] { std::memcpy(device_bytes(address(to), bytes), pinned_bytes(from, bytes), bytes); });
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return driver_call(__func__, [&] {
    require_direct(stream);
    return queue(stream, "download",
                 [=] { std::memcpy(pinned_bytes(to, bytes), device_bytes(address(from), bytes), bytes); });
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return driver_call(__func__, [&] {
    require(to + bytes <= from || from + bytes <= to, "the ranges overlap");
    return queue(stream, "copy",
                 [=] { std::memcpy(device_bytes(address(to), bytes), device_bytes(address(from), bytes), bytes); });
  });
}

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return driver_call(__func__, [&] {
    current_context();
    const auto stream = std::make_shared<Stream>();
    stream->blocking = flags != CU_STREAM_NON_BLOCKING;
    *handle = static_cast<CUstream>(add_object("a stream", stream));
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return driver_release(__func__, [&] {
    const Stream& stream = object<Stream>(handle);
    const bool idle = stream.queued.empty() && stream.capture == CU_STREAM_CAPTURE_STATUS_NONE;
    remove_object(handle);
    require(idle, "a stream is destroyed with work that nobody has waited for");
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return driver_call(__func__, [&] { *context = stream_of(stream).context; });
}

// A real one that fails has found the device in a state where nothing more will run, so here too the queue empties.
CUresult cuStreamSynchronize(CUstream handle) {
  return driver_release(__func__, [&] {
    Stream& stream = stream_of(handle);
    if (stream.capture != CU_STREAM_CAPTURE_STATUS_NONE) stream.capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    require(stream.capture == CU_STREAM_CAPTURE_STATUS_NONE, "a stream is waited for while it is captured");
    require_no_capture();
    finish(handle);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  const auto exchange = [&] { std::swap(*mode, this_thread().capture_mode); };
  // Only a call that sets the thread's first mode can fail without effect: any other may be restoring one.
  const bool is_first = this_thread().capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  if (is_first) return driver_call(__func__, exchange);
  driver_release(__func__, exchange);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return driver_call(__func__, [&] { *status = stream_of(stream).capture; });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return driver_call(__func__, [&] {
    require(find_object(handle) != nullptr, "the default stream cannot be captured");
    auto& stream = object_here<Stream>(handle);
    require(!stream.blocking, "capturing a blocking stream disables the default one");
    require(stream.capture == CU_STREAM_CAPTURE_STATUS_NONE, "the stream is being captured already");
    stream.capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream.capture_mode = mode;
    stream.capturing_thread = &this_thread();
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* result) {
  const auto graph = std::make_shared<Graph>();
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  *result = nullptr;
  const CUresult status = driver_release(__func__, [&] {
    auto& stream = object_here<Stream>(handle);
    require(stream.capture != CU_STREAM_CAPTURE_STATUS_NONE, "the stream is not being captured");
    require(stream.capturing_thread == &this_thread(), "another thread began the capture");
    capture = std::exchange(stream.capture, CU_STREAM_CAPTURE_STATUS_NONE);
    graph->work = std::exchange(stream.captured, {});
  });
  if (status != CUDA_SUCCESS) return status;
  if (capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  return driver_call("making the graph", [&] { *result = static_cast<CUgraph>(add_object("a graph", graph)); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* result, CUgraph graph, unsigned long long) {
  return driver_call(__func__, [&] {
    const auto executable = std::make_shared<Executable>();
    executable->work = object_here<Graph>(graph).work;
    *result = static_cast<CUgraphExec>(add_object("an executable graph", executable));
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return driver_call(__func__, [&] {
    return queue(stream, "graph", [steps = object_here<Executable>(executable).work] {
      for (const Work& step : steps) step.run();
    });
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return driver_release(__func__, [&] { remove_object(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return driver_release(__func__, [&] { remove_object(executable); });
}

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return driver_call(__func__, [&] {
    current_context();
    require_no_capture();
    const auto module = std::make_shared<Module>();
    module->cubin = copy_cubin(image);
    if (module->cubin.empty()) return CUDA_ERROR_INVALID_IMAGE;
    *handle = static_cast<CUmodule>(add_object("a module", module));
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return driver_release(__func__, [&] {
    require_context_to_free();
    remove_object(module);
  });
}

// A module has one function here, and they share a handle.
CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return driver_call(__func__, [&] {
    auto& module = object_here<Module>(handle);
    module.kernel = find_kernel(module.cubin, name);
    *function = reinterpret_cast<CUfunction>(handle);
    return module.kernel ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned groups_x, unsigned groups_y, unsigned groups_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned, CUstream stream,
                        void** arguments, void** extra) {
  return driver_call(__func__, [&] {
    const Signature& kernel = *object_here<Module>(function).kernel;
    require(groups_x >= 1 && groups_x < (1U << 31) && groups_y == 1 && groups_z == 1, "the grid is out of range");
    require(threads_x >= 1 && threads_x * threads_y * threads_z <= kernel.most_threads, "the block is out of range");
    require(extra == nullptr && !kernel.parameter_bytes.empty(), "the arguments are not given one by one");

    // All but the last are buffers. The last is copied too, so that a sanitizer notices one that is too short.
    std::vector<const void*> buffers(kernel.parameter_bytes.size() - 1);
    for (size_t i = 0; i < buffers.size(); ++i) {
      require(kernel.parameter_bytes[i] == sizeof(void*), "a buffer's parameter is not a pointer");
      buffers[i] = *static_cast<void**>(arguments[i]);
    }
    const std::string words(static_cast<const char*>(arguments[buffers.size()]), kernel.parameter_bytes.back());
    return queue(stream, "kernel", [=] {
      object<Module>(function);
      for (const void* buffer : buffers) {
        if (buffer != nullptr) device_bytes(buffer, 0, kWidestAccess);
      }
    });
  });
}

// ---- What the real NVRTC and cuDNN call ----

CUresult cuGetExportTable(const void** table, const CUuuid*) {
  *table = nullptr;
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned, CUlibraryOption*,
                           void**, unsigned) {
  loaded_libraries().push_back(copy_cubin(image));
  *library = reinterpret_cast<CUlibrary>(&loaded_libraries());
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char*) {
  *kernel = reinterpret_cast<CUkernel>(library);
  return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary) { return CUDA_SUCCESS; }
CUresult cuKernelSetAttribute(CUfunction_attribute, int, CUkernel, CUdevice) { return CUDA_SUCCESS; }

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
