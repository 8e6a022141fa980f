#include "runtime/device_context.h"

#include <algorithm>

#include "base/error.h"

namespace stretto {
namespace {

// Twice the plan cache's usual capacity, as a caller's allocator tends to alternate between two addresses.
constexpr size_t kMaxEntries = 128;

}  // namespace

DeviceContext::DeviceContext(std::shared_ptr<Device> device)
    : device_(std::move(device)), stream_(device_->make_stream()) {}

std::byte* DeviceContext::arena(int64_t bytes) {
  if (bytes > capacity_ || !arena_) {
    const int64_t needed = std::max<int64_t>(bytes, 1);
    int64_t capacity = capacity_ == 0 ? needed : checked_add(needed, needed / 4);
    entries_.clear();
    arena_.reset();
    capacity_ = 0;
    try {
      arena_ = device_->allocate(capacity);
    } catch (const Error& error) {  // The room to grow is a luxury.
      if (error.kind() != ErrorKind::kLimit || capacity == needed) throw;
      arena_ = device_->allocate(capacity = needed);
    }
    capacity_ = capacity;
  }
  return arena_.get();
}

DeviceContext::Recordings* DeviceContext::recordings(const Ints& key) {
  if (const auto found = entries_.find(key); found != entries_.end()) {
    found->second.last_use = ++uses_;
    return &found->second.recordings;
  }
  if (entries_.size() == kMaxEntries) {
    entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
  }
  entries_[key].last_use = ++uses_;
  return nullptr;
}

Tensor DeviceContext::to_device(const Tensor& x, CallersStream callers) const {
  if (is_aligned_on_device(x)) return x;
  Tensor copy = allocate_on(*device_, x.dtype(), x.shape());
  if (x.count() == 0) return copy;
  const StreamScope scope(*stream_, callers);
  x.is_on_device() ? stream_->copy(copy.mutable_bytes(), x.bytes(), x.byte_size())
                   : stream_->upload(copy.mutable_bytes(), x.bytes(), x.byte_size());
  stream_->synchronize();
  return copy;
}

Tensor DeviceContext::to_host(const Tensor& x, CallersStream callers) const {
  if (!x.is_on_device()) return x;
  Tensor copy(x.dtype(), x.shape());
  if (x.count() == 0) return copy;
  const StreamScope scope(*stream_, callers);
  stream_->download(copy.mutable_bytes(), x.bytes(), x.byte_size());
  stream_->synchronize();
  return copy;
}

bool is_aligned_on_device(const Tensor& x) {
  return x.is_on_device() && reinterpret_cast<uintptr_t>(x.bytes()) % kDeviceAlignment == 0;
}

}  // namespace stretto
