// The operators of an exported program that take graphs: branches, loops, and regions with other settings.
#pragma once

#include "formats/torch/export/interpreter.h"

namespace stretto::torch::exported {

using HigherOrder = Items (*)(Memory& memory, const Statement& statement, const Scope& scope, const Context& context);

/// Null for any other operator.
HigherOrder find_higher_order(std::string_view target);

}  // namespace stretto::torch::exported
