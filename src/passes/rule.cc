#include "passes/rule.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"

namespace stretto::passes {
namespace {

void erase_unused(Graph& graph, Node& first) {
  std::unordered_set<const Node*> found{&first};
  for (std::vector<Node*> unused{&first}; !unused.empty();) {
    Node& node = *unused.back();
    unused.pop_back();
    std::vector<Node*> producers;
    for (const Value* input : node.inputs()) {
      if (input != nullptr && input->producer() != nullptr) producers.push_back(input->producer());
    }
    graph.erase(node);
    for (Node* producer : producers) {
      // Symbols have no lists of users, so the nodes that define them are left to the rule for dead nodes.
      if (!is_used(*producer) && defined_symbols(producer->op()).empty() && found.insert(producer).second) {
        unused.push_back(producer);
      }
    }
  }
}

Value* build(const Rule::Replacement& replacement, Builder& b, const Match& m) {
  try {
    Value* value = replacement(b, m);
    return value != nullptr && value != m.root() && value->type() == m.root()->type() ? value : nullptr;
  } catch (const Error& error) {
    // The new form may expose a fault, such as an index out of range, that is only one if a run gets there.
    if (error.kind() != ErrorKind::kInvalidModel && error.kind() != ErrorKind::kLimit) throw;
    return nullptr;
  }
}

int64_t replace_matches(Graph& graph, const Pattern& pattern, const Rule::Replacement& replacement) {
  int64_t count = 0;
  std::list<Node>& nodes = graph.nodes();
  for (auto next = nodes.begin(); next != nodes.end();) {
    const auto position = next++;
    Node& node = *position;
    if (node.outputs().size() != 1 || !is_used(node)) continue;

    Value* result = nullptr;
    const auto accept = [&](const Match& m) {
      size_t added = nodes.size();
      Builder b(graph, node);
      result = build(replacement, b, m);
      added = nodes.size() - added;
      // What the replacement built in vain would count as a use of its operands.
      for (auto kept = position; added > 0; --added) {
        Node& last = *std::prev(kept);
        if (is_used(last) || (result != nullptr && result->producer() == &last)) {
          --kept;
        } else {
          graph.erase(last);
        }
      }
      return result != nullptr;
    };
    if (match(pattern, node.output(), std::cref(accept))) {
      replace_node(graph, node, {result});
      ++count;
    }
  }
  return count;
}

}  // namespace

Rule::Rule(std::string name, Pattern pattern, Replacement replacement)
    : Rule(std::move(name), [pattern = std::move(pattern), replacement = std::move(replacement)](Graph& graph) {
        return replace_matches(graph, pattern, replacement);
      }) {}

Rule::Rule(std::string name, Pattern pattern, Guard guard, Replacement replacement)
    : Rule(std::move(name), std::move(pattern),
           [guard = std::move(guard), replacement = std::move(replacement)](Builder& b, const Match& m) {
             return guard(m) ? replacement(b, m) : nullptr;
           }) {}

int64_t rewrite_nodes(Graph& graph, const std::function<bool(Node&)>& rewrite) {
  int64_t count = 0;
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) count += rewrite(*next++) ? 1 : 0;
  return count;
}

void replace_node(Graph& graph, Node& node, const Values& values) {
  for (size_t i = 0; i < values.size(); ++i) graph.replace_uses(node.output(i), values[i]);
  erase_unused(graph, node);
}

bool is_used(const Node& node) {
  return std::ranges::any_of(node.outputs(), [](const Value* output) { return output->use_count() > 0; });
}

std::optional<float> float_attribute(const Value* x) {
  const std::optional<double> value = is_float(x->dtype()) ? uniform_value(x) : std::nullopt;
  if (!value || static_cast<float>(*value) != *value) return std::nullopt;
  return static_cast<float>(*value);
}

}  // namespace stretto::passes
