// A program's constants in its device's memory: each is uploaded when a plan first needs it, and shared by all plans.
#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "runtime/device_context.h"

namespace stretto {

/// Safe to use from many threads.
class DeviceConstants {
 public:
  /// `constant` must outlive this, since it is known by its address.
  Tensor get(const Tensor& constant, const DeviceContext& context) {
    const std::lock_guard lock(mutex_);
    Tensor& copy = copies_[{constant.bytes(), constant.byte_size()}];
    if (!copy) copy = context.to_device(constant);
    return copy;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<const std::byte*, int64_t>, Tensor> copies_;
};

}  // namespace stretto
