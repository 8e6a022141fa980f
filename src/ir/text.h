// The graph as text, for reading and for writing tests in. docs/passes.md has the grammar.
//
//     input x: f32[N, 3]
//     w = f32[2, 3] {1, 2, 3, 4, 5, 6}
//     h: f32[N, 2] = matmul(x, w, f32[2] random, transpose_b=true, activation=relu)
//     output y = add(sigmoid(h), 0.5)
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace stretto {

/// A constant of more than `max_elements` is written as `...`, which cannot be parsed.
std::string to_text(const Graph& graph, int64_t max_elements = 64);

/// Adds each node as it is written, folding nothing. Errors give the line.
Graph parse_graph(std::string_view text);

}  // namespace stretto
