// The layers that a user has picked, by name or by kind.
#pragma once

#include <string>
#include <vector>

namespace stretto {

class Graph;
class Node;

/// An entry is a layer's name, in which `*` stands for any text, or a kind: the framework's ("Gemm") or the summary's
/// ("matmul").
struct LayerSet {
  std::vector<std::string> entries;

  bool contains(const Node& node) const;
  /// Throws for an entry that picks no node of the graph or its subgraphs.
  void check_against(const Graph& graph) const;
};

}  // namespace stretto
