// Keeps released device memory for the next request, since a driver's own allocator waits for the whole device.
#pragma once

#include <memory>

#include "runtime/device.h"

namespace stretto::gpu {

/// The same device, with its allocations pooled. At most `idle_limit` bytes lie unused, and those are given back
/// before a request is refused.
std::shared_ptr<Device> with_memory_pool(std::shared_ptr<Device> device, int64_t idle_limit = int64_t{256} << 20);

}  // namespace stretto::gpu
