// Follows a wrong output back to the layer where it starts.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/clone.h"
#include "api/reports.h"

namespace stretto {

struct LayerCheck {
  LayerName name;
  std::string kernel;
  /// The worst of its results against those of `reference`, if any has a counterpart there.
  std::optional<double> error;
  bool has_nan = false;
};

struct Diagnosis {
  std::vector<LayerCheck> layers;  ///< In the graph's order.
  /// The first layer beyond the tolerance from which the error reaches a wrong output without falling within it again.
  /// None where those outputs agree with the ones of `reference` after the same rewrites.
  std::optional<size_t> first_divergence;
  /// The same for NaNs, unless they come from an input.
  std::optional<size_t> first_nan;
  std::optional<std::string> input_with_nan;
};

/// The engine's model on `reference` in f32, after the same rewrites or after none.
std::shared_ptr<Engine> reference_engine(const Engine& engine, bool rewritten);

/// Runs the clone and `reference` node by node. `program` is the one that the clone runs these inputs with, and `wrong`
/// are the outputs to explain.
Diagnosis diagnose(Clone& clone, const Program& program, std::span<const Tensor* const> inputs,
                   std::span<const size_t> wrong, double tolerance);

}  // namespace stretto
