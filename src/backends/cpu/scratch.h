// Divides a call's scratch memory into typed parts.
#pragma once

#include "runtime/backend.h"

namespace stretto::cpu {

class Scratch {
 public:
  template <typename T>
  struct Part {
    int64_t offset = 0;
    int64_t stride = 0;  ///< In bytes, between the threads' copies.

    T* in(const Frame& frame, int thread = 0) const {
      return reinterpret_cast<T*>(frame.scratch + offset + (thread * stride));
    }
  };

  /// Room for `count` elements, once for each of `threads`.
  template <typename T = float>
  Part<T> add(int64_t count, int threads = 1) {
    const Part<T> part{bytes_, checked_mul(ceil_div(checked_mul(count, sizeof(T)), kAlignment), kAlignment)};
    bytes_ = checked_add(bytes_, checked_mul(part.stride, threads));
    return part;
  }

  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace stretto::cpu
