// Labels for the values that the model's format leaves without one, so that ranges can be filed under them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace stretto::quantization {

/// Hands out "name", then "name#2", "name#3" and so on.
class UniqueNames {
 public:
  std::string take(const std::string& name);

 private:
  std::map<std::string, int64_t, std::less<>> uses_;
};

/// The graph, and then all its subgraphs at any depth.
std::vector<Graph*> all_graphs(Graph& graph);

/// The node's name in the model, or failing that its kind.
std::string model_name(const Node& node);

/// Before the passes: an input is labelled with its name, and the result of one of the model's nodes with that node's.
/// Saved ranges depend on these labels, so they must not change from one release to the next.
void label_results(Graph& graph);
/// After them: "node/operator" for whatever they have made that stands for nothing in the model.
void label_the_rest(Graph& graph);

}  // namespace stretto::quantization
