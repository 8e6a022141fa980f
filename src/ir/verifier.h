// Checks what every graph must satisfy, to catch a faulty importer or rewrite where it acts.
#pragma once

#include "ir/graph.h"

namespace stretto {

/// Throws an internal error unless, in the graph and its subgraphs, every value and symbol is defined once and before
/// it is used, the lists of users are right, and every type agrees with its node's shape rule.
void verify(const Graph& graph);

}  // namespace stretto
