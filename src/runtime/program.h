// A graph made ready to run: lowered to kernels, divided into stages, and with a plan cache for each.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/device_constants.h"
#include "runtime/plan_cache.h"

namespace stretto {

struct ProgramOptions {
  Backends backends;
  int threads = 1;
  size_t plan_cache_capacity = 64;
};

/// Any number of threads may run it at once, each with an Execution of its own.
class Program {
 public:
  /// The graph must outlive the program. Fused nodes that the first back end does not take are decomposed in place.
  /// The program of a subgraph is `nested`: it leaves each output on the side that computes it.
  Program(Graph& graph, ProgramOptions options, bool nested = false);

  const Graph& graph() const { return graph_; }

  /// Calls `visit(node, backend)` for each node, those of subgraphs included. The back end is null where the runtime
  /// itself does the work.
  void for_each_node(const std::function<void(const Node&, const Backend*)>& visit) const;

  /// Makes the first plan for inputs of these types and shapes, so that the first run need not.
  std::shared_ptr<const Plan> prepare(std::span<const Tensor* const> inputs) const;
  /// Whether that plan is the whole of a run.
  bool has_one_stage() const { return schedule_.stages.size() == 1; }
  /// Empties the plan caches, those of subgraphs included.
  void forget_plans() const;

  /// `outputs` has an entry for each output. An empty one receives a tensor that shares memory with nothing else. Any
  /// other is filled in place, and must have the result's type and shape. A subgraph is given the outer `bindings`.
  /// Where the first back end has a device, any of the tensors may lie on it. All its work has ended on return.
  void run(std::span<const Tensor* const> inputs, std::span<Tensor> outputs, const Execution& execution,
           Bindings bindings = {}) const;

 private:
  struct StageState {
    explicit StageState(size_t capacity) : plans(capacity) {}

    mutable PlanCache plans;
    std::vector<std::unique_ptr<Program>> subprograms;  ///< Of the stage's dynamic node.
  };

  std::vector<Side> sides_of(const Stage& stage, std::span<const Tensor> outputs, bool device_outputs) const;
  std::shared_ptr<const Plan> plan_for(size_t stage, std::span<const Tensor* const> inputs, std::span<const Side> sides,
                                       const Bindings& bindings, Context& context, bool whole_values) const;
  void run_stages(std::span<const Tensor* const> inputs, std::span<Tensor> outputs, const Execution& execution,
                  Bindings& bindings) const;

  const Graph& graph_;
  ProgramOptions options_;
  bool nested_;
  std::shared_ptr<Device> device_;
  mutable DeviceConstants device_constants_;
  Partition partition_;
  Schedule schedule_;
  std::deque<StageState> states_;
};

/// Binds the symbols that stand alone in `shape` and are still unbound. Says whether `sizes` then has that shape.
bool match_shape(const Shape& shape, IntSpan sizes, Bindings& bindings);

}  // namespace stretto
