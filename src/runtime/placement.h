// Chooses which nodes run on the device, so that the fewest values cross between it and the host.
#pragma once

#include <functional>
#include <unordered_set>

#include "ir/graph.h"

namespace stretto {

/// The nodes that are better on the host although the device takes them: light ones that lie among the host's.
/// Products and the like always stay. So does any node whose place makes no difference. The graph's own inputs and
/// outputs count for neither side, since the caller may keep them on either.
std::unordered_set<const Node*> better_on_host(const Graph& graph, const std::function<bool(const Node&)>& needs_host);

/// Suppression runs on the host. This has a device first pick out the candidates for each such node, so that the other
/// boxes and their scores stay where they are.
void send_only_candidates(Graph& graph);

}  // namespace stretto
