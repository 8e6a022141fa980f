// Operators that are one strided copy for each input.
#include "backends/cpu/kernels.h"
#include "backends/cpu/strided_copy.h"

namespace stretto::cpu {
namespace {

/// A kernel that fills its output from a view of its input.
Kernel copy_view(std::string_view name, Isa isa, Layout (*view)(const Site&)) {
  const auto plan = [=](const Site& site) -> Call {
    const Tensor& out = site.outputs[0];
    const StridedCopy copy(isa, size_of(out.dtype()), out.shape(), view(site), {dense_strides(out.shape())});
    return {name, [copy](const Frame& frame) { copy.run(frame.inputs[0], frame.outputs[0], frame.team); }};
  };
  return {plan, {0}};
}

}  // namespace

MaybeKernel lower(const op::Bitcast& /*op*/, const Node& /*node*/, Machine& machine) {
  return copy_view("copy", machine.isa, [](const Site& site) { return Layout{dense_strides(site.inputs[0].shape())}; });
}

MaybeKernel lower(const op::Transpose& /*op*/, const Node& /*node*/, Machine& machine) {
  return copy_view("transpose", machine.isa, [](const Site& site) {
    return Layout{permute(dense_strides(site.inputs[0].shape()), site.as<op::Transpose>().order)};
  });
}

MaybeKernel lower(const op::Slice& /*op*/, const Node& /*node*/, Machine& machine) {
  return copy_view("slice", machine.isa, [](const Site& site) {
    const auto& slice = site.as<op::Slice>();
    Layout view{dense_strides(site.inputs[0].shape())};
    for (size_t axis = 0; axis < view.strides.size(); ++axis) {
      view.offset += slice.starts[axis].value() * view.strides[axis];
      view.strides[axis] *= slice.sizes[axis] == 1 ? 0 : slice.steps[axis];  // A step that is never taken may be huge.
    }
    return view;
  });
}

MaybeKernel lower(const op::Expand& /*op*/, const Node& /*node*/, Machine& machine) {
  return copy_view("expand", machine.isa, [](const Site& site) {
    return Layout{broadcast_strides(site.inputs[0].shape(), site.outputs[0].rank())};
  });
}

MaybeKernel lower(const op::Concat& op, const Node& node, Machine& machine) {
  const auto plan = [axis = op.axis, isa = machine.isa](const Site& site) -> Call {
    Layout place{dense_strides(site.outputs[0].shape())};
    std::vector<StridedCopy> copies;
    for (const Tensor& part : site.inputs) {
      copies.emplace_back(isa, size_of(part.dtype()), part.shape(), Layout{dense_strides(part.shape())}, place);
      place.offset += part.shape()[axis] * place.strides[axis];
    }
    return {"concat", [copies = std::move(copies)](const Frame& frame) {
              for (size_t i = 0; i < copies.size(); ++i) copies[i].run(frame.inputs[i], frame.outputs[0], frame.team);
            }};
  };
  return Kernel{plan, iota(0, std::ssize(node.inputs()))};
}

}  // namespace stretto::cpu
