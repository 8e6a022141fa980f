// A model's graph, built under some assumptions and made ready to run.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "formats/model.h"
#include "passes/optimize.h"
#include "runtime/program.h"

namespace stretto {

struct Variant {
  Variant(Graph imported, Assumptions assumed, const OptimizeOptions& passes, const ProgramOptions& runtime);

  /// The sizes' values, if these arguments are among those that the graph was built for. An assumed value that lies on
  /// the device is read after the work in `stream`.
  std::optional<Bindings> accept(std::span<const Tensor* const> arguments, CallersStream stream) const;

  /// The file's description of an output, completed from the graph.
  Port describe_output(size_t index, Port declared) const;

  Backends backends;
  Graph graph;
  Assumptions assumptions;
  RewriteCounts rewrites;
  Program program;
};

}  // namespace stretto
