// Hands a Quantized node to the kernel for the operator inside.
#include "backends/cpu/int8/layers.h"
#include "base/overloaded.h"

namespace stretto::cpu {

MaybeKernel lower(const op::Quantized& op, const Node& node, Machine& machine) {
  const bool on_bytes = !is_f32(node) && op.block == 0;
  return std::visit(
      Overloaded{[&](const op::Chain&) { return lower_quantized_chain(node, machine); },
                 [&](const op::MatMul& matmul) {
                   if (is_f32(node)) return lower_weight_only(node, machine);
                   return on_bytes ? lower_bytes(matmul, node, machine) : std::nullopt;
                 },
                 [&](const auto& inner) { return on_bytes ? lower_bytes(inner, node, machine) : std::nullopt; }},
      op.op);
}

}  // namespace stretto::cpu
