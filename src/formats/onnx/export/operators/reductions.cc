// The operators that work along axes: reductions, sorting, softmax and norms.
#include <algorithm>

#include "formats/onnx/export/operators.h"
#include "ir/composites/control_flow.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx::exporter {
namespace {

using op::ReduceFn;

std::string_view reduction_type(ReduceFn fn) {
  switch (fn) {
    case ReduceFn::kSum: return "ReduceSum";
    case ReduceFn::kMean: return "ReduceMean";
    case ReduceFn::kProd: return "ReduceProd";
    case ReduceFn::kMin: return "ReduceMin";
    case ReduceFn::kMax: break;
  }
  return "ReduceMax";
}

Value* running_product(Builder& b, Value* x, int64_t axis) {
  Shape line = x->shape();
  line.erase(line.begin() + axis);
  const LoopBody multiply = [&](Builder& inner, const Capture& capture, Value* index, const Values& carried) {
    Value* next = inner.mul(carried[0], inner.gather(capture(x), index, axis));
    return Iteration{{next}, {next}};
  };
  return b.move_axis(loop(b, b.size(x->size(axis)), nullptr, {b.full(x->dtype(), line, 1)}, multiply).items[0], 0,
                     axis);
}

/// A norm's scale or bias, which ONNX may require.
Wire* given_or(Translator& t, const Node& node, size_t index, double fallback) {
  if (node.input(index) != nullptr) return t.get(node.input(index));
  const Value* x = node.input(0);
  const Dim& channels = x->size(-1);
  if (!channels.is_constant()) return t.add("Expand", {t.scalar(x->dtype(), fallback), t.sizes().vector({channels})});
  return t.constant(Tensor::of(x->dtype(), {channels.value()}, std::vector(channels.value(), fallback)));
}

/// Treats each group as one channel of a longer image.
Value* normalize_as_instances(Builder& b, const op::GroupNorm& op, const Values& in) {
  Value* x = b.to_channels_first(in[0]);
  const Dim length = floor_div(x->size(1), op.groups) * product(sizes_between(x, 2, x->rank()));
  Value* groups = b.to_channels_last(b.reshape(x, {x->size(0), op.groups, length}));
  Value* y = b.to_channels_last(b.reshape(b.to_channels_first(b.apply(op, {groups})), x->shape()));
  if (in.size() > 1 && in[1] != nullptr) y = b.mul(y, in[1]);
  return in.size() > 2 ? b.add(y, in[2]) : y;
}

}  // namespace

void translate(Translator& t, const Node& node, const op::Reduce& op) {
  Value* x = node.input(0);
  if (op.axes.empty()) return t.define_same(node.output(), x);
  const Ints order = t.best_order(x);
  Ints axes = permute(inverse(order), op.axes);
  std::ranges::sort(axes);
  const bool pools_image =
      op.fn == ReduceFn::kMean && x->dtype() == DType::kF32 && x->rank() == 4 && axes == Ints{2, 3};
  Wire* y = pools_image ? t.add("GlobalAveragePool", {t.get(x, order)})
                        : t.add(reduction_type(op.fn), {t.get(x, order), t.integers(axes)});
  t.define(node.output(), y, order);
}

void translate(Translator& t, const Node& node, const op::Cumulative& op) {
  if (op.fn == ReduceFn::kProd) {
    return t.rewrite(node, [&](Builder& b, const Values& in) { return Values{running_product(b, in[0], op.axis)}; });
  }
  const Ints order = t.best_order(node.input(0));
  t.define(node.output(), t.add("CumSum", {t.get(node.input(0), order), t.sizes().scalar(inverse(order)[op.axis])}),
           order);
}

void translate(Translator& t, const Node& node, const op::TopK& op) {
  const Ints order = t.best_order(node.input(0));
  Wire* x = t.get(node.input(0), order);
  const Attribute axis{"axis", inverse(order)[op.axis]};
  Wires results = t.add_all(2, "TopK", {x, t.sizes().vector({op.k})}, {axis, {"largest", op.largest}});
  if (op.k == 1 && node.output(0)->use_count() == 0 && is_float(node.input(0)->dtype())) {
    results[1] = t.add(op.largest ? "ArgMax" : "ArgMin", {x}, {axis});
  }
  t.define(node.output(1), results[1], order);
  t.define(node.output(0), results[0], order);
}

void translate(Translator& t, const Node& node, const op::Softmax& op) {
  const Ints order = t.best_order(node.input(0));
  const Attribute axis{"axis", inverse(order)[op.axis]};
  t.define(node.output(), t.add(op.log ? "LogSoftmax" : "Softmax", {t.get(node.input(0), order)}, {axis}), order);
}

void translate(Translator& t, const Node& node, const op::LayerNorm& op) {
  if (!op.center) return decompose(t, node);
  const Wires inputs{t.get(node.input(0)), given_or(t, node, 1, 1), t.get(node.input(2))};
  t.define(node.output(), t.add("LayerNormalization", inputs, {{"epsilon", op.epsilon}}));
}

void translate(Translator& t, const Node& node, const op::GroupNorm& op) {
  const Value* x = node.input(0);
  if (x->dtype() == DType::kF64) return decompose(t, node);
  // GroupNormalization changed its meaning in opset 21, and runtimes refuse the older one.
  if (x->size(-1) != op.groups || x->rank() < 3) {
    return t.rewrite(node, [&](Builder& b, const Values& in) { return Values{normalize_as_instances(b, op, in)}; });
  }
  const Ints order = channels_first(x->rank());
  const Wires inputs{t.get(x, order), given_or(t, node, 1, 1), given_or(t, node, 2, 0)};
  t.define(node.output(), t.add("InstanceNormalization", inputs, {{"epsilon", op.epsilon}}), order);
}

void translate(Translator& t, const Node& node, const op::Determinant& /*op*/) {
  t.define(node.output(), t.add("Det", {t.get(node.input(0))}));
}

}  // namespace stretto::onnx::exporter
