// The quantising pass. It gives a float graph the form of a model that arrives quantised: float operators between
// Quantize and Dequantize nodes, which later rules absorb.
#pragma once

#include "ir/graph.h"
#include "ir/layer_set.h"
#include "passes/quantization/options.h"

namespace stretto::quantization {

/// Before the other passes. Checks that the options suit the graph, and labels its values.
void prepare(Graph& graph, const Options& options);

/// After the float fusions, on the graph and all its subgraphs. Returns the number of nodes that it quantised.
int64_t insert_quantization(Graph& graph, const Options& options, const LayerSet& keep_f32,
                            std::vector<std::string>& warnings);

}  // namespace stretto::quantization
