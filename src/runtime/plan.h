// A stage at known sizes: a flat list of kernel calls over one arena, and over a second where there is a device.
#pragma once

#include <span>
#include <vector>

#include "base/error.h"
#include "runtime/context.h"
#include "runtime/stage.h"

namespace stretto {

class DeviceConstants;

/// Immutable once made, so any number of threads may run it at once.
struct Plan {
  /// An offset from one of a run's bases: null for what the plan holds, then the arenas, the inputs and the outputs.
  struct Address {
    static constexpr int64_t kAbsolute = 0;
    static constexpr int64_t kArena = 1;
    static constexpr int64_t kDeviceArena = 2;
    static constexpr int64_t kFirstInput = 3;

    int64_t base = kAbsolute;
    uintptr_t offset = 0;
  };

  /// Who does a step. A transfer is queued like the device's work, but cannot be recorded.
  enum class Worker { kHost, kDevice, kTransfer };

  struct Step {
    Call call;
    const Node* node;  ///< Null for a copy.
    Worker worker = Worker::kHost;
    std::vector<Address> operands;  ///< Inputs, then outputs.
    size_t input_count = 1;
    Address scratch;
    Address fault;
    double flops = 0;
    std::vector<Tensor> results;  ///< Of a node: types and shapes only.
    /// The steps, from this one on, that run depth first; 1 for a step on its own.
    size_t depth = 1;
  };

  std::vector<Step> steps;
  int64_t arena_bytes = 0;
  /// Types, shapes and sides only.
  std::vector<Tensor> outputs;
  /// Constants and values that follow from the sizes, which the steps point into.
  std::vector<Tensor> settled;
  /// The symbols that the stage has bound.
  Bindings bindings;

  std::shared_ptr<Device> device;  ///< Null where the host does every step.
  int64_t serial = 0;              ///< Tells this plan's recordings from those of any other.
  int64_t device_arena_bytes = 0;
  /// The steps that can report a fault. Their faults lie at the start of the device's arena.
  std::vector<size_t> checked_steps;

  /// Fills `results`, which are like `outputs`. Allocates nothing once the context is large enough.
  void run(std::span<const Tensor* const> inputs, std::span<const Tensor> results, const Execution& execution) const;
};

/// Where a stage is to leave an output.
enum class Side { kHost, kDevice, kEither };

struct PlanRequest {
  std::span<const Tensor* const> inputs;  ///< Only their types, shapes and sides are read.
  const Bindings& bindings;
  int threads = 1;
  bool whole_values = false;  ///< Nothing runs depth first, so that an observer can see every result.
  /// The rest is for a program that has a device.
  std::span<const Side> outputs;
  std::shared_ptr<Device> device;
  DeviceConstants* constants = nullptr;
  const DeviceContext* context = nullptr;  ///< Uploads what the plan holds.
};

/// Throws a bad-input error where some node cannot work at these sizes.
Plan make_plan(const Stage& stage, const PlanRequest& request);

/// An error that a node raised during a run. The graph was valid for some inputs, so a failed check is the fault of
/// these.
Error blame_inputs(const Error& error, const Node& node);

/// Binds the symbols of a ReadSizes to the elements of `x`.
void bind_sizes(const op::ReadSizes& read, const Tensor& x, Bindings& bindings);

}  // namespace stretto
