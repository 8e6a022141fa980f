// Runs the nodes between stages: branches, loops, custom operators and the reading of sizes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/program.h"

namespace stretto {

/// Returns the node's outputs, and binds the symbols that it defines. An absent input is null.
std::vector<Tensor> run_dynamic_node(const Node& node, std::span<const std::unique_ptr<Program>> subprograms,
                                     std::span<const Tensor* const> inputs, Bindings& bindings,
                                     const Execution& execution, const std::shared_ptr<Device>& device);

}  // namespace stretto
