#include "passes/optimize.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "ir/builder.h"

namespace stretto {
namespace {

void fold_constants(Graph& graph, RewriteCounts& counts) {
  for (Node& node : graph.nodes()) {
    for (Graph* subgraph : subgraphs(node.op())) fold_constants(*subgraph, counts);
    if (node.as<op::Constant>() != nullptr) continue;
    for (Value* output : node.outputs()) {
      if (std::optional<Tensor> tensor = output->use_count() > 0 ? constant_value(output) : std::nullopt) {
        graph.replace_uses(output, Builder(graph, node).constant(std::move(*tensor)));
        ++counts["fold-constants"];
      }
    }
  }
}

void remove_dead_nodes(Graph& graph) {
  SymbolSet needed;
  for (auto next = graph.nodes().end(); next != graph.nodes().begin();) {
    Node& node = *std::prev(next);
    if (std::ranges::any_of(node.outputs(), [](const Value* output) { return output->use_count() > 0; }) ||
        std::ranges::any_of(defined_symbols(node.op()), [&](const auto& name) { return needed.contains(name); })) {
      for (Graph* subgraph : subgraphs(node.op())) remove_dead_nodes(*subgraph);
      collect_symbols(node, needed);
      --next;
    } else {
      graph.erase(node);
    }
  }
}

}  // namespace

RewriteCounts optimize(Graph& graph, const OptimizeOptions& options) {
  for (const std::string& rule : options.disabled_rules) {
    if (rule != "all" && rule != "fold-constants") throw invalid_argument("there is no rule {}", quote(rule));
  }
  RewriteCounts counts;
  if (options.disabled_rules.empty()) fold_constants(graph, counts);
  remove_dead_nodes(graph);
  return counts;
}

}  // namespace stretto
