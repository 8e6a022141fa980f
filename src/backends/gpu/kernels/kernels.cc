#include "backends/gpu/kernels/kernels.h"

#include <algorithm>
#include <array>

namespace stretto::gpu {

Call call_of(std::string_view name, Dispatch dispatch, size_t input_count, std::function<Error(const Fault&)> explain) {
  const auto run = [dispatch = std::move(dispatch), input_count, checks = static_cast<bool>(explain)](const Frame& f) {
    std::array<void*, 16> buffers{};
    std::ranges::copy(f.inputs.first(std::min(input_count, f.inputs.size())), buffers.begin());
    void** end = std::ranges::copy(f.outputs, &buffers[input_count]).out;
    if (checks) *end++ = f.fault;
    dispatch(*f.stream, std::span(buffers.data(), end));
  };
  return {name, run, 0, std::move(explain)};
}

Call call_of(const LibraryKernel& kernel) {
  return {kernel.name, [launch = kernel.launch](const Frame& f) { launch(*f.stream, operands_of(f)); },
          kernel.workspace_bytes};
}

LibraryOperands operands_of(const Frame& f) {
  return {{f.input<void>(0), f.input<void>(1), f.input<void>(2), f.input<void>(3)}, f.outputs[0], f.scratch};
}

Ints in_packs(Ints shape, int64_t lanes) {
  if (lanes > 1) shape.back() /= lanes;
  return shape;
}

}  // namespace stretto::gpu
