// What the runtime needs of a processor with a memory of its own: allocation, and queues of work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/tensor.h"

namespace stretto {

/// Of every operand that a device's kernel sees. It is the widest access that one makes, and what tensor cores need.
inline constexpr int64_t kDeviceAlignment = 16;

/// A queue that the user made, such as a CUstream. Null is a valid one.
using CallersStream = std::optional<void*>;

/// Where a device's kernel, which cannot throw, reports bad data.
struct Fault {
  int64_t raised;
  int64_t value;  ///< The offending index, say.
};

/// Work that was recorded once, and can be queued again as a whole.
class Recording {
 public:
  virtual ~Recording() = default;

  /// Queues it on the stream that recorded it.
  virtual void replay() = 0;
};

/// Runs work in the order in which it was queued. One thread uses it at a time, between `begin` and `end`.
/// No copy is of 0 bytes.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Until `end`, work goes to the caller's queue if there is one, and otherwise to the stream's own.
  virtual void begin(CallersStream callers) = 0;
  /// Waits for whatever a failure has left queued, forgets its downloads, and leaves the thread as `begin` found it.
  virtual void end() noexcept = 0;

  /// `from` must stay as it is until the next `synchronize` or `end`.
  virtual void upload(void* to, const void* from, int64_t bytes) = 0;
  /// `to` is filled by the next `synchronize`.
  virtual void download(void* to, const void* from, int64_t bytes) = 0;
  /// Within the device.
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;
  virtual void synchronize() = 0;

  /// Records, without running them, the kernels and copies within the device that `work` queues. Gives null where the
  /// device cannot record this or any work; nothing has been queued then.
  virtual std::unique_ptr<Recording> record(const std::function<void()>& work) = 0;
};

/// Safe to use from many threads. What it hands out keeps it alive.
class Device {
 public:
  virtual ~Device() = default;

  /// As a back end's name: "cuda:0".
  virtual std::string name() const = 0;
  /// At least one byte, aligned to 256. The address is the device's: offsets may be added to it, and nothing more.
  /// Exhausted memory is a limit error. No work that uses the memory may be queued when it is released.
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) = 0;
  virtual std::unique_ptr<Stream> make_stream() = 0;
  /// Throws unless the bytes at an address that a user has given lie in this device's memory.
  virtual void check_address(const void* address, int64_t bytes) const = 0;
};

/// Calls a stream's `begin` and `end`.
class StreamScope {
 public:
  explicit StreamScope(Stream& stream, CallersStream callers = {}) : stream_(stream) { stream.begin(callers); }
  ~StreamScope() { stream_.end(); }
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  Stream& stream_;
};

/// With uninitialised elements.
Tensor allocate_on(Device& device, DType dtype, Ints shape);
/// The tensor itself if it is there already, and otherwise a finished copy.
Tensor to_device(const Tensor& x, Device& device);
Tensor to_host(const Tensor& x, Device& device, CallersStream callers = {});

}  // namespace stretto
