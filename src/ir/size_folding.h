// Does a model's shape arithmetic (Shape, Gather, Concat, Mul...) on Dims, so that none of it is left to run.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace stretto {

/// The operator's one result as a Sizes node, if its inputs are known integers and Dims can express what it does.
std::optional<op::Sizes> fold_sizes(const Op& op, const Values& inputs, const std::vector<Type>& results);

}  // namespace stretto
