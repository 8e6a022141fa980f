// Sources, and the operators that move elements.
#include <algorithm>
#include <limits>
#include <optional>

#include "formats/onnx/export/operators.h"

namespace stretto::onnx::exporter {
namespace {

Ints axes_where(const Shape& shape, bool is_one) {
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if ((shape[axis] == 1) == is_one) axes.push_back(axis);
  }
  return axes;
}

/// The transpose that a reshape is, if it only moves axes of size 1.
std::optional<Ints> as_transpose(const Shape& from, const Shape& to) {
  if (from.size() != to.size() || permute(from, axes_where(from, false)) != permute(to, axes_where(to, false))) {
    return std::nullopt;
  }
  Ints order(to.size());
  for (const bool is_one : {false, true}) {
    const Ints sources = axes_where(from, is_one);
    const Ints targets = axes_where(to, is_one);
    for (size_t i = 0; i < targets.size(); ++i) order[targets[i]] = sources[i];
  }
  return order;
}

/// Neighbouring axes that a reshape turns into others. None has size 1.
struct Run {
  Ints before;
  Ints after;
};

std::vector<Run> runs_of(const Shape& from, const Shape& to) {
  Run rest{axes_where(from, false), axes_where(to, false)};
  const auto shortest = [&]() -> Run {
    for (auto i = rest.before.begin(); i++ != rest.before.end();) {
      for (auto j = rest.after.begin(); j++ != rest.after.end();) {
        Run run{{rest.before.begin(), i}, {rest.after.begin(), j}};
        const bool leaves_both = i != rest.before.end() && j != rest.after.end();
        if (leaves_both && product(permute(from, run.before)) == product(permute(to, run.after))) return run;
      }
    }
    return rest;
  };
  std::vector<Run> runs;
  while (!rest.before.empty()) {
    const Run& run = runs.emplace_back(shortest());
    rest.before.erase(rest.before.begin(), rest.before.begin() + std::ssize(run.before));
    rest.after.erase(rest.after.begin(), rest.after.begin() + std::ssize(run.after));
  }
  return runs;
}

/// The order in which a reshape's result lies if its operand lies in `order`. Nothing where elements must move.
std::optional<Ints> order_after_reshape(const Shape& from, const Shape& to, Ints order) {
  std::erase_if(order, [&](int64_t axis) { return from[axis] == 1; });
  if (std::ranges::is_sorted(order)) return natural_order(std::ssize(to));
  const std::vector<Run> runs = runs_of(from, to);
  Ints result;
  for (IntSpan rest = order; !rest.empty();) {
    const auto run = std::ranges::find_if(runs, [&](const Run& each) {
      return each.before.size() <= rest.size() && std::ranges::equal(each.before, rest.first(each.before.size()));
    });
    if (run == runs.end()) return std::nullopt;
    result.insert(result.end(), run->after.begin(), run->after.end());
    rest = rest.subspan(run->before.size());
  }
  for (const int64_t axis : axes_where(to, true)) result.insert(result.begin() + axis, axis);
  return result;
}

/// A position along an axis, counted from the end where that makes it a constant.
Dim plainest(const Dim& position, const Dim& size) {
  const Dim from_end = position - size;
  return !position.is_constant() && from_end.is_constant() && from_end.value() < 0 ? from_end : position;
}

/// The start and end, as Slice reads them.
std::pair<Dim, Dim> slice_bounds(const Dim& start, const Dim& count, int64_t step, const Dim& size) {
  if (count == 0) return {0, 0};
  if (step > 0) {
    const Dim end = start + count * step;
    return {plainest(start, size),
            provably_at_most(size, end) ? std::numeric_limits<int64_t>::max() : plainest(end, size)};
  }
  if (count == size) return {-1, std::numeric_limits<int64_t>::min()};
  // Only by counting from the end can a bound lie before the first element.
  return {start, select(is_less(0, count), start + count * step - size, start)};
}

Wire* long_indices(Translator& t, const Value* indices) {
  return t.cast(t.get(indices), indices->dtype(), DType::kI64);
}

Attribute reduction(op::ScatterFn fn) { return {"reduction", fn == op::ScatterFn::kReplace ? "none" : name(fn)}; }

}  // namespace

void translate(Translator& t, const Node& node, const op::Constant& op) {
  t.define(node.output(), t.constant(op.value));
}

void translate(Translator& t, const Node& node, const op::Sizes& op) {
  Wire* values = op.shape.empty() ? t.sizes().scalar(op.values[0])
                                  : t.reshape(t.sizes().vector(op.values), {product(op.shape)}, to_shape(op.shape));
  t.define(node.output(), t.cast(values, DType::kI64, op.dtype));
}

void translate(Translator& t, const Node& node, const op::Iota& op) {
  t.define(node.output(), t.add("Range", {t.sizes().scalar(0), t.sizes().scalar(op.count), t.sizes().scalar(1)}));
}

