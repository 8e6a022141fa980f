// Finds the values that stand for the same thing in two builds of one model.
#pragma once

#include <unordered_map>

#include "api/engine.h"

namespace stretto {

/// For a value of `ours`, the one of `theirs` with the same elements in the same order, precision aside. Both must have
/// had the same rewrites, and `options` are those of `ours`.
///
/// Lowering the precision and decomposing keep each node's origin, so what pairs up is the results that leave a layer.
/// A layer that does not give as many of a size in both is left out.
std::unordered_map<const Value*, const Value*> pair_results(const Program& ours, const Program& theirs,
                                                            const EngineOptions& options);

/// The real numbers that a quantised layer's result stands for. Any other is returned as it is.
Tensor real_numbers(const Node& node, const Tensor& result);

}  // namespace stretto
