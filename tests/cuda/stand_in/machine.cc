#include "cuda/stand_in/machine.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace stand_in {
namespace {

constexpr uintptr_t kFirstHandle = 0x10000;
constexpr uintptr_t kFirstDeviceAddress = uintptr_t{1} << 60;  // No host has memory there.
constexpr uintptr_t kDeviceGranule = 256;
constexpr uintptr_t kFirstContext = 0x100;

struct Machine {
  Settings settings;
  std::vector<std::string> calls;
  std::vector<std::string> violations;
  std::vector<std::pair<CUstream, std::string>> finished_work;
  std::vector<std::string> loaded_libraries;
  bool has_injected_failure = false;

  std::map<const void*, std::shared_ptr<Object>> objects;
  std::map<CUcontext, Stream> default_streams;
  std::map<CUcontext, int> retains;
  std::map<uintptr_t, Region> regions;
  size_t peak_pinned_bytes = 0;
};

// Never destroyed, as the module's own statics may call in while the process exits.
Machine& machine = *new Machine;
std::recursive_mutex& mutex = *new std::recursive_mutex;
uintptr_t next_handle = kFirstHandle;
uintptr_t next_device_address = kFirstDeviceAddress;

/// Records the call, and says whether it is to fail.
bool enter(const char* name) {
  const bool fails =
      std::ssize(machine.calls) == machine.settings.failing_call || machine.settings.failing_function == name;
  machine.calls.emplace_back(name);
  machine.has_injected_failure |= fails;
  return fails;
}

bool obeys_rules(const std::string& name, const std::function<void()>& body) {
  try {
    body();
    return true;
  } catch (const Violation& violation) {
    machine.violations.push_back(name + ": " + violation.rule);
    return false;
  }
}

size_t bytes_in_use(bool pinned) {
  size_t total = 0;
  for (const auto& [start, region] : machine.regions) total += region.pinned == pinned ? region.bytes.size() : 0;
  return total;
}

std::byte* bytes_at(const void* address, size_t bytes, bool pinned) {
  const auto [region, start] = region_at(address);
  require(region != nullptr && region->pinned == pinned,
          pinned ? "host memory is not pinned, or has been freed" : "device memory does not exist, or has been freed");
  const size_t offset = reinterpret_cast<uintptr_t>(address) - start;
  require(bytes <= region->bytes.size() - offset, "an access passes the end of its allocation");
  return region->bytes.data() + offset;
}

}  // namespace

Settings& settings() { return machine.settings; }

void reset() {
  const std::lock_guard lock(mutex);
  machine = {};
  this_thread() = {};
}

std::vector<std::string> calls() { return machine.calls; }
int64_t count_calls(const std::string& name) { return std::ranges::count(machine.calls, name); }
std::vector<std::string> take_violations() { return std::exchange(machine.violations, {}); }
std::vector<std::pair<CUstream, std::string>> finished_work() { return machine.finished_work; }
std::vector<std::string>& loaded_libraries() { return machine.loaded_libraries; }
size_t peak_pinned_bytes() { return machine.peak_pinned_bytes; }
bool has_injected_failure() { return machine.has_injected_failure; }

std::vector<std::string> leaks() {
  std::vector<std::string> found;
  for (const auto& [handle, object] : machine.objects) found.push_back(object->kind);
  for (const auto& [start, region] : machine.regions) found.emplace_back(region.pinned ? "pinned memory" : "memory");
  for (const auto& [context, count] : machine.retains) found.insert(found.end(), count, "a retained context");
  found.insert(found.end(), this_thread().contexts.size(), "a pushed context");
  if (this_thread().capture_mode != CU_STREAM_CAPTURE_MODE_GLOBAL) found.emplace_back("the thread's capture mode");
  return found;
}

void require(bool condition, const std::string& rule) {
  if (!condition) throw Violation{rule};
}

int call(const char* name, int failure, const std::function<int()>& body) {
  const std::lock_guard lock(mutex);
  int status = failure;
  if (!enter(name)) obeys_rules(name, [&] { status = body(); });
  return status;
}

int release(const char* name, int failure, const std::function<void()>& body) {
  const std::lock_guard lock(mutex);
  const bool fails = enter(name);
  return obeys_rules(name, body) && !fails ? 0 : failure;
}

