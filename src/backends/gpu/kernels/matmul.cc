// Matrix products: a library's where the operands advance by one stride each, and otherwise the tiled one.
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/tiles.h"

namespace stretto::gpu {

MaybeKernel lower(const op::MatMul& op, const Node& node, const Target& target) {
  const DType dtype = node.output()->dtype();
  if (!is_float(dtype)) return std::nullopt;
  const TiledMatMul tiled(target.gpu, dtype, op.activation, node.output()->rank());
  return Kernel{[op, dtype, tiled, choose = Chooser(target.libraries, node, op.activation)](const Site& site) {
    const auto leading = [](const Tensor& x) { return IntSpan(x.shape()).first(x.rank() - 2); };
    const IntSpan a = leading(site.inputs[kData]);
    const IntSpan b = leading(site.inputs[kWeights]);
    const IntSpan batch = leading(site.outputs[0]);
    const int64_t count = product(batch);
    const int64_t m = site.outputs[0].shape()[batch.size()];
    const int64_t n = site.outputs[0].shape().back();
    const int64_t k = site.inputs[kData].shape().back();
    MatMulProblem problem{dtype,
                          count,
                          m,
                          n,
                          k,
                          product(a) > 1 ? m * k : 0,
                          k * n,
                          op.transpose_b,
                          site.has_input(kBias),
                          site.has_input(kResidual),
                          op.activation};
    if (product(b) == 1) {  // With the same weights throughout, the batch is only more rows.
      problem.m *= std::exchange(problem.batch, 1);
      problem.a_stride = problem.b_stride = 0;
      return call_of(choose(problem, tiled.plan(problem)));
    }
    const LibraryKernel twin = tiled.plan(problem, batch, a, b);
    const bool strided = product(b) == count && (product(a) == count || product(a) == 1);
    return call_of(strided ? choose(problem, twin) : twin);
  }};
}

}  // namespace stretto::gpu
