#include "backends/gpu/kernels/filters.h"

#include "backends/gpu/kernels/kernels.h"
#include "ir/evaluate.h"

namespace stretto::gpu {

Filters::Filters(Gpu& gpu, const Node& node, int64_t groups, Ints order)
    : gpu_(&gpu), groups_(groups), order_(std::move(order)), copy_(gpu, size_of(node.input(kWeights)->dtype()), 4) {
  if (const Tensor* constant = node.input(kWeights)->constant()) state_->constant = *constant;
}

Call Filters::call_of(const Site& site, const LibraryKernel& kernel) const {
  return call_of(site, kernel.name, kernel.workspace_bytes, [kernel](const Frame& frame, const void* arranged) {
    LibraryOperands operands = operands_of(frame);
    operands.inputs[kWeights] = arranged;
    kernel.launch(*frame.stream, operands);
  });
}

Call Filters::call_of(const Site& site, std::string_view name, int64_t scratch_bytes,
                      const std::function<void(const Frame&, const void* arranged)>& launch) const {
  const Tensor& weights = site.inputs[kWeights];
  const IntSpan stored = weights.shape();
  const Ints shape{groups_, stored[0] / groups_, stored[1], product(stored.subspan(2))};
  if (state_->constant) {
    const std::lock_guard lock(state_->mutex);
    if (!state_->on_device) {
      state_->on_device =
          gpu_->upload(evaluate(op::Transpose{order_}, std::vector{state_->constant.reshaped(shape)})[0]);
    }
    return {name, [launch, arranged = state_->on_device](const Frame& f) { launch(f, arranged.bytes()); },
            scratch_bytes};
  }
  const Dispatch arrange = copy_.plan(permute(shape, order_), {permute(dense_strides(shape), order_)});
  const int64_t offset = round_up(scratch_bytes, kDeviceAlignment);
  const auto run = [launch, arrange, offset](const Frame& frame) {
    arrange(*frame.stream, {frame.inputs[kWeights], frame.scratch + offset});
    launch(frame, frame.scratch + offset);
  };
  return {name, run, offset + weights.byte_size()};
}

}  // namespace stretto::gpu
