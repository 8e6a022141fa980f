// Does a model's shape arithmetic (Shape, Gather, Concat, Mul...) on Dims, so that none of it is left to run.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace stretto {

/// The operator's one result as a Sizes node, if its inputs are known integers and Dims can express what it does.
std::optional<op::Sizes> fold_sizes(const Op& op, const Values& inputs, const std::vector<Type>& results);

using PartialSizes = std::vector<std::optional<Dim>>;

/// The elements of an integer tensor, where they are known: a shape is often joined from sizes and computed numbers.
/// Empty if none is.
PartialSizes partly_known_sizes(const Value* x);

}  // namespace stretto
