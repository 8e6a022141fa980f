// Reads the formulas for sizes that torch.export writes.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "ir/dim.h"

namespace stretto::torch::exported {

/// The value of a symbol ("s0"), or of an input's size ("x[1]"), if it has one.
using Lookup = std::function<std::optional<Dim>(const std::string& name)>;

/// Takes SymPy's long form, `Mul(Integer(2), Symbol('s0', integer=True))`, its short form, `2*s0`, and the Python of
/// guards, `L['x'].size()[1] % 2 == 0`. A condition is 1 or 0. Gives nothing for what integers cannot express.
std::optional<Dim> read_formula(std::string_view text, const Lookup& lookup);

}  // namespace stretto::torch::exported
