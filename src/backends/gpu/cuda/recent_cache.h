// A bounded map for things that take milliseconds to make, and the keys that describe them.
#pragma once

#include <algorithm>
#include <bit>
#include <map>

#include "ir/ops.h"

namespace stretto::gpu::cuda {

/// Not safe to use from several threads.
template <typename Value>
class RecentCache {
 public:
  explicit RecentCache(size_t capacity) : capacity_(capacity) {}

  /// Calls `make` on a miss, and drops the least recently used value to make room.
  template <typename Make>
  Value get(const Ints& key, const Make& make) {
    auto found = slots_.find(key);
    if (found == slots_.end()) {
      Value value = make();
      if (slots_.size() == capacity_) {
        slots_.erase(std::ranges::min_element(slots_, {}, [](const auto& entry) { return entry.second.last_use; }));
      }
      found = slots_.emplace(key, Slot{std::move(value)}).first;
    }
    found->second.last_use = ++uses_;
    return found->second.value;
  }

 private:
  struct Slot {
    Value value;
    uint64_t last_use = 0;
  };

  size_t capacity_;
  uint64_t uses_ = 0;
  std::map<Ints, Slot> slots_;
};

/// Spells out numbers, enumerators, lists and activations, so that different arguments give different keys.
template <typename... Parts>
Ints key_of(const Parts&... parts) {
  Ints key;
  const auto append = [&]<typename T>(const T& part) {
    if constexpr (std::is_same_v<T, Ints>) {
      key.push_back(std::ssize(part));
      key.insert(key.end(), part.begin(), part.end());
    } else if constexpr (std::is_same_v<T, op::Unary>) {
      key.insert(key.end(),
                 {static_cast<int64_t>(part.fn), std::bit_cast<int32_t>(part.a), std::bit_cast<int32_t>(part.b)});
    } else if constexpr (std::is_same_v<T, float>) {
      key.push_back(std::bit_cast<int32_t>(part));
    } else {
      key.push_back(static_cast<int64_t>(part));
    }
  };
  (append(parts), ...);
  return key;
}

}  // namespace stretto::gpu::cuda
