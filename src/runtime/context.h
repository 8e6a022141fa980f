// The memory and threads that one run works with.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/depth_first.h"
#include "runtime/device.h"
#include "runtime/team.h"

namespace stretto {

class DeviceContext;
class Observer;

/// Memory that is kept from run to run. It only grows, so it levels off at what the largest plan needs.
class Context {
 public:
  /// At least this many bytes. What an earlier call returned is no longer valid.
  std::byte* arena(int64_t bytes);
  int64_t arena_bytes() const { return capacity_; }
  /// Made on first need.
  DeviceContext& on(const std::shared_ptr<Device>& device);

  /// Working lists, kept so that a run need not allocate them.
  std::vector<std::byte*> bases;
  std::vector<void*> operands;
  std::vector<Frame> frames;
  std::vector<LineProgress> progress;
  Ints key;

 private:
  std::shared_ptr<std::byte> arena_;
  int64_t capacity_ = 0;
  std::shared_ptr<DeviceContext> on_device_;
};

/// Holds as many contexts as there have been runs at one time.
class ContextPool {
 public:
  struct GiveBack {
    ContextPool* pool;
    void operator()(Context* context) const noexcept;
  };
  using Lease = std::unique_ptr<Context, GiveBack>;

  /// The context that was given back last, whose arena is likeliest to be in the cache.
  Lease borrow();
  /// Frees the contexts that no run holds, and gives the bytes of their arenas on the host.
  int64_t release_idle();

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Context>> all_;
  std::vector<Context*> idle_;
};

struct Execution {
  Context& context;
  Team& team;
  Observer* observer = nullptr;
  CallersStream stream;         ///< Where a device's work is queued, in place of the context's own stream.
  bool device_outputs = false;  ///< Whether the outputs that the run allocates lie on the device.
};

}  // namespace stretto
