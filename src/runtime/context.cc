#include "runtime/context.h"

#include <algorithm>

#include "base/limits.h"
#include "runtime/device_context.h"

namespace stretto {

std::byte* Context::arena(int64_t bytes) {
  if (bytes > capacity_ || !arena_) {
    // Sizes that creep upwards, as in decoding, then cause few reallocations. Untouched pages cost nothing.
    int64_t capacity = capacity_ == 0 ? bytes : checked_add(bytes, bytes / 4);
    arena_.reset();
    capacity_ = 0;
    // Near the limit on memory, the spare room would be taken from the run's outputs.
    if (current_allowance() && !current_allowance()->has_room_for(checked_mul(capacity, 2))) capacity = bytes;
    arena_ = allocate(capacity);
    capacity_ = capacity;
  }
  return arena_.get();
}

DeviceContext& Context::on(const std::shared_ptr<Device>& device) {
  if (!on_device_ || &on_device_->device() != device.get()) on_device_ = std::make_shared<DeviceContext>(device);
  return *on_device_;
}

ContextPool::Lease ContextPool::borrow() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) {
    idle_.reserve(all_.size() + 1);  // So that giving back cannot fail.
    return {all_.emplace_back(std::make_unique<Context>()).get(), {this}};
  }
  Lease lease(idle_.back(), {this});
  idle_.pop_back();
  return lease;
}

int64_t ContextPool::release_idle() {
  const std::lock_guard lock(mutex_);
  int64_t bytes = 0;
  for (const Context* context : idle_) bytes += context->arena_bytes();
  std::erase_if(all_, [&](const auto& context) { return std::ranges::count(idle_, context.get()) > 0; });
  idle_.clear();
  return bytes;
}

void ContextPool::GiveBack::operator()(Context* context) const noexcept {
  const std::lock_guard lock(pool->mutex_);
  pool->idle_.push_back(context);
}

}  // namespace stretto
