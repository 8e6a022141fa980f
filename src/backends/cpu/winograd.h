// 3 x 3 convolution by Winograd's method, which needs up to four times fewer multiplications than the direct one.
#pragma once

#include <optional>

#include "backends/cpu/storage.h"

namespace stretto::cpu {

/// The distance between a tile's points, for `count` elements of this size at each. An odd number of cache lines
/// spreads the points over the sets of the cache.
inline int64_t odd_lines(int64_t count, int64_t size) {
  return (ceil_div(count * size, kAlignment) | 1) * kAlignment / size;
}

/// For a Conv's transformed weights. It has no cache where the method does not apply.
WeightStore winograd_store_for(Machine& machine, const Node& node);

/// Gives nothing where the method does not apply, or would be slower.
std::optional<Call> plan_winograd(Isa isa, const WeightStore& store, const Site& site);

}  // namespace stretto::cpu
