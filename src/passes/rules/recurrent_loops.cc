// Makes one recurrent operator of a loop that runs a cell over a sequence, with or without a mask of steps to skip.
#include <algorithm>

#include "ir/composites/shapes.h"
#include "passes/cell.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

bool is_zero(const Value* x) {
  return uniform_value(made_by<op::Expand>(x) != nullptr ? x->producer()->input(0) : x) == 0;
}

/// A loop that runs a known number of times, by the places of its carried values.
class LoopView {
 public:
  explicit LoopView(const Node& node) : node_(node), body_(*node.as<op::Loop>()->body) {}

  size_t carried() const { return node_.as<op::Loop>()->carried; }
  Value* initial(size_t i) const { return node_.input(i + 2); }
  Value* current(size_t i) const { return body_.inputs()[i + 1]; }
  /// Past the carried values, these are the items.
  Value* next(size_t i) const { return body_.outputs()[i + 1]; }

  std::optional<Dim> steps() const {
    const std::optional<Shape> limit = known_sizes(node_.input(0));
    const bool never_stops = known_sizes(node_.input(1)) == Shape{1} && known_sizes(body_.outputs()[0]) == Shape{1};
    return limit && never_stops && defined_symbols(node_.op()).empty() ? std::optional(limit->at(0)) : std::nullopt;
  }

  /// The place of a value that the loop carries without changing its shape.
  std::optional<size_t> place_of(const Value* value) const {
    for (size_t i = 0; i < carried(); ++i) {
      if (current(i) == value && initial(i)->type() == value->type()) return i;
    }
    return std::nullopt;
  }

  /// The sequence outside the loop, if the value is its element for the iteration.
  Value* sequence_of(const Value* element) const {
    const auto* gather = made_by<op::Gather>(element);
    if (gather == nullptr || gather->axis != 0) return nullptr;
    const Value* index = element->producer()->input(1);
    if (made_by<op::Cast>(index) != nullptr) index = index->producer()->input(0);
    Value* sequence = outside(element->producer()->input(0));
    return index == body_.inputs()[0] && sequence != nullptr && sequence->size(0) == steps() ? sequence : nullptr;
  }

  /// The value outside the loop, if this one is an argument that the loop does not change.
  Value* outside(const Value* value) const {
    const size_t place = std::ranges::find(body_.inputs(), value) - body_.inputs().begin();
    return place > carried() ? node_.input(place + 1) : nullptr;
  }

 private:
  const Node& node_;
  const Graph& body_;
};

/// A value of the body, as the choice between a fresh one and another for the rows that the step skips.
struct Masked {
  Value* fresh;
  Value* mask = nullptr;  ///< The sequence of conditions, outside the loop. Null if no rows are skipped.
  Value* otherwise = nullptr;
};

Masked unmask(const LoopView& loop, Value* value) {
  if (made_by<op::Select>(value) == nullptr || value->rank() != 2) return {value};
  const Node& select = *value->producer();
  const Dim& rows = value->size(0);
  const auto has_rows = [&](const Value* x) { return x->rank() > 0 && x->size(0) == rows; };
  const Value* condition = select.input(0);
  if (condition->rank() != 2) return {value};
  while (has_rows(condition) &&
         (made_by<op::Reshape>(condition) != nullptr || made_by<op::Expand>(condition) != nullptr)) {
    const Value* operand = condition->producer()->input(0);
    if (made_by<op::Expand>(condition) != nullptr && operand->rank() != condition->rank()) return {value};
    condition = operand;
  }
  Value* mask = has_rows(condition) && product(condition->shape()) == rows ? loop.sequence_of(condition) : nullptr;
  return mask != nullptr ? Masked{select.input(1), mask, select.input(2)} : Masked{value};
}

struct Layer {
  Cell cell;
  Value* sequence;
  Masked step;                 ///< The next state.
  std::vector<size_t> states;  ///< The places of the state, and of an LSTM's memory.
};

std::optional<Layer> find_layer(const LoopView& loop, size_t place) {
  const auto keeps_when_skipped = [&](const Masked& next, size_t i) {
    return next.mask == nullptr || next.otherwise == loop.current(i);
  };
  const Masked step = unmask(loop, loop.next(place));
  if (!loop.place_of(loop.current(place)) || !keeps_when_skipped(step, place)) return std::nullopt;
  std::optional<Cell> cell = recognize_cell(loop.current(place), step.fresh);
  Value* sequence = cell ? loop.sequence_of(cell->x) : nullptr;
  if (!cell || sequence == nullptr || sequence->size(1) != step.fresh->size(0)) return std::nullopt;
  Layer layer{std::move(*cell), sequence, step, {place}};
  if (layer.cell.memory == nullptr) return layer;
  const std::optional<size_t> memory = loop.place_of(layer.cell.memory);
  if (!memory || layer.cell.memory->type() != step.fresh->type()) return std::nullopt;
  const Masked next = unmask(loop, loop.next(*memory));
  if (next.fresh != layer.cell.next_memory || next.mask != step.mask || !keeps_when_skipped(next, *memory))
    return std::nullopt;
  layer.states.push_back(*memory);
  return layer;
}

