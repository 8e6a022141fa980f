// Computes in float32 what a model computes in 16 bits. Values are rounded only where the model casts to 16 bits,
// and where they leave the graph or enter a node that needs their type.
#include <algorithm>
#include <unordered_map>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

bool is_narrow(const Value* x) { return x != nullptr && is_half(x->dtype()); }

bool only_moves_elements(const Node& node) {
  return is<op::Reshape>(node) || is<op::Transpose>(node) || is<op::Slice>(node) || is<op::Concat>(node) ||
         is<op::Expand>(node) || is<op::Pad>(node) || is<op::Gather>(node) || is<op::GatherElements>(node) ||
         is<op::GatherNd>(node) || is<op::Select>(node);
}

class Widener {
 public:
  explicit Widener(Graph& graph) : graph_(graph) {}

  bool rewrite(Node& node) {
    if (!should_widen(node)) return false;
    Builder b(graph_, node);
    Values inputs = node.inputs();
    for (Value*& input : inputs) {
      if (is_narrow(input)) input = is_unrounded(input) ? unrounded_.at(input) : b.cast(input, DType::kF32);
    }
    Values results = b.apply_all(node.op(), std::move(inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i]->dtype() != node.output(i)->dtype()) {
        Value* wide = std::exchange(results[i], b.cast(results[i], node.output(i)->dtype()));
        unrounded_[results[i]] = wide;
      }
      graph_.replace_uses(node.output(i), results[i]);
    }
    // Only this node, as the table still points at the casts before it.
    graph_.erase(node);
    return true;
  }

 private:
  bool is_unrounded(const Value* x) const { return unrounded_.contains(x); }

  bool should_widen(const Node& node) const {
    if (std::ranges::none_of(node.inputs(), is_narrow) || is_dynamic(node.op()) || is<op::Bitcast>(node)) return false;
    const bool follows = std::ranges::any_of(node.inputs(), [&](const Value* x) { return is_unrounded(x); });
    // A cast to integers truncates, so it must see the 3 of the model and not 2.9999.
    if (const auto* cast = node.as<op::Cast>()) return follows && is_float(cast->to);
    // Tables and caches stay small until something computes with their elements.
    return follows || !only_moves_elements(node);
  }

  Graph& graph_;
  std::unordered_map<const Value*, Value*> unrounded_;  ///< For each 16-bit result, the float32 that it was cast from.
};

}  // namespace

Rule widen_halves() {
  return {"widen-halves", [](Graph& graph) {
            Widener widener(graph);
            const int64_t count = rewrite_nodes(graph, [&](Node& node) { return widener.rewrite(node); });
            if (count > 0) remove_dead_nodes().apply(graph);
            return count;
          }};
}

}  // namespace stretto::passes
