// What a back end implements. A node is lowered once to a Kernel, and that is planned once for each set of shapes to a
// Call, which may then run any number of times, on several threads at once.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "ir/graph.h"
#include "ir/packed_weights.h"
#include "runtime/device.h"
#include "runtime/lines.h"
#include "runtime/team.h"

namespace stretto {

/// The memory of one execution of a call. Outputs overlap nothing else, and start uninitialised.
/// A device's kernels get addresses in its memory, each aligned to kDeviceAlignment, and only queue their work.
struct Frame {
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  std::byte* scratch;  ///< `Call::scratch_bytes` of it, aligned to kAlignment.
  Team& team;
  Stream* stream = nullptr;  ///< For a device's kernels.
  void* fault = nullptr;     ///< A Fault of zeros on the device, if the call has `explain`.

  /// Null for an absent input.
  template <typename T = float>
  const T* input(size_t index) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <typename T = float>
  T* output(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

struct Call {
  /// The kernel's name in profiles.
  std::string_view name;
  std::function<void(const Frame&)> run;
  int64_t scratch_bytes = 0;
  /// For a device's call that checks its data: the error for the fault that it has reported.
  std::function<Error(const Fault&)> explain;
  /// For a host's call that can also work by lines.
  std::shared_ptr<const Linewise> lines;
};

/// A node at known sizes. Its shape rule has passed, and at least one output is not empty; inputs may be.
/// None of this outlives the planning, so a Call keeps copies of what it needs.
struct Site {
  const Op& op;  ///< With every Dim a constant.
  /// Types and shapes. An absent input is `Tensor()`. One whose elements are known already has `bytes()`.
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
  int threads;

  template <typename T>
  const T& as() const {
    return std::get<T>(op);
  }
  bool has_input(size_t index) const { return index < inputs.size() && inputs[index]; }
};

struct Kernel {
  std::function<Call(const Site&)> plan;
  /// The inputs that the kernel has packed already or reads bytewise. Any other constant that is misaligned in its
  /// file is copied.
  Ints any_alignment;
  /// The constants that a device's kernel uploads itself, in a layout of its own. A frame has null for them.
  Ints packed;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  /// The node's kernel, or nothing if this back end does not take it. Constants, reshapes and dynamic nodes are the
  /// runtime's own business. Calls do not overlap.
  virtual std::optional<Kernel> lower(const Node& node) = 0;

  /// Where the kernels run; null for the host.
  virtual std::shared_ptr<Device> device() const { return nullptr; }
  /// What has gone wrong so far without stopping anything, such as a library's kernel that had to be dropped.
  virtual std::vector<std::string> warnings() const { return {}; }
  /// The memory that the weights which it has packed so far take.
  virtual int64_t weight_bytes() const { return 0; }
  /// Those of them that an engine file can hold.
  virtual std::vector<PackedWeights> packed_weights() const { return {}; }
  /// Offers what `packed_weights` gave in another process, to be used in place if this one needs the same.
  virtual void offer(const PackedWeights& /*weights*/) {}
};

}  // namespace stretto
