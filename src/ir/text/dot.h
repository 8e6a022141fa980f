// The graph as a drawing for Graphviz.
#pragma once

#include <string>

#include "ir/graph.h"

namespace stretto {

/// A box for each node, which also lists its constants, an arrow for each other operand, and a frame around each
/// subgraph. Names from the model only ever appear as plain text.
std::string to_dot(const Graph& graph);

}  // namespace stretto
