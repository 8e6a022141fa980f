// Reductions of floats: one pass for each run of neighbouring axes.
#include <algorithm>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/reductions.h"

namespace stretto::cpu {
namespace {

// The columns that a task takes at the least: a few vectors, and whole cache lines.
constexpr int64_t kStrip = 64;

/// Reduces [outer, size, inner] to [outer, inner].
struct Pass {
  int64_t outer;
  int64_t size;
  int64_t inner;
  Scratch::Part<float> result;  ///< The last pass writes the output instead.

  void run(const ReductionKernels& kernels, op::ReduceFn fn, const float* x, float* out, Team& team) const {
    if (inner == 1) {
      team.for_ranges(outer, 8 + (size / 4), [&](int64_t begin, int64_t end, int /*thread*/) {
        kernels.reduce_rows(fn, x + (begin * size), {end - begin, size, size}, out + begin);
      });
      return;
    }
    const int64_t strips = ceil_div(inner, kStrip);
    team.for_ranges(outer * strips, size * kStrip / 4, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t matrix = index / strips;
        const int64_t column = index % strips * kStrip;
        kernels.reduce_columns(fn, x + (matrix * size * inner) + column,
                               {size, std::min(kStrip, inner - column), inner}, out + (matrix * inner) + column);
      }
    });
  }
};

Call plan_reduce(const ReductionKernels& kernels, const Site& site) {
  const auto& reduce = site.as<op::Reduce>();
  Ints shape = site.inputs[0].shape();
  Scratch scratch;
  std::vector<Pass> passes;
  for (int64_t first = 0; first < std::ssize(shape); ++first) {
    if (!contains(reduce.axes, first) || shape[first] == 1) continue;
    int64_t size = 1;
    int64_t last = first;
    for (; last < std::ssize(shape) && (contains(reduce.axes, last) || shape[last] == 1); ++last) {
      size *= std::exchange(shape[last], 1);
    }
    if (!passes.empty()) passes.back().result = scratch.add(passes.back().outer * passes.back().inner);
    passes.push_back({product(IntSpan(shape).first(first)), size, product(IntSpan(shape).subspan(last)), {}});
  }
  if (passes.empty()) passes.push_back({1, 1, product(shape), {}});

  const auto run = [&kernels, fn = reduce.fn, passes](const Frame& frame) {
    const float* x = frame.input(0);
    for (const Pass& pass : passes) {
      float* out = &pass == &passes.back() ? frame.output() : pass.result.in(frame);
      pass.run(kernels, fn, x, out, frame.team);
      x = out;
    }
  };
  return {"reduce", run, scratch.bytes()};
}

}  // namespace

MaybeKernel lower(const op::Reduce& /*op*/, const Node& node, Device& device) {
  if (!is_f32(node)) return std::nullopt;
  return Kernel{[&kernels = reduction_kernels(device.isa)](const Site& site) { return plan_reduce(kernels, site); }};
}

}  // namespace stretto::cpu
