#include "passes/quantization/names.h"

#include <fmt/core.h>

#include <algorithm>

namespace stretto::quantization {
namespace {

/// Gives each float value without a label the one that `propose` has for it, unless that is empty.
template <typename Propose>
void label_values(Graph& whole, const Propose& propose) {
  Values values;
  for (const Graph* graph : all_graphs(whole)) {
    values.insert(values.end(), graph->inputs().begin(), graph->inputs().end());
    for (const Node& node : graph->nodes()) values.insert(values.end(), node.outputs().begin(), node.outputs().end());
  }
  UniqueNames names;
  for (const Value* x : values) {
    if (!x->label().empty()) names.take(x->label());
  }
  for (Value* x : values) {
    if (!is_float(x->dtype()) || x->constant() != nullptr || !before_rearranging(x)->label().empty()) continue;
    if (const std::string name = propose(*x); !name.empty()) Graph::name_value(x, names.take(name));
  }
}

/// An importer may spell one of the model's nodes as several, and in another way in its next release.
bool leaves_its_origin(const Value& x) {
  const Origin& origin = x.producer()->origin();
  return x.is_output() || std::ranges::any_of(x.users(), [&](const Node* user) {
           return user->origin().name != origin.name || user->origin().kind != origin.kind;
         });
}

}  // namespace

std::string UniqueNames::take(const std::string& name) {
  int64_t& uses = uses_[name];
  if (++uses == 1) return name;
  while (!uses_.emplace(fmt::format("{}#{}", name, uses), 1).second) ++uses;
  return fmt::format("{}#{}", name, uses);
}

std::vector<Graph*> all_graphs(Graph& graph) {
  std::vector<Graph*> graphs{&graph};
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const Node& node : graphs[i]->nodes()) {
      for (Graph* inner : subgraphs(node.op())) graphs.push_back(inner);
    }
  }
  return graphs;
}

std::string model_name(const Node& node) {
  const Origin& origin = node.origin();
  if (!origin.name.empty()) return origin.name;
  return origin.kind.empty() ? name(node.op()) : origin.kind;
}

void label_results(Graph& graph) {
  label_values(graph, [](const Value& x) {
    if (x.producer() == nullptr) return x.name();
    return leaves_its_origin(x) ? model_name(*x.producer()) : std::string();
  });
}

void label_the_rest(Graph& graph) {
  label_values(graph, [](const Value& x) {
    const Node* node = x.producer();
    return node != nullptr ? fmt::format("{}/{}", model_name(*node), name(node->op())) : std::string("argument");
  });
}

}  // namespace stretto::quantization
