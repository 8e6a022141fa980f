#include "ir/layer_set.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "ir/graph.h"

namespace stretto {
namespace {

bool matches(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  // Each piece between two stars takes its first place, which leaves the most for the others.
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const size_t place = text.find(pattern.substr(0, star));
    if (place == std::string_view::npos) return false;
    text.remove_prefix(place + star);
    pattern.remove_prefix(star + 1);
  }
  return text.ends_with(pattern);
}

bool picks(const std::string& entry, const Node& node) {
  return !entry.empty() &&
         (matches(entry, node.origin().name) || entry == node.origin().kind || entry == name(node.op()));
}

bool picks_any(const std::string& entry, const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return picks(entry, node) ||
           std::ranges::any_of(subgraphs(node.op()), [&](const Graph* inner) { return picks_any(entry, *inner); });
  });
}

}  // namespace

bool LayerSet::contains(const Node& node) const {
  return std::ranges::any_of(entries, [&](const std::string& entry) { return picks(entry, node); });
}

void LayerSet::check_against(const Graph& graph) const {
  for (const std::string& entry : entries) {
    if (!picks_any(entry, graph)) throw invalid_argument("the model has no layer or kind of layer {}", quote(entry));
  }
}

}  // namespace stretto
