// Lets recurrent layers do themselves what graphs spell out around them: keep the last step, and run backwards or in
// both directions.
#include <algorithm>
#include <array>

#include "ir/composites/shapes.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

constexpr size_t kLengths = 4;

/// The attributes, if the node is a layer of this direction that runs over whole sequences.
const op::Recurrent* whole_layer(const Node& node, op::Direction direction) {
  const auto* layer = node.as<op::Recurrent>();
  return layer != nullptr && layer->direction == direction && node.input(kLengths) == nullptr ? layer : nullptr;
}

/// Whether the slice takes all of x, but along one axis.
bool slices_only(const op::Slice& slice, const Value* x, int64_t axis) {
  for (int64_t i = 0; i < x->rank(); ++i) {
    if (i != axis && (slice.starts[i] != 0 || slice.sizes[i] != x->size(i) || slice.steps[i] != 1)) return false;
  }
  return true;
}

// recurrent(x).y[-1]  ->  recurrent(x).h
Rule read_last_state() {
  const Capture y;
  const Capture steps;
  const Capture last;
  const Pattern is_sequence = where([](const Value* x) {
    return x->producer() != nullptr && whole_layer(*x->producer(), op::Direction::kForward) != nullptr &&
           x == x->producer()->output(0);
  });
  const Pattern slice = last.is(node<op::Slice>({steps.is(shared(node<op::Reshape>({y.is(is_sequence)})))}));
  return {"read-last-state", slice | node<op::Pad>({slice}), [=](Builder&, const Match& m) -> Value* {
            const Node& layer = *m[y]->producer();
            const auto& taken = m.op<op::Slice>(last);
            const Dim& length = m[y]->size(0);
            const bool takes_last = taken.starts[0] == length - 1 || taken.starts[0] == max(length - 1, 0);
            if (m[steps]->shape() != Shape{length, m[y]->size(1), m[y]->size(3)} || !slices_only(taken, m[steps], 0) ||
                !takes_last || taken.steps[0] != 1) {
              return nullptr;
            }
            // An empty sequence has no last step, and the zeros that then stand in for it must be the first state.
            const auto* pad = m.node().as<op::Pad>();
            const bool pads_like_state = pad != nullptr && pad->mode == op::PadMode::kConstant &&
                                         pad->before == Shape(3, 0) && taken.sizes[0] == min(length, 1) &&
                                         layer.input(kLengths + 1) == nullptr;
            return pad == nullptr || pads_like_state ? layer.output(1) : nullptr;
          }};
}

/// x before it was flipped along the axis, perhaps in front of a transpose. Null if it was not.
Value* unflipped(Builder& b, const Value* x, int64_t axis) {
  if (const auto* transpose = made_by<op::Transpose>(x)) {
    const Value* operand = x->producer()->input(0);
    Value* plain = made_by<op::Slice>(operand) != nullptr ? unflipped(b, operand, transpose->order[axis]) : nullptr;
    return plain != nullptr ? b.transpose(plain, transpose->order) : nullptr;
  }
  const auto* slice = made_by<op::Slice>(x);
  if (slice == nullptr) return nullptr;
  Value* operand = x->producer()->input(0);
  const bool flips =
      slice->steps[axis] == -1 && slice->starts[axis] == x->size(axis) - 1 && x->shape() == operand->shape();
  return flips && slices_only(*slice, operand, axis) ? operand : nullptr;
}

// forward(flip(x))  ->  flip(reverse(x)), where the flip cancels with the one that a bidirectional layer adds
bool reverse_layer(Graph& graph, Node& node) {
  const op::Recurrent* forward = whole_layer(node, op::Direction::kForward);
  if (forward == nullptr) return false;
  Builder b(graph, node);
  Values inputs = node.inputs();
  inputs[0] = unflipped(b, inputs[0], 0);
  if (inputs[0] == nullptr) return false;
  op::Recurrent layer = *forward;
  layer.direction = op::Direction::kReverse;
  Values results = b.apply_all(layer, inputs);
  results[0] = b.unsqueeze(flip(b, b.squeeze(results[0], {2}), 0), {2});
  replace_node(graph, node, results);
  return true;
}

/// Whether the two differ only in their direction, activations and constant weights.
bool can_pair(const Node& one, const Node& other) {
  const op::Recurrent* forward = whole_layer(one, op::Direction::kForward);
  const op::Recurrent* reverse = whole_layer(other, op::Direction::kReverse);
  const auto are_alike = [](const Value* a, const Value* b) {
    return a == nullptr || b == nullptr
               ? a == b
               : a->constant() != nullptr && b->constant() != nullptr && a->type() == b->type();
  };
  return forward != nullptr && reverse != nullptr && forward->cell == reverse->cell && forward->clip == reverse->clip &&
         forward->reset_after == reverse->reset_after && forward->couple_forget == reverse->couple_forget &&
         one.input(0) == other.input(0) &&
         std::ranges::equal(std::span(one.inputs()).subspan(1), std::span(other.inputs()).subspan(1), are_alike);
}

/// One direction's part of a result. Both parts are slices of one tensor, so that joining them again costs nothing.
Value* one_direction(Builder& b, Value* both, int64_t axis, int64_t direction) {
  const Dim& hidden = both->size(-1);
  Value* side_by_side = merge_axes(b, b.move_axis(both, axis, -2), both->rank() - 2, both->rank());
  return b.unsqueeze(b.slice(side_by_side, -1, hidden * direction, hidden), {axis});
}

// forward(x), reverse(x)  ->  both(x)
bool pair_layers(Graph& graph, Node& first) {
  if (!is<op::Recurrent>(first) || !is_used(first)) return false;
  const std::vector<Node*>& users = first.input(0)->users();
  const auto partner = std::ranges::find_if(
      users, [&](const Node* user) { return is_used(*user) && (can_pair(first, *user) || can_pair(*user, first)); });
  if (partner == users.end()) return false;
  const std::array<Node*, 2> nodes =
      can_pair(first, **partner) ? std::array{&first, *partner} : std::array{*partner, &first};

  Builder b(graph, first);
  op::Recurrent layer = *nodes[0]->as<op::Recurrent>();
  layer.direction = op::Direction::kBoth;
  std::ranges::copy(nodes[1]->as<op::Recurrent>()->activations, std::back_inserter(layer.activations));
  Values inputs = first.inputs();
  for (size_t i = 1; i < inputs.size(); ++i) {
    const auto weights = [&](const Node* node) { return b.constant(*node->input(i)->constant()); };
    if (inputs[i] != nullptr) inputs[i] = b.concat({weights(nodes[0]), weights(nodes[1])}, 0);
  }
  const Values results = b.apply_all(layer, inputs);
  for (const int64_t direction : {0, 1}) {
    for (size_t i = 0; i < results.size(); ++i) {
      graph.replace_uses(nodes[direction]->output(i), one_direction(b, results[i], i == 0 ? 2 : 0, direction));
    }
  }
  return true;
}

Rule for_each_node(std::string name, bool (*rewrite)(Graph&, Node&)) {
  return {std::move(name),
          [rewrite](Graph& graph) { return rewrite_nodes(graph, [&](Node& node) { return rewrite(graph, node); }); }};
}

}  // namespace

Rules direction_rules() {
  return {read_last_state(), for_each_node("reverse-recurrent", reverse_layer),
          for_each_node("pair-directions", pair_layers)};
}

}  // namespace stretto::passes
