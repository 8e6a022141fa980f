// Turns a thread's range of items into runs along lines.
#pragma once

#include <algorithm>
#include <cstdint>

namespace stretto::cpu {

/// Calls `visit(line, first, count)` for the parts of lines, each `length` items long, that [begin, end) covers.
template <typename Visit>
void for_each_part(int64_t begin, int64_t end, int64_t length, const Visit& visit) {
  for (int64_t line = begin / length, first = begin % length; begin < end; ++line, first = 0) {
    const int64_t count = std::min(length - first, end - begin);
    visit(line, first, count);
    begin += count;
  }
}

}  // namespace stretto::cpu
