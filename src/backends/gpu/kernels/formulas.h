// The elementwise functions as source text. They agree with ir/scalar_math.h.
#pragma once

#include <string>

#include "ir/ops.h"

namespace stretto::gpu {

/// Defines `Wide name(Wide x, float a, float b)`, where `a` and `b` are the Unary's attributes.
std::string define_unary(std::string_view name, op::UnaryFn fn, DType dtype);
/// Defines `Wide name(Wide a, Wide b)`. A comparison gives 0 or 1, and so does dividing an integer by 0.
std::string define_binary(std::string_view name, op::BinaryFn fn, DType dtype);

}  // namespace stretto::gpu
