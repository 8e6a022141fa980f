// The sizes that a program was exported for. Its graph may be wrong for any others, so they are refused.
#pragma once

#include "formats/model.h"
#include "formats/torch/export/formula.h"
#include "formats/torch/export/program.h"
#include "ir/builder.h"

namespace stretto::torch::exported {

/// `given` may fix free sizes; -1 leaves one as it is. A size that is a formula gets a symbol named for the port.
Port declare_port(const std::string& name, const Declaration& declaration, const Ints* given = nullptr);

/// Makes the graph serve only inputs for which the condition, a formula of their sizes, is not 0.
void require_of_inputs(Builder& b, const Dim& condition, std::string_view complaint);

/// Requires all that the program says of the sizes of these inputs, and returns what its symbols stand for.
Lookup bind_sizes(Builder& b, const Program& program, const Values& inputs);

}  // namespace stretto::torch::exported
