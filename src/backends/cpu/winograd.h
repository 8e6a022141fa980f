// 3 x 3 convolution by Winograd's method, which needs up to four times fewer multiplications than the direct one.
#pragma once

#include <optional>

#include "backends/cpu/storage.h"

namespace stretto::cpu {

/// For a Conv's transformed weights. It has no cache where the method does not apply.
WeightStore winograd_store_for(Machine& machine, const Node& node);

/// Gives nothing where the method does not apply, or would be slower.
std::optional<Call> plan_winograd(Isa isa, const WeightStore& store, const Site& site);

}  // namespace stretto::cpu
