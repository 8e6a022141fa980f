// Matrix products, with constant or computed right operands and any broadcast of the leading axes.
#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/storage.h"

namespace stretto::cpu {
namespace {

IntSpan leading_axes(const Tensor& x) { return IntSpan(x.shape()).first(x.rank() - 2); }

Packing pack_matrices(const Panels& panels, int64_t count, int64_t depth, int64_t columns, bool transposed) {
  const Steps steps = transposed ? Steps{1, depth} : Steps{columns, 1};
  return {panels.name(transposed ? "transposed panels" : "panels"), checked_mul(count, panels.floats()),
          [=](const float* from, float* to, Team& team) {
            panels.for_each(team, count, [&](int64_t matrix, int64_t panel) {
              panels.pack(panel, from + (matrix * depth * columns), steps, to + (matrix * panels.floats()));
            });
          }};
}

Call plan_matmul(Isa isa, const WeightStore& store, const Site& site) {
  const auto& matmul = site.as<op::MatMul>();
  const Tensor& out = site.outputs[0];
  const int64_t depth = site.inputs[kData].shape().back();
  const int64_t columns = out.shape().back();
  const int64_t right_count = product(leading_axes(site.inputs[kWeights]));

  // Where one right matrix serves a run of left ones, they make one taller matrix.
  const size_t rank = out.rank() - 2;
  LoopNest batch(leading_axes(out), {broadcast_strides(leading_axes(site.inputs[kData]), rank),
                                     broadcast_strides(leading_axes(site.inputs[kWeights]), rank)});
  const int64_t left_rows = out.shape()[rank];
  const int64_t rows = left_rows * (batch.strides[kWeights].back() == 0 ? batch.take_innermost().first : 1);

  GemmShape shape = GemmShape::plain(rows, depth, depth, columns, columns);
  shape.batch = batch.count();
  const Gemm gemm(isa, std::move(shape), matmul.activation, site.threads, store.format);
  const Panels panels(isa, depth, columns, store.format);
  Scratch scratch;
  const PackedInput right(site, kWeights, store.cache,
                          pack_matrices(panels, right_count, depth, columns, matmul.transpose_b), scratch);

  const auto run = [=](const Frame& frame) {
    const float* packed = right.get(frame);
    const float* residual = frame.input(kResidual);
    gemm.run(frame.team, [&](int64_t index) {
      const int64_t at = index * rows * columns;
      return GemmOperands{frame.input(kData) + (batch.offset(kData, index) * left_rows * depth),
                          packed + (batch.offset(kWeights, index) * panels.floats()), frame.output() + at,
                          frame.input(kBias), residual != nullptr ? residual + at : nullptr};
    });
  };
  return {store.cache != nullptr ? "matmul" : "matmul_unpacked", run, scratch.bytes()};
}

}  // namespace

MaybeKernel lower(const op::MatMul& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  return Kernel{[isa = machine.isa, store = store_for(machine, node, kWeights)](const Site& site) {
                  return plan_matmul(isa, store, site);
                },
                {kWeights}};
}

}  // namespace stretto::cpu
