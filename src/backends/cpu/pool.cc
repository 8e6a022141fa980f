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
    const WindowWalk walk(isa, function, site, pool.window, pool.counted_before, pool.counted_after, scratch);
    const Activation none(isa, {});
    return {.name = max ? "max_pool" : "average_pool",
            .run = [=](const Frame& frame) { walk.run(frame, nullptr, none); },
            .scratch_bytes = scratch.bytes(),
            .lines = walk.linewise(site, pool.window, nullptr, none)};
  }};
}

}  // namespace stretto::cpu
