// Turns the statements of an exported function into nodes.
#pragma once

#include <unordered_map>

#include "formats/torch/aten/dispatch.h"
#include "formats/torch/export/formula.h"
#include "formats/torch/export/program.h"

namespace stretto::torch::exported {

/// What a function shares with the one that calls it.
struct Context {
  const CustomFactories& custom;
  const Lookup& sizes;
  bool is_conditional = false;  ///< It lies in a branch or a loop.
  bool is_autocast = false;
};

using Scope = std::unordered_map<std::string, Item>;

/// Adds each statement's results to the scope, which starts with the inputs.
void run_statements(Memory& memory, const Function& function, Scope& scope, const Context& context);
/// Returns the function's outputs.
Items call_function(Memory& memory, const Function& function, const Items& arguments, const Context& context);
Item look_up(const Argument& argument, const Scope& scope);

/// Whether the operator belongs to the format, and not to the table of ATen's.
bool is_built_in(std::string_view target);

}  // namespace stretto::torch::exported
