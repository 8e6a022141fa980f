// Operators that take the place of unsupported ones, so that the rest of a model can be described.
#pragma once

#include <string>

#include "ir/custom_operator.h"
#include "ir/graph.h"

namespace stretto {

/// Its results are like its first input, and it cannot run.
CustomFactory stand_in_for(const std::string& name);
bool is_stand_in(const Node& node);

}  // namespace stretto
