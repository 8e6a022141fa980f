// A stage at known sizes: a flat list of kernel calls over one arena.
#pragma once

#include <span>
#include <vector>

#include "base/error.h"
#include "runtime/context.h"
#include "runtime/stage.h"

namespace stretto {

/// Immutable once made, so any number of threads may run it at once.
struct Plan {
  /// An offset from one of a run's bases: null for what the plan holds, then the arena, the inputs and the outputs.
  struct Address {
    static constexpr int64_t kAbsolute = 0;
    static constexpr int64_t kArena = 1;
    static constexpr int64_t kFirstInput = 2;

    int64_t base = kAbsolute;
    uintptr_t offset = 0;
  };

  struct Step {
    Call call;
    const Node* node;               ///< Null for a copy into an output.
    std::vector<Address> operands;  ///< Inputs, then outputs.
    size_t input_count;
    int64_t scratch_offset = 0;
    double flops = 0;
  };

  std::vector<Step> steps;
  int64_t arena_bytes = 0;
  /// Types and shapes only.
  std::vector<Tensor> outputs;
  /// Values that follow from the sizes, which the steps point into.
  std::vector<Tensor> settled;
  /// The symbols that the stage has bound.
  Bindings bindings;

  /// Fills `results`, which have the types of `outputs`. Allocates nothing once the context is large enough.
  void run(std::span<const Tensor* const> inputs, std::span<const Tensor> results, const Execution& execution) const;
};

/// Only the inputs' types and shapes are read. Throws a bad-input error where some node cannot work at these sizes.
Plan make_plan(const Stage& stage, std::span<const Tensor* const> inputs, const Bindings& bindings, int threads);

/// An error that a node raised during a run. The graph was valid for some inputs, so a failed check is the fault of
/// these.
Error blame_inputs(const Error& error, const Node& node);

/// Binds the symbols of a ReadSizes to the elements of `x`.
void bind_sizes(const op::ReadSizes& read, const Tensor& x, Bindings& bindings);

}  // namespace stretto
