// Lets attention read its keys and values as the graph has them, without a copy in between.
#include "passes/axis_order.h"
#include "passes/rearrangement.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

/// Takes [B, G, S, D] to [B, S, G, D], and back.
Ints swapped_heads() { return {0, 2, 1, 3}; }

Value* with_heads_swapped(Builder& b, const Node& node) {
  op::Attention attention = *node.as<op::Attention>();
  attention.kv_heads_first = !attention.kv_heads_first;
  return b.apply(attention, {node.input(0), b.transpose(node.input(1), swapped_heads()),
                             b.transpose(node.input(2), swapped_heads()), node.input(3)});
}

Pattern attention_with_heads_first() {
  return where([](const Value* x) {
    const auto* attention = made_by<op::Attention>(x);
    return attention != nullptr && attention->kv_heads_first;
  });
}

/// The heads [B, G, S, D] that `x` repeats: as a reshape of them expanded to [B, G, repeats, S, D], or, for one
/// head, by an expand alone.
Value* distinct_heads(Builder& b, const Value* x) {
  const Value* repeated = made_by<op::Reshape>(x) != nullptr ? x->producer()->input(0) : x;
  if (made_by<op::Expand>(repeated) == nullptr) return nullptr;
  Value* heads = repeated->producer()->input(0);
  const Shape distinct{x->size(0), repeated->rank() == 5 ? repeated->size(1) : 1, x->size(2), x->size(3)};
  const auto with_repeats = [&](const Dim& count) {
    return Shape{distinct[0], distinct[1], count, distinct[2], distinct[3]};
  };
  const bool fits = repeated == x ? broadcast_shape(heads, 4) == distinct
                                  : repeated->rank() == 5 && repeated->shape() == with_repeats(repeated->size(2)) &&
                                        broadcast_shape(heads, 5) == with_repeats(1);
  return fits ? b.reshape(heads, distinct) : nullptr;
}

// attention(q, repeat(k), repeat(v))  ->  attention(q, k, v)
Rule share_heads() {
  return {"share-heads", attention_with_heads_first(), [](Builder& b, const Match& m) {
            const Node& node = m.node();
            Value* k = distinct_heads(b, node.input(1));
            Value* v = distinct_heads(b, node.input(2));
            const bool both = k != nullptr && v != nullptr && k->size(1) == v->size(1);
            return both ? b.apply(node.op(), {node.input(0), k, v, node.input(3)}) : nullptr;
          }};
}

/// A cache comes from the caller, grows by a concat, or goes back to the caller.
bool is_cache(const Value* x) {
  while (!x->is_output() && made_by<op::Reshape>(x) != nullptr) x = x->producer()->input(0);
  return x->is_output() || x->producer() == nullptr || made_by<op::Concat>(x) != nullptr;
}

// Keys and values that are no cache come from projections, which have their heads last. Asking for them in that
// order lets the transposes after the projections cancel, whatever lies in between.
Rule read_projections() {
  return {"read-projections", attention_with_heads_first(), [](const Match& m) { return !is_cache(m.node().input(2)); },
          [](Builder& b, const Match& m) { return with_heads_swapped(b, m.node()); }};
}

}  // namespace

Rules key_value_rules() { return {share_heads(), read_projections()}; }

// attention(q, transpose(k), transpose(v))  ->  attention(q, k, v) with the heads on the other axis
Rule transpose_in_attention() {
  return {"transpose-in-attention", any<op::Attention>(),
          [](const Match& m) {
            return transpose_cancels(m.node().input(1), swapped_heads()) &&
                   transpose_cancels(m.node().input(2), swapped_heads());
          },
          [](Builder& b, const Match& m) { return with_heads_swapped(b, m.node()); }};
}

}  // namespace stretto::passes
