// Lowers a float32 graph's precision to 16 bits, where that is fast and safe.
#pragma once

#include "ir/graph.h"
#include "ir/layer_set.h"

namespace stretto::passes {

/// Products take and give `dtype`, and the nodes that follow them keep it for as long as nothing could overflow.
/// Kernels still compute in float32, so this only changes what is stored. Returns the number of nodes changed. The
/// graph's inputs and outputs keep their types, and subgraphs are left to the caller.
int64_t narrow_precision(Graph& graph, DType dtype, const LayerSet& keep_f32 = {});

}  // namespace stretto::passes
