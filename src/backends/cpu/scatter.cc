// Operators that write where a tensor of indices says.
#include <array>

#include "backends/cpu/index_walks.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/typed_rows.h"

namespace stretto::cpu {
namespace {

using op::ScatterFn;

op::BinaryFn combiner(ScatterFn fn) {
  switch (fn) {
    case ScatterFn::kMul: return op::BinaryFn::kMul;
    case ScatterFn::kMin: return op::BinaryFn::kMin;
    case ScatterFn::kMax: return op::BinaryFn::kMax;
    default: return op::BinaryFn::kAdd;
  }
}

struct ScatterPlanner {
  Isa isa;
  ScatterFn fn;

  template <typename Walk>
  Call operator()(const Site& site, const Walk& walk) const {
    const DType dtype = site.inputs[0].dtype();
    const int64_t size = size_of(dtype);
    const int64_t bytes = walk.length * size;
    const StridedCopy copy(isa, size, Ints{site.inputs[0].count()}, {{1}}, {{1}});
    const RowFunction combine = fn == ScatterFn::kReplace ? nullptr : binary_row(isa, combiner(fn), dtype);
    const bool adds_floats = fn == ScatterFn::kAdd && dtype == DType::kF32 && walk.length == 1;
    const auto run = [=](const Frame& frame) {
      copy.run(frame.inputs[0], frame.outputs[0], frame.team);
      if (walk.count == 0) return;
      // Updates that may meet stay on one thread, and so in order.
      frame.team.for_ranges(
          walk.count / walk.block, walk.block * (4 + (bytes / 8)), [&](int64_t begin, int64_t end, int) {
            const auto apply = [&](const auto& update) {
              walk.for_each(frame, begin * walk.block, end * walk.block,
                            [=, out = frame.output<std::byte>(), updates = frame.input<std::byte>(2)](
                                int64_t i, int64_t offset) { update(out + (offset * size), updates + (i * bytes)); });
            };
            if (combine == nullptr) return with_copier(bytes, apply);
            if (adds_floats) {
              return apply([](std::byte* to, const std::byte* from) {
                *reinterpret_cast<float*>(to) += *reinterpret_cast<const float*>(from);
              });
            }
            apply([&](std::byte* to, const std::byte* from) {
              const std::array<const void*, 2> operands{to, from};
              combine(operands.data(), to, walk.length, {});
            });
          });
    };
    return {"scatter", run};
  }
};

}  // namespace

MaybeKernel lower(const op::ScatterElements& op, const Node& /*node*/, Machine& machine) {
  return walking_kernel<ElementWalk>(op.axis, ScatterPlanner{machine.isa, op.fn});
}

MaybeKernel lower(const op::ScatterNd& op, const Node& /*node*/, Machine& machine) {
  return walking_kernel<RowWalk>(0, ScatterPlanner{machine.isa, op.fn});
}

}  // namespace stretto::cpu
