#include "api/insight/flow.h"

#include <unordered_map>

namespace stretto {
namespace {

class Tracer {
 public:
  explicit Tracer(const std::function<bool(const Node&)>& shown) : shown_(shown) {}

  Flow trace(const Graph& graph) && {
    for (const Value* input : graph.inputs()) sources_[input] = add_vertex(nullptr, {});
    add_nodes(graph);
    for (const Value* output : graph.outputs()) flow_.outputs.push_back(sources_[output]);
    return std::move(flow_);
  }

 private:
  Flow::Sources add_vertex(const Node* node, Flow::Sources sources) {
    flow_.vertices.push_back({node, std::move(sources)});
    return {flow_.vertices.size() - 1};
  }

  void gather(std::span<Value* const> values, Flow::Sources& into) {
    for (const Value* value : values) into.merge(Flow::Sources(sources_[value]));
  }

  void add_nodes(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      const std::vector<Graph*> inner = subgraphs(node.op());
      // A branch or a body takes all the operands but the first.
      Flow::Sources sources;
      gather(std::span(node.inputs()).first(inner.empty() ? node.inputs().size() : 1), sources);
      for (const Graph* subgraph : inner) {
        for (size_t i = 0; i < subgraph->inputs().size(); ++i)
          sources_[subgraph->inputs()[i]] = sources_[node.input(i + 1)];
        add_nodes(*subgraph);
        gather(subgraph->outputs(), sources);
      }
      if (shown_(node)) sources = add_vertex(&node, std::move(sources));
      for (const Value* output : node.outputs()) sources_[output] = sources;
    }
  }

  const std::function<bool(const Node&)>& shown_;
  std::unordered_map<const Value*, Flow::Sources> sources_;
  Flow flow_;
};

}  // namespace

Flow trace_flow(const Graph& graph, const std::function<bool(const Node&)>& shown) {
  return Tracer(shown).trace(graph);
}

}  // namespace stretto
