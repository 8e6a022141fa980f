// Removes nodes that are not needed, or that repeat another.
#include <algorithm>
#include <unordered_map>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

// Larger constants are weights, which should stay unread until they are packed. Those are the same only if they share
// their memory.
constexpr int64_t kMaxComparedBytes = 1024;

int64_t erase_dead_nodes(Graph& graph) {
  int64_t count = 0;
  SymbolSet needed;
  const auto is_needed = [&](const std::string& symbol) { return needed.contains(symbol); };
  for (auto live = graph.nodes().end(); live != graph.nodes().begin();) {
    Node& node = *std::prev(live);
    // A branch without results is a check of the model's own, which fails on one side. A custom
    // operator without any is a probe.
    const bool is_check = node.is_any<op::If, op::Fail, op::Custom>() && node.outputs().empty();
    if (is_check || is_used(node) || std::ranges::any_of(defined_symbols(node.op()), is_needed)) {
      collect_symbols(node, needed);
      --live;
    } else {
      graph.erase(node);
      ++count;
    }
  }
  return count;
}

/// Appends bytes that two attributes share only if they are equal.
template <typename T>
void add_to_key(std::string& key, const T& field) {
  if constexpr (std::is_scalar_v<T>) {
    key.append(reinterpret_cast<const char*>(&field), sizeof(T));
  } else if constexpr (std::is_same_v<T, Dim>) {
    key += to_string(field) + '\0';
  } else if constexpr (std::is_same_v<T, Tensor>) {
    add_to_key(key, field.dtype());
    add_to_key(key, field.shape());
    if (field.byte_size() > kMaxComparedBytes) return add_to_key(key, field.bytes());
    key.append(reinterpret_cast<const char*>(field.bytes()), field.byte_size());
  } else if constexpr (HasFields<T>) {
    std::apply([&](const auto&... member) { (add_to_key(key, member), ...); }, field.fields());
  } else if constexpr (std::ranges::range<T>) {
    add_to_key(key, field.size());
    for (const auto& item : field) add_to_key(key, item);
  } else {
    add_to_key(key, field.index());
    std::visit(
        [&](const auto& kind) {
          if constexpr (!requires { kind.results; }) add_to_key(key, kind);
        },
        field);
  }
}

int64_t erase_duplicates(Graph& graph) {
  std::unordered_map<std::string, const Node*> seen;
  return rewrite_nodes(graph, [&](Node& node) {
    if (is_dynamic(node.op())) return false;
    std::string key;
    add_to_key(key, node.inputs());
    add_to_key(key, node.op());
    const auto [first, is_new] = seen.emplace(std::move(key), &node);
    if (!is_new) replace_node(graph, node, first->second->outputs());
    return !is_new;
  });
}

}  // namespace

Rule remove_dead_nodes() { return {"remove-dead-nodes", erase_dead_nodes}; }

Rule merge_duplicates() { return {"merge-duplicates", erase_duplicates}; }

}  // namespace stretto::passes
