// 3 x 3 convolution by Winograd's method, which needs up to four times fewer multiplications than the direct one.
#pragma once

#include <optional>

#include "backends/cpu/isa.h"
#include "backends/cpu/weights.h"

namespace stretto::cpu {

/// For a Conv with constant weights. Gives nothing where the method does not apply, or would be slower.
std::optional<Call> plan_winograd(Isa isa, WeightCache& cache, const Site& site);

}  // namespace stretto::cpu