void* add_object(std::string kind, std::shared_ptr<Object> object) {
  object->kind = std::move(kind);
  object->context = this_thread().contexts.empty() ? nullptr : this_thread().contexts.back();
  void* handle = reinterpret_cast<void*>(next_handle++);
  machine.objects.emplace(handle, std::move(object));
  return handle;
}

Object* find_object(const void* handle) {
  const auto found = machine.objects.find(handle);
  return found == machine.objects.end() ? nullptr : found->second.get();
}

void remove_object(const void* handle) {
  CUcontext context = object<Object>(handle).context;
  require(context == nullptr || retains_of(context) > 0, "something outlives its context");
  machine.objects.erase(handle);
}

CUcontext current_context() {
  require(!this_thread().contexts.empty(), "no context is current");
  require(retains_of(this_thread().contexts.back()) > 0, "the current context has been released");
  return this_thread().contexts.back();
}

void* allocate(size_t bytes, bool pinned) {
  require(bytes > 0, "an allocation is empty");
  const size_t needed = bytes_in_use(pinned) + bytes;
  if (needed > (pinned ? settings().pinned_bytes : settings().device_bytes)) return nullptr;
  Region region{std::vector<std::byte>(bytes), current_context(), pinned};
  const uintptr_t address = pinned ? reinterpret_cast<uintptr_t>(region.bytes.data()) : next_device_address;
  if (pinned) machine.peak_pinned_bytes = std::max(machine.peak_pinned_bytes, needed);
  next_device_address += ((bytes / kDeviceGranule) + 2) * kDeviceGranule;
  machine.regions.emplace(address, std::move(region));
  return reinterpret_cast<void*>(address);
}

void deallocate(const void* address, bool pinned) {
  const auto [region, start] = region_at(address);
  require(region != nullptr && region->pinned == pinned && start == reinterpret_cast<uintptr_t>(address),
          "what is freed is not an allocation");
  require(retains_of(region->context) > 0, "memory outlives its context");
  machine.regions.erase(start);
}

std::pair<Region*, uintptr_t> region_at(const void* address) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  const auto after = machine.regions.upper_bound(number);
  if (after == machine.regions.begin()) return {};
  auto& [start, region] = *std::prev(after);
  if (number - start >= region.bytes.size()) return {};
  return {&region, start};
}

std::byte* device_bytes(const void* address, size_t bytes, size_t alignment) {
  require(reinterpret_cast<uintptr_t>(address) % alignment == 0, "an address is less aligned than was promised");
  return bytes_at(address, bytes, false);
}

std::byte* pinned_bytes(const void* address, size_t bytes) { return bytes_at(address, bytes, true); }

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

Stream& stream_of(CUstream handle) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) return object<Stream>(handle);
  Stream& stream = machine.default_streams[current_context()];
  stream.context = current_context();
  return stream;
}

bool enqueue(CUstream handle, Work work) {
  Stream& stream = stream_of(handle);
  require(stream.context == current_context(), "a stream is used in another context than its own");
  if (stream.capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) return false;
  (stream.capture == CU_STREAM_CAPTURE_STATUS_ACTIVE ? stream.captured : stream.queued).push_back(std::move(work));
  return true;
}

void finish(CUstream handle) {
  for (const Work& work : std::exchange(stream_of(handle).queued, {})) {
    obeys_rules(work.name, work.run);
    machine.finished_work.emplace_back(handle, work.name);
  }
}

void require_no_capture() {
  const CUstreamCaptureMode mode = this_thread().capture_mode;
  if (mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const auto& [handle, object] : machine.objects) {
    auto* stream = dynamic_cast<Stream*>(object.get());
    if (stream == nullptr || stream->capture == CU_STREAM_CAPTURE_STATUS_NONE) continue;
    const bool forbids = stream->capturing_thread == &this_thread()
                             ? stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && mode == stream->capture_mode;
    if (forbids) stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    require(!forbids, "it is forbidden while a stream is captured");
  }
}

CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(kFirstContext + device); }
int device_of(CUcontext context) { return static_cast<int>(reinterpret_cast<uintptr_t>(context) - kFirstContext); }
int& retains_of(CUcontext context) { return machine.retains[context]; }

}  // namespace stand_in
