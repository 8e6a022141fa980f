// Which of a model's inputs and outputs have a LoD, which then travels as a tensor of its own.
#pragma once

#include "formats/paddle/program.h"
#include "ir/builder.h"

namespace stretto::paddle {

struct LodEnds {
  /// Inputs whose LoD an operator reads.
  NameSet read_inputs;
  /// Inputs whose LoD may reach an output.
  NameSet passed_inputs;
  /// The positions of the outputs that may have one.
  std::vector<size_t> outputs;
};

/// From the linked program alone. Whether an operator keeps its input's rows shows only when the graph is built.
LodEnds trace_lods(const Program& program);

/// The variable whose LoD the operation may pass on; empty if there is none.
const std::string& lod_source(const Operation& operation);

/// The offsets, such that a run fails unless they divide this many rows. `name` is the input's.
Value* checked_lod(Builder& b, Value* offsets, const Dim& rows, std::string_view name);

}  // namespace stretto::paddle
