// The state that the stand-ins for NVIDIA's libraries share, and through which tests steer and question them.
//
// Work is queued, and done only when its stream is waited for. Device addresses lead nowhere on the host.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace stand_in {

struct Settings {
  int driver_version = CUDA_VERSION;
  CUresult init_status = CUDA_SUCCESS;
  std::vector<int> architectures{90, 80};  ///< One for each device.
  size_t device_bytes = size_t{1} << 30;
  size_t pinned_bytes = size_t{1} << 30;

  int64_t failing_call = -1;     ///< Its position among `calls()`.
  std::string failing_function;  ///< Every call of it fails.

  size_t cudnn_version = 0;     ///< 0 is that of the headers.
  bool real_cudnn = false;      ///< NVIDIA's own library checks descriptors and makes plans, which cannot run.
  bool cudnn_any_sizes = true;  ///< It has engines for graphs of dynamic shape.
};

/// Change them only while no other thread makes calls.
Settings& settings();

/// Forgets everything, and restores the settings.
void reset();

/// The names of the functions called so far.
std::vector<std::string> calls();
int64_t count_calls(const std::string& name);
/// The documented rules that have been broken since the last time that this was asked.
std::vector<std::string> take_violations();
/// What has been made and not released, and what this thread has changed and not restored.
std::vector<std::string> leaks();
/// The work that each stream has done, in order.
std::vector<std::pair<CUstream, std::string>> finished_work();
/// The images that the real cuDNN has had loaded.
std::vector<std::string>& loaded_libraries();
size_t peak_pinned_bytes();

// ---- For the stand-ins ----

/// Thrown for a broken rule.
struct Violation {
  std::string rule;
};

void require(bool condition, const std::string& rule);

/// Records a call, and runs `body` under the machine's lock unless this call is to fail. A violation fails it too.
int call(const char* name, int failure, const std::function<int()>& body);
/// The same for a release, which takes effect even when it reports failure: its caller can do nothing more.
int release(const char* name, int failure, const std::function<void()>& body);
bool has_injected_failure();

struct Object {
  virtual ~Object() = default;
  std::string kind;
  CUcontext context = nullptr;  ///< The one that was current when it was made.
};

/// Handles are never reused, so a stale one is always noticed.
void* add_object(std::string kind, std::shared_ptr<Object> object);
Object* find_object(const void* handle);
void remove_object(const void* handle);

template <typename T>
T& object(const void* handle) {
  T* found = dynamic_cast<T*>(find_object(handle));
  require(found != nullptr, "a handle is stale, or of the wrong kind");
  return *found;
}

/// The same for something that works only in its own context.
CUcontext current_context();
template <typename T>
T& object_here(const void* handle) {
  T& found = object<T>(handle);
  require(found.context == current_context(), found.kind + " is used in another context than its own");
  return found;
}

struct Region {
  std::vector<std::byte> bytes;
  CUcontext context = nullptr;
  bool pinned = false;
};

/// Null when the memory is exhausted.
void* allocate(size_t bytes, bool pinned);
void deallocate(const void* address, bool pinned);
/// The region around an address, and where it starts; or null.
std::pair<Region*, uintptr_t> region_at(const void* address);
/// Where the bytes really are. They must lie inside one live allocation.
std::byte* device_bytes(const void* address, size_t bytes, size_t alignment = 1);
std::byte* pinned_bytes(const void* address, size_t bytes);

struct Work {
  std::string name;
  std::function<void()> run;
};

struct Stream : Object {
  std::vector<Work> queued;
  bool blocking = true;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  const void* capturing_thread = nullptr;
  std::vector<Work> captured;
};

struct ThreadState {
  std::vector<CUcontext> contexts;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

ThreadState& this_thread();
/// Null and the other special handles stand for the current context's default stream.
Stream& stream_of(CUstream handle);
/// False if the stream's capture has been invalidated.
bool enqueue(CUstream handle, Work work);
void finish(CUstream handle);
/// For what the documents call potentially unsafe: allocating, freeing and waiting. It ruins a capture that forbids it.
void require_no_capture();

/// A device's primary context counts the times that it has been retained.
CUcontext context_of(int device);
int device_of(CUcontext context);
int& retains_of(CUcontext context);

}  // namespace stand_in
