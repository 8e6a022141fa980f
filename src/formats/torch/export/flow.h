// What a function's statements use, need and write to, found without building it.
#pragma once

#include <set>

#include "formats/torch/export/program.h"

namespace stretto::torch::exported {

using Names = std::set<std::string, std::less<>>;

/// The inputs that an in-place operator may change, also through a view.
Names written_inputs(const Function& function);

/// Drops the statements that `wanted` does not depend on, if `given` is given. Returns the values that are then needed
/// and that no statement makes.
Names prune(Function& function, const Names& wanted, const Names& given);

/// Adds the operators of the function, and of those inside it, that are not part of the format itself.
void collect_operators(const Function& function, std::set<std::string>& operators);

}  // namespace stretto::torch::exported
