// What each operator means, as plain loops that accumulate in double. It folds constants, and is the reference back
// end.
#pragma once

#include <span>
#include <vector>

#include "ir/ops.h"

namespace stretto {

/// Runs an operator that is not dynamic and whose Dims are all constants. An absent input is an empty `Tensor()`.
std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs);

/// The same, into tensors of the types that the shape rule gives.
void evaluate_into(const Op& op, std::span<const Tensor> inputs, std::span<const Tensor> outputs);

}  // namespace stretto
