#include "backends/gpu/words.h"

#include <algorithm>
#include <bit>

#include "backends/gpu/source.h"
#include "base/error.h"

namespace stretto::gpu {
namespace {

// With room for the threads of a last, partial group or tile.
constexpr int64_t kMaxCount = (int64_t{1} << 31) - (int64_t{1} << 16);

}  // namespace

int64_t checked_count(int64_t count) {
  if (count > kMaxCount || count < -kMaxCount) {
    throw over_limit("a GPU kernel counts up to {}, and would need {}; use a smaller batch", kMaxCount, count);
  }
  return count;
}

Words& Words::ints(IntSpan values) {
  for (const int64_t value : values) values_.push_back(static_cast<uint32_t>(checked_count(value)));
  return *this;
}

Words& Words::real(float value) {
  values_.push_back(std::bit_cast<uint32_t>(value));
  return *this;
}

// Granlund and Montgomery, "Division by invariant integers using multiplication", for dividends below 2^31.
Words& Words::divisor(int64_t size) {
  ints({size});
  const auto d = static_cast<uint64_t>(std::max<int64_t>(size, 1));
  const auto shift = static_cast<uint32_t>(std::bit_width(d - 1));
  values_.insert(values_.end(), {static_cast<uint32_t>(((((uint64_t{1} << shift) - d) << 32) / d) + 1), shift});
  return *this;
}

Words& Words::walk(int64_t rank, IntSpan shape, IntSpan strides, int64_t start) {
  Ints sizes;
  Ints steps;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!sizes.empty() && strides[axis] == steps.back() * sizes.back()) {
      sizes.back() *= shape[axis];
    } else {
      sizes.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  const int64_t room = walk_depth(rank) - 1;
  const int64_t depth = std::max<int64_t>(std::ssize(sizes) - 1, 0);
  if (depth > room) throw internal_error("a walk of rank {} cannot cover {}", rank, to_string(shape));
  ints({start, depth, steps.empty() ? 0 : steps.back()});
  sizes.resize(room);
  steps.resize(room);
  for (const int64_t size : sizes) divisor(size);
  return ints(steps);
}

Words& Words::append(const Words& more) {
  values_.insert(values_.end(), more.values_.begin(), more.values_.end());
  return *this;
}

}  // namespace stretto::gpu
