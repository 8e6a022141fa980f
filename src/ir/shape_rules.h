// The types of an operator's outputs, given those of its inputs.
#pragma once

#include <span>
#include <vector>

#include "ir/ops.h"

namespace stretto {

class Value;

/// Throws where the operands or attributes are provably wrong. An absent input is null.
///
/// The rules run twice. On symbolic types, when a node is made, they let pass whatever might be right. On static
/// types, when a plan is made, everything is provable, so a kernel may rely on all that they check.
std::vector<Type> infer_types(const Op& op, std::span<const Type* const> inputs);
std::vector<Type> infer_types(const Op& op, std::span<Value* const> inputs);

/// The number of places that a window takes along a spatial axis of the given size.
Dim window_output_size(const op::Window& window, size_t axis, const Dim& size);

}  // namespace stretto
