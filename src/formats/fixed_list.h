// An operator's list of numbers, such as its axes, where the model gives that as a tensor.
#pragma once

#include <string_view>

#include "base/error.h"
#include "ir/builder.h"

namespace stretto {

/// As Builder::assume_constant. A few bytes of a file can make a tensor of any length, and what a converter does for
/// each entry counts against no limit, so a list far longer than any real one is refused.
inline Tensor fixed_list(Builder& b, Value* x, std::string_view what) {
  constexpr int64_t kMaxEntries = 1 << 16;
  Tensor list = b.assume_constant(x, what);
  if (list.count() > kMaxEntries) {
    throw over_limit("{} has {} entries, more than the {} allowed", what, list.count(), kMaxEntries);
  }
  return list;
}

}  // namespace stretto
