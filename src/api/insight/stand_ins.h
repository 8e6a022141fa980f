// Operators that take the place of unsupported ones, so that the rest of a model can be described.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "ir/custom_operator.h"
#include "ir/graph.h"

namespace stretto {

/// The operators that an importer's refusal lists, by the names under which a caller would supply them.
std::vector<std::string> unsupported_operators(const Error& refusal);

/// Its results are like its first input, and it cannot run.
CustomFactory stand_in_for(const std::string& name);
bool is_stand_in(const Node& node);

}  // namespace stretto
