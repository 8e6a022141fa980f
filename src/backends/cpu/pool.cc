// Maximum and average pooling.
#include "backends/cpu/kernels.h"
#include "backends/cpu/window_walk.h"

namespace stretto::cpu {

MaybeKernel lower(const op::Pool& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  return Kernel{[isa = machine.isa](const Site& site) -> Call {
    const auto& pool = site.as<op::Pool>();
    const bool max = pool.fn == op::PoolFn::kMax;
    const WindowFunction function = max ? window_kernels(isa).max : window_kernels(isa).average;
    Scratch scratch;
    const WindowWalk walk(site, pool.window, pool.counted_before, pool.counted_after, scratch);
    const auto run = [=, none = Activation(isa, {})](const Frame& frame) { walk.run(frame, function, nullptr, none); };
    return {max ? "max_pool" : "average_pool", run, scratch.bytes()};
  }};
}

}  // namespace stretto::cpu
