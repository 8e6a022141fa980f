// Softmax and layer normalisation.
#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/reductions.h"
#include "backends/cpu/simd/transpose.h"

namespace stretto::cpu {
namespace {

// Rows this short would leave most of a vector idle, so blocks of them are turned into columns.
constexpr int64_t kShortRow = 15;
// The columns that are done at a time.
constexpr int64_t kStrip = 256;
constexpr int64_t kSoftmaxCycles = 2;

Call plan_softmax(Isa isa, const Site& site) {
  const ReductionKernels& kernels = reduction_kernels(isa);
  const auto& softmax = site.as<op::Softmax>();
  const bool log = softmax.log;
  const IntSpan shape = site.inputs[0].shape();
  const int64_t outer = product(shape.first(softmax.axis));
  const int64_t size = shape[softmax.axis];
  const int64_t inner = product(shape.subspan(softmax.axis + 1));

  if (inner > 1) {
    return {"softmax_columns", [=, &kernels](const Frame& frame) {
              const int64_t strips = ceil_div(inner, kStrip);
              const int64_t cycles = size * std::min(inner, kStrip) * kSoftmaxCycles;
              frame.team.for_ranges(outer * strips, cycles, [&](int64_t begin, int64_t end, int /*thread*/) {
                for (int64_t index = begin; index < end; ++index) {
                  const int64_t column = index % strips * kStrip;
                  const int64_t at = (index / strips * size * inner) + column;
                  kernels.softmax_columns(frame.input(0) + at, {size, std::min(kStrip, inner - column), inner}, log,
                                          frame.output() + at);
                }
              });
            }};
  }
  if (size > kShortRow) {
    return {"softmax", [=, &kernels](const Frame& frame) {
              frame.team.for_ranges(outer, size * kSoftmaxCycles, [&](int64_t begin, int64_t end, int /*thread*/) {
                kernels.softmax_rows(frame.input(0) + (begin * size), {end - begin, size, size}, log,
                                     frame.output() + (begin * size));
              });
            }};
  }
  Scratch scratch;
  const auto blocks = scratch.add(size * kStrip, site.threads);
  const auto run = [=, &kernels, transpose = transpose_kernel(isa)](const Frame& frame) {
    frame.team.for_ranges(ceil_div(outer, kStrip), size * kStrip * kSoftmaxCycles,
                          [&](int64_t begin, int64_t end, int thread) {
                            float* block = blocks.in(frame, thread);
                            for (int64_t row = begin * kStrip; row < std::min(end * kStrip, outer); row += kStrip) {
                              const int64_t rows = std::min(kStrip, outer - row);
                              transpose(frame.input(0) + (row * size), size, block, kStrip, rows, size);
                              kernels.softmax_columns(block, {size, rows, kStrip}, log, block);
                              transpose(block, kStrip, frame.output() + (row * size), size, size, rows);
                            }
                          });
  };
  return {"softmax_short", run, scratch.bytes()};
}

}  // namespace

MaybeKernel lower(const op::Softmax& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  return Kernel{[isa = machine.isa](const Site& site) { return plan_softmax(isa, site); }};
}

MaybeKernel lower(const op::LayerNorm& op, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  return Kernel{[op, &kernels = reduction_kernels(machine.isa)](const Site& site) -> Call {
    const int64_t size = site.inputs[0].shape().back();
    const int64_t rows = site.inputs[0].count() / size;
    return {"layer_norm", [=, &kernels](const Frame& frame) {
              frame.team.for_ranges(rows, 40 + (size / 2), [&](int64_t begin, int64_t end, int /*thread*/) {
                kernels.layer_norm_rows(op, frame.input(0) + (begin * size), {end - begin, size, size}, frame.input(1),
                                        frame.input(2), frame.output() + (begin * size));
              });
            }};
  }};
}

}  // namespace stretto::cpu
