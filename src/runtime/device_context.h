// A context's share of a device: a stream, an arena, and recordings of the plans that it has run there.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/device.h"

namespace stretto {

class DeviceContext {
 public:
  /// One for each run of a plan's steps that the device does alone; null where that could not be recorded.
  using Recordings = std::vector<std::unique_ptr<Recording>>;

  explicit DeviceContext(std::shared_ptr<Device> device);

  Device& device() const { return *device_; }
  Stream& stream() const { return *stream_; }
  /// At least this many bytes. What an earlier call returned is no longer valid.
  std::byte* arena(int64_t bytes);

  /// `key` names a plan and the device's addresses that it runs on, since a recording holds those. Null the first time
  /// that a key is seen: recording costs more than it saves for work that never comes again.
  Recordings* recordings(const Ints& key);

  /// Finished copies, made on this stream. A tensor that is there already, and aligned, is returned as it is.
  Tensor to_device(const Tensor& x, CallersStream callers = {}) const;
  Tensor to_host(const Tensor& x, CallersStream callers) const;

  /// The host's copy of a running plan's faults.
  std::vector<Fault> faults;

 private:
  struct Entry {
    Recordings recordings;
    int64_t last_use = 0;
  };

  std::shared_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<std::byte> arena_;
  int64_t capacity_ = 0;
  std::map<Ints, Entry> entries_;
  int64_t uses_ = 0;
};

/// Whether a device's kernels can use the tensor where it lies.
bool is_aligned_on_device(const Tensor& x);

}  // namespace stretto
