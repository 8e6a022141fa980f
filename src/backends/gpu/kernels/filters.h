// A convolution's weights in the order that its kernel reads them: arranged once if they are constant, and otherwise on
// each run.
#pragma once

#include "backends/gpu/kernels/strided_copy.h"
#include "runtime/backend.h"

namespace stretto::gpu {

class Filters {
 public:
  /// The weights [P, Q, taps...] are seen as [groups, P / groups, Q, taps], and those axes are put in `order`.
  Filters(Gpu& gpu, const Node& node, int64_t groups, Ints order);

  /// For Kernel::packed.
  Ints packed() const { return state_->constant ? Ints{kWeights} : Ints{}; }
  /// The call that runs `kernel` on the arranged weights.
  Call call_of(const Site& site, const LibraryKernel& kernel) const;
  /// The same for any launch. It may use the first `scratch_bytes` of the frame's scratch memory.
  Call call_of(const Site& site, std::string_view name, int64_t scratch_bytes,
               const std::function<void(const Frame&, const void* arranged)>& launch) const;

 private:
  struct State {
    Tensor constant;
    std::mutex mutex;
    Tensor on_device;
  };

  Gpu* gpu_;
  int64_t groups_;
  Ints order_;
  StridedCopy copy_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace stretto::gpu
