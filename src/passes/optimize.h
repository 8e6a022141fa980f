// The passes, as one step: from the graph that an importer built to the one that a back end receives.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/layer_set.h"
#include "passes/quantization/options.h"

namespace stretto {

struct OptimizeOptions {
  /// Rules to leave out, by name, or "all". An unknown name is an error.
  std::vector<std::string> disabled_rules;
  /// If not empty, receives the graph's text form at the start, and after each rule that changes it. Each of
  /// those graphs is also verified.
  std::string dump_directory;
  /// With a 16-bit type, products and what follows them are stored in that type.
  DType precision = DType::kF32;
  /// The layers whose precision is never lowered.
  LayerSet keep_f32;
  quantization::Options quantization;
};

/// How often each rule applied, by name.
using RewriteCounts = std::map<std::string, int64_t>;

/// In the order in which they first run.
std::vector<std::string> rule_names();

/// Rewrites the graph and its subgraphs in place. The inputs and outputs keep their order, names and types.
/// `warnings` receives what the user should know, such as that a layer has no range.
RewriteCounts optimize(Graph& graph, const OptimizeOptions& options = {}, std::vector<std::string>* warnings = nullptr);

/// Goes only as far as quantising the graph, and leaves it alone if the options do not ask for that. The result is like
/// a model that arrives quantised: it needs no ranges to be optimised.
void quantize_portably(Graph& graph, const OptimizeOptions& options);
/// Goes that far whether or not the options quantise, and dumps nothing. It is the graph that another runtime is given.
void optimize_portably(Graph& graph, OptimizeOptions options);

}  // namespace stretto
