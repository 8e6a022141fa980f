#include "runtime/partition.h"

#include <algorithm>

#include "base/error.h"
#include "ir/builder.h"
#include "ir/decompose.h"
#include "runtime/placement.h"

namespace stretto {
namespace {

std::optional<Lowered> lower(const Node& node, std::span<const std::shared_ptr<Backend>> backends) {
  for (const auto& backend : backends) {
    if (std::optional<Kernel> kernel = backend->lower(node)) return Lowered{std::move(*kernel), backend.get()};
  }
  return std::nullopt;
}

/// Those that may take a fused node whole. A device would rather have its parts than send it to the host, and so would
/// any back end rather than leave it to the last, which is slow.
std::span<const std::shared_ptr<Backend>> takers_of_fused(const Backends& backends) {
  return std::span(backends).first(backends[0]->device() ? 1 : std::max<size_t>(backends.size() - 1, 1));
}

void share_with_host(const Graph& graph, const Backends& backends, Partition& lowered) {
  const auto needs_host = [&](const Node& node) {
    return lowered.contains(&node) && lowered.at(&node).backend != backends[0].get();
  };
  const std::unordered_set<const Node*> moved = better_on_host(graph, needs_host);
  for (auto& [node, entry] : lowered) {
    if (needs_host(*node)) continue;
    std::optional<Lowered> host = lower(*node, std::span(backends).subspan(1));
    if (!host) throw internal_error("the host does not run {}", name(node->op()));
    if (moved.contains(node)) {
      entry = std::move(*host);
    } else {
      entry.on_host = std::move(host->kernel);
    }
  }
}

}  // namespace

bool needs_kernel(const Node& node) {
  return node.as<op::Constant>() == nullptr && node.as<op::Reshape>() == nullptr && !is_dynamic(node.op());
}

Partition partition(Graph& graph, const Backends& backends) {
  if (backends[0]->device()) send_only_candidates(graph);
  Partition lowered;
  std::list<Node>& nodes = graph.nodes();
  for (auto node = nodes.begin(); node != nodes.end();) {
    if (!needs_kernel(*node)) {
      ++node;
      continue;
    }
    try {
      const bool fused = is_fused(node->op(), node->inputs().size());
      if (std::optional<Lowered> kernel = lower(*node, fused ? takers_of_fused(backends) : std::span(backends))) {
        lowered.emplace(&*node++, std::move(*kernel));
        continue;
      }
      if (!fused) throw unsupported("no back end runs {} on {}", name(node->op()), describe(node->output()->type()));
    } catch (const Error& error) {
      throw error.within(describe(node->origin()));
    }
    // A fused node has inputs, but they may all be the graph's, so it may be the first node.
    const auto previous = node == nodes.begin() ? nodes.end() : std::prev(node);
    Builder b(graph, *node);
    graph.replace_uses(node->output(), decompose(b, node->op(), node->inputs()));
    graph.erase(*node);
    node = previous == nodes.end() ? nodes.begin() : std::next(previous);
  }
  if (backends[0]->device()) share_with_host(graph, backends, lowered);
  return lowered;
}

}  // namespace stretto
