// Decides which nodes of a float graph are to run on integers, and which values are to be stored as such.
#pragma once

#include <unordered_map>

#include "ir/graph.h"
#include "ir/layer_set.h"
#include "passes/quantization/options.h"

namespace stretto::quantization {

/// A node, and the graph or subgraph that it is in.
struct Place {
  Graph* graph;
  Node* node;
};

struct Layer : Place {
  std::string name;
  const LayerSettings* settings;
  Mode mode;

  bool is_table() const { return node->as<op::Gather>() != nullptr; }
  bool is_depthwise() const;
  Value* data() const { return is_table() ? node->input(1) : node->input(kData); }
  Value* weights() const { return is_table() ? node->input(0) : node->input(kWeights); }
};

struct Selection {
  /// All of them, in the order in which they run, with those of subgraphs last.
  std::vector<Layer> layers;
  /// The pools, sums, concats and the like that lie between int8 layers, and so work on integers too.
  std::vector<Place> light_nodes;
  /// The values that those nodes, and the layers in Mode::kInt8, read as integers.
  std::unordered_map<const Value*, Range> coded;
};

/// The result points into the graph and the options' recipe.
Selection select_nodes(Graph& graph, const Options& options, const LayerSet& keep_f32);

}  // namespace stretto::quantization