/// Whether the operator can give the loop's output: a last state, or every step's. A skipped step may give zeros, or
/// repeat what the step before gave.
bool can_give(const LoopView& loop, const Layer& layer, size_t output) {
  if (output < loop.carried()) return std::ranges::count(layer.states, output) > 0;
  const Masked item = unmask(loop, loop.next(output));
  if (item.fresh != layer.step.fresh || item.mask != layer.step.mask) return false;
  if (item.mask == nullptr) return true;
  const Value* fixed = loop.outside(item.otherwise);
  if (is_zero(fixed != nullptr ? fixed : item.otherwise)) return true;
  const std::optional<size_t> previous = loop.place_of(item.otherwise);
  return previous && loop.next(*previous) == loop.next(output) && item.otherwise->type() == item.fresh->type();
}

/// y[t, b] = x[steps[t, b], b].
Value* pick_steps(Builder& b, Value* x, Value* steps) {
  return b.apply(op::GatherNd{}, {x, stack(b, {steps, b.expand(b.iota(steps->size(1)), steps->shape())}, 2)});
}

/// With a mask, the steps that count are moved to the front, and the operator is told how many there are.
void replace_loop(Graph& graph, Node& node, const Layer& layer) {
  const LoopView loop(node);
  Builder b(graph, node);
  const Cell& cell = layer.cell;
  Values inputs{layer.sequence, b.constant(cell.input_weights), b.constant(cell.state_weights), b.constant(cell.bias),
                nullptr};
  Value* mask = layer.step.mask != nullptr ? b.reshape(layer.step.mask, sizes_between(layer.sequence, 0, 2)) : nullptr;
  Value* counted = mask != nullptr ? b.cast(mask, DType::kI64) : nullptr;
  if (mask != nullptr) {
    inputs.front() = pick_steps(b, layer.sequence, b.apply_all(op::TopK{mask->size(0), 0}, {counted})[1]);
    inputs.back() = b.reduce(op::ReduceFn::kSum, counted, {0}, false);
  }
  for (const size_t place : layer.states) {
    inputs.push_back(is_zero(loop.initial(place)) ? nullptr : b.unsqueeze(loop.initial(place), {0}));
  }
  const Values results = b.apply_all(cell.layer, inputs);

  for (size_t i = 0; i < layer.states.size(); ++i)
    graph.replace_uses(node.output(layer.states[i]), b.squeeze(results[i + 1], {0}));
  for (size_t i = loop.carried(); i < node.outputs().size(); ++i) {
    if (node.output(i)->use_count() == 0) continue;
    Value* y = b.squeeze(results[0], {2});
    if (mask != nullptr) {
      const std::optional<size_t> previous = loop.place_of(unmask(loop, loop.next(i)).otherwise);
      Value* first =
          previous ? b.unsqueeze(loop.initial(*previous), {0}) : b.full(y->dtype(), {1, y->size(1), y->size(2)}, 0);
      Value* latest = b.apply(op::Cumulative{}, {counted});
      y = pick_steps(b, b.concat({first, y}, 0), previous ? latest : b.mul(latest, counted));
    }
    graph.replace_uses(node.output(i), y);
  }
  replace_node(graph, node, {});
}

bool fuse_loop(Graph& graph, Node& node) {
  if (!is<op::Loop>(node) || !LoopView(node).steps()) return false;
  const LoopView loop(node);
  for (size_t place = 0; place < loop.carried(); ++place) {
    const std::optional<Layer> layer = find_layer(loop, place);
    bool suffices = layer.has_value();
    for (size_t i = 0; layer && i < node.outputs().size(); ++i) {
      suffices &= node.output(i)->use_count() == 0 || can_give(loop, *layer, i);
    }
    if (!layer || !suffices) continue;
    replace_loop(graph, node, *layer);
    return true;
  }
  return false;
}

}  // namespace

Rule fuse_recurrent_loop() {
  return {"fuse-recurrent-loop",
          [](Graph& graph) { return rewrite_nodes(graph, [&](Node& node) { return fuse_loop(graph, node); }); }};
}

}  // namespace stretto::passes
