#include "passes/quantization/probes.h"

#include <unordered_set>

#include "ir/custom_operator.h"
#include "passes/quantization/twins.h"

namespace stretto::quantization {
namespace {

class Probe : public CustomOperator {
 public:
  using Look = std::function<void(std::span<const Tensor>)>;

  explicit Probe(Look look) : look_(std::move(look)) {}

  const std::string& name() const override { return name_; }
  std::vector<Type> infer(std::span<const Tensor> /*inputs*/) const override { return {}; }
  void run(std::span<const Tensor> inputs, std::span<const Tensor> /*outputs*/) const override { look_(inputs); }

 private:
  std::string name_ = "probe";
  Look look_;
};

/// In front of `before`, or last.
void attach(Graph& graph, const Node* before, Values values, Probe::Look look) {
  graph.add_node(op::Custom{std::make_shared<Probe>(std::move(look))}, std::move(values), {}, before);
}

/// The first place where `x` is known, in its graph.
const Node* node_after(const Graph& graph, const Value* x) {
  auto next = graph.nodes().begin();
  while (x->producer() != nullptr && &*next++ != x->producer()) {
  }
  return next != graph.nodes().end() ? &*next : nullptr;
}

void watch_values(const Selection& selection, const std::shared_ptr<const Probes>& probes) {
  std::unordered_set<const Value*> watched;
  const auto watch = [&](const Place& place, Value* x) {
    Value* source = before_rearranging(x);
    if (!watched.insert(source).second) return;
    attach(*place.graph, node_after(*place.graph, source), {source},
           [probes, label = source->label()](std::span<const Tensor> seen) { probes->value(label, seen[0]); });
  };
  const auto watch_coded = [&](const Place& place) {
    for (Value* x : place.node->inputs()) {
      if (selection.coded.contains(x)) watch(place, x);
    }
  };
  for (const Place& place : selection.light_nodes) watch_coded(place);
  for (const Layer& layer : selection.layers) {
    if (layer.is_table() || layer.mode == Mode::kKept) continue;
    watch(layer, layer.data());  // Whatever the mode, which an edit of the recipe can change.
    watch_coded(layer);
  }
}

}  // namespace

void attach_probes(const Selection& selection, const std::shared_ptr<const Probes>& probes) {
  if (probes->value) watch_values(selection, probes);
  Twins twins(selection);
  for (const Layer& layer : selection.layers) {
    const Node& node = *layer.node;
    if (probes->layer)
      probes->layer({layer.name, name(node.op()), before_rearranging(layer.data())->label(), layer.mode});
    if (!is_quantized(layer.mode)) continue;
    if (probes->input && !layer.is_table()) {
      attach(*layer.graph, &node, {layer.data()},
             [probes, name = layer.name](std::span<const Tensor> seen) { probes->input(name, seen[0]); });
    }
    if (probes->result) {
      Value* twin = twins.of_layer(layer);
      attach(*layer.graph, node_after(*layer.graph, node.output()), {node.output(), twin},
             [probes, name = layer.name](std::span<const Tensor> seen) { probes->result(name, seen[0], seen[1]); });
    }
  }
}

}  // namespace stretto::quantization
