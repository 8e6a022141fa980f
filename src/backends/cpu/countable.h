// The bound on what kernels with 32-bit positions can take.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "base/error.h"

namespace stretto::cpu {

inline void expect_countable(int64_t count, std::string_view what) {
  if (count > std::numeric_limits<int32_t>::max()) throw over_limit("{} {} are too many for one operator", count, what);
}

}  // namespace stretto::cpu
