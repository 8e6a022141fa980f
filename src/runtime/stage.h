// Divides a graph at the nodes whose result sizes depend on data. Most graphs have none, and are one stage.
#pragma once

#include <string>
#include <vector>

#include "runtime/partition.h"

namespace stretto {

/// Nodes that can be planned together once their inputs' shapes and some symbols are known.
/// Values are numbered within the stage: first the inputs, then each task's outputs in turn.
struct Stage {
  static constexpr int64_t kAbsent = -1;

  struct Task {
    const Node* node;
    const Lowered* lowered;  ///< Null for a constant, a reshape, or a ReadSizes that needs no data.
    Ints inputs;
    Tensor constant;           ///< Of a Constant, aligned if any user needs that.
    bool needs_data = true;    ///< Otherwise sizes alone give its result, which the planner may compute.
    bool gives_sizes = false;  ///< A ReadSizes depends on it, so the planner must compute it.
  };

  std::vector<Task> tasks;
  /// The program's registers that hold the inputs, and those that receive the outputs.
  Ints input_registers;
  Ints output_registers;
  Ints outputs;
  /// The symbols that the tasks need from outside.
  std::vector<std::string> symbols;

  /// The dynamic node that follows the tasks; null in the last stage, whose outputs are the graph's.
  const Node* dynamic = nullptr;
  Ints dynamic_inputs;
  Ints dynamic_outputs;
  /// The registers that nothing needs after that.
  Ints released;
};

struct Schedule {
  std::vector<Stage> stages;
  /// Registers hold the values that pass between stages. The graph's inputs come first.
  int64_t registers = 0;
};

Schedule make_schedule(const Graph& graph, const Partition& partition);

}  // namespace stretto
