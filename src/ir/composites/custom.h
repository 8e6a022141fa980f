// Calls an operator that the user supplies.
#pragma once

#include "ir/builder.h"
#include "ir/custom_operator.h"

namespace stretto {

/// An absent input is null. The operator's shape rule only takes concrete sizes, so where an input's are free, it
/// settles just the outputs' types and ranks, and their sizes become new symbols.
Values call_custom(Builder& b, std::shared_ptr<const CustomOperator> kernel, Values inputs);

}  // namespace stretto
