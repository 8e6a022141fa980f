// Einstein summation, as transposes, sums and matrix products.
#pragma once

#include <string_view>

#include "ir/builder.h"

namespace stretto {

/// NumPy's notation, with ellipses, repeated labels and an implicit result. Operands are joined from left to right.
Value* einsum(Builder& b, std::string_view equation, const Values& operands);

}  // namespace stretto
