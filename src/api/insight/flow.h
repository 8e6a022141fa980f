// Which of a graph's nodes feed which, with its subgraphs laid open and the nodes of no interest left out.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "ir/graph.h"

namespace stretto {

struct Flow {
  /// Positions among the vertices.
  using Sources = std::set<size_t>;

  struct Vertex {
    const Node* node;  ///< Null for an input.
    Sources sources;   ///< All earlier. What a loop carries back is left out.
  };

  std::vector<Vertex> vertices;  ///< The graph's inputs come first.
  std::vector<Sources> outputs;
};

/// A node that is not `shown` hands its sources on.
Flow trace_flow(const Graph& graph, const std::function<bool(const Node&)>& shown);

}  // namespace stretto