void translate(Translator& t, const Node& node, const op::Reshape& op) {
  const Value* x = node.input(0);
  if (const std::optional<Ints> order = as_transpose(x->shape(), op.shape)) {
    return t.define_transposed(node.output(), x, *order);
  }
  for (const auto& [wire, held] : t.forms(x)) {
    if (const std::optional<Ints> order = order_after_reshape(x->shape(), op.shape, held)) {
      return t.define(node.output(), t.reshape(wire, permute(x->shape(), held), permute(op.shape, *order)), *order);
    }
  }
  t.define(node.output(), t.reshape(t.get(x), x->shape(), op.shape));
}

void translate(Translator& t, const Node& node, const op::Transpose& op) {
  t.define_transposed(node.output(), node.input(0), op.order);
}

void translate(Translator& t, const Node& node, const op::Slice& op) {
  Value* x = node.input(0);
  const Ints order = t.best_order(x);
  Shape starts;
  Shape ends;
  Ints axes;
  Ints steps;
  for (int64_t place = 0; place < x->rank(); ++place) {
    const int64_t axis = order[place];
    if (op.starts[axis] == 0 && op.sizes[axis] == x->size(axis) && op.steps[axis] == 1) continue;
    const auto [start, end] = slice_bounds(op.starts[axis], op.sizes[axis], op.steps[axis], x->size(axis));
    starts.push_back(start);
    ends.push_back(end);
    axes.push_back(place);
    steps.push_back(op.steps[axis]);
  }
  if (axes.empty()) return t.define_same(node.output(), x);
  const Wires inputs{t.get(x, order), t.sizes().vector(starts), t.sizes().vector(ends), t.integers(axes),
                     t.integers(steps)};
  t.define(node.output(), t.add("Slice", inputs), order);
}

void translate(Translator& t, const Node& node, const op::Concat& op) {
  const Ints order = t.best_order(node.inputs(), node.output()->rank());
  Wires parts;
  for (const Value* part : node.inputs()) parts.push_back(t.get(part, order));
  t.define(node.output(), t.add("Concat", parts, {{"axis", inverse(order)[op.axis]}}), order);
}

void translate(Translator& t, const Node& node, const op::Expand& op) {
  Value* x = node.input(0);
  const Ints order = t.best_order({x}, std::ssize(op.shape));
  Shape factors = op.shape;
  for (int64_t back = 1; back <= x->rank(); ++back) {
    if (Dim& size = factors.end()[-back]; size == x->size(-back) && !size.is_constant()) size = 1;
  }
  t.define(node.output(), t.add("Expand", {t.get_broadcast(x, order), t.sizes().vector(permute(factors, order))}),
           order);
}

void translate(Translator& t, const Node& node, const op::Pad& op) {
  if (op.before.empty()) return t.define_same(node.output(), node.input(0));
  const Ints order = t.best_order(node.input(0));
  Shape amounts = permute(op.before, order);
  std::ranges::copy(permute(op.after, order), std::back_inserter(amounts));
  const Wires inputs{t.get(node.input(0), order), t.sizes().vector(amounts), t.get(node.input(1))};
  t.define(node.output(), t.add("Pad", inputs, {{"mode", name(op.mode)}}), order);
}

void translate(Translator& t, const Node& node, const op::Gather& op) {
  const Ints held = t.best_order(node.input(0));
  const int64_t added = node.input(1)->rank();
  Ints order;
  for (const int64_t axis : held) {
    if (axis == op.axis) {
      std::ranges::copy(iota(axis, axis + added), std::back_inserter(order));
    } else {
      order.push_back(axis < op.axis ? axis : axis + added - 1);
    }
  }
  const Wires inputs{t.get(node.input(0), held), t.get(node.input(1))};
  t.define(node.output(), t.add("Gather", inputs, {{"axis", inverse(held)[op.axis]}}), order);
}

void translate(Translator& t, const Node& node, const op::GatherElements& op) {
  const Ints order = t.best_order(node.inputs(), node.output()->rank());
  const Wires inputs{t.get(node.input(0), order), t.get(node.input(1), order)};
  t.define(node.output(), t.add("GatherElements", inputs, {{"axis", inverse(order)[op.axis]}}), order);
}

void translate(Translator& t, const Node& node, const op::GatherNd& op) {
  const Wires inputs{t.get(node.input(0)), long_indices(t, node.input(1))};
  t.define(node.output(), t.add("GatherND", inputs, {{"batch_dims", op.batch_rank}}));
}

void translate(Translator& t, const Node& node, const op::ScatterElements& op) {
  const Wires inputs{t.get(node.input(0)), t.get(node.input(1)), t.get(node.input(2))};
  t.define(node.output(), t.add("ScatterElements", inputs, {{"axis", op.axis}, reduction(op.fn)}));
}

void translate(Translator& t, const Node& node, const op::ScatterNd& op) {
  const Wires inputs{t.get(node.input(0)), long_indices(t, node.input(1)), t.get(node.input(2))};
  t.define(node.output(), t.add("ScatterND", inputs, {reduction(op.fn)}));
}

void translate(Translator& t, const Node& node, const op::NonZero& op) {
  Wire* positions = t.add("NonZero", {t.get(node.input(0))});
  // The graph counts them beforehand, which is needless here.
  if (!op.count.is_constant()) t.sizes().set(op.count, t.sizes().measure(positions, 1));
  t.define(node.output(), positions, {1, 0});
}

}  // namespace stretto::onnx::exporter
