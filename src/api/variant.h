// A model's graph, built under some assumptions and made ready to run.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "formats/engine_file/engine_file.h"
#include "passes/optimize.h"
#include "runtime/program.h"

namespace stretto {

/// What the importer was given, so that it can be asked for the same graph again.
struct Request {
  std::vector<Type> types;
  std::vector<Ints> example_shapes;  ///< Empty where there was no example.
};

/// Runs the passes. Refuses an entry of `expected` that picks no layer, either before or after them.
engine_file::Fused fuse(Graph graph, const OptimizeOptions& passes, const LayerSet& expected = {});

struct Variant {
  Variant(Request asked, engine_file::Fused optimized, Assumptions assumed, const ProgramOptions& runtime);

  /// The sizes' values, if these arguments are among those that the graph was built for. An assumed value that lies on
  /// the device is read after the work in `stream`.
  std::optional<Bindings> accept(std::span<const Tensor* const> arguments, CallersStream stream) const;

  /// The file's description of an output, completed from the graph.
  Port describe_output(size_t index, Port declared) const;

  Request request;
  Backends backends;
  Graph graph;
  Assumptions assumptions;
  RewriteCounts rewrites;
  std::vector<std::string> warnings;
  Program program;
};

}  // namespace stretto
