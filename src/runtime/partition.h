// Gives each node to a back end.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/backend.h"

namespace stretto {

/// In order of preference.
using Backends = std::vector<std::shared_ptr<Backend>>;

struct Lowered {
  Kernel kernel;
  const Backend* backend = nullptr;
  /// Beside a device's kernel, the host's: for a node whose result the planner computes from sizes alone.
  std::optional<Kernel> on_host;
};

using Partition = std::unordered_map<const Node*, Lowered>;

/// Whether running the node takes a kernel.
bool needs_kernel(const Node& node);

/// Lowers each node on the first back end that takes it. A fused node is replaced by its decomposition rather than
/// leave a device, or fall to the last of several back ends. Light nodes leave a device where that saves transfers.
Partition partition(Graph& graph, const Backends& backends);

}  // namespace stretto
