// The back ends that the library knows, by name.
#pragma once

#include <string>
#include <vector>

#include "ir/layer_set.h"
#include "runtime/partition.h"

namespace stretto {

struct BackendChoice {
  std::string name = "cpu";  ///< "cuda:1" picks a device.
  std::string precision = "f32";
  std::string instruction_set;  ///< Empty for the best that the machine and STRETTO_ISA allow.
  /// The most device memory that one of a library's kernels may ask for.
  int64_t workspace_limit = int64_t{256} << 20;
  /// Whether each node's candidate kernels are timed, at the sizes of its first plan.
  bool tune = false;
  /// The layers whose precision is never lowered.
  LayerSet keep_f32;
};

/// The names that are usable on this machine.
const std::vector<std::string>& backend_names();
struct DeviceDescription {
  std::string name;         ///< As a back end's name: "opencl:1".
  std::string description;  ///< "NVIDIA H100 80GB HBM3"
};

/// The devices of every usable back end.
const std::vector<DeviceDescription>& device_descriptions();
/// Every combination of kernels that is usable on this machine. The operator tests run on each.
std::vector<BackendChoice> backend_choices();

/// The type that the passes are to narrow the graph to. Float32 for a back end that narrows only as it packs weights.
DType graph_precision(const BackendChoice& choice);

/// The chosen back end, followed by those that take the nodes it leaves. Refuses a name or precision that it lacks.
Backends make_backends(const BackendChoice& choice);

}  // namespace stretto
