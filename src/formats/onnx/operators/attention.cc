// The default domain's operators for transformers.
#include "ir/composites/attention.h"

#include <array>

#include "formats/onnx/operators.h"
#include "formats/onnx/operators/shared.h"
#include "formats/onnx/scope.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/control_flow.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

/// `past` is the number of keys that come from the cache.
Value* attention_bias(Builder& b, const Call& node, const Value* q, const Dim& keys, const Dim& past) {
  ScoreBias bias(b, q->dtype());
  if (Value* mask = node.optional(3)) {
    // From opset 24, a mask that is too short leaves out the last keys. Before that, one column is broadcast.
    const bool is_bool = mask->dtype() == DType::kBool;
    if (node.opset() >= 24 && mask->rank() > 0) {
      if (!is_bool) mask = b.cast(mask, q->dtype());
      mask = pad_axis(b, mask, -1, 0, keys - mask->size(-1),
                      b.scalar(mask, is_bool ? 0 : -std::numeric_limits<double>::infinity()));
    }
    is_bool ? bias.allow(mask) : bias.add(mask);
  }
  Value* first_query = b.size(past);
  if (Value* counts = node.optional(6)) {
    bias.allow(leading_keys(b, counts, keys));
    first_query = b.sub(counts, b.size(q->size(1)));
  }
  const int64_t left = node.integer("left_window_size", -1);
  const int64_t right = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
  if (left >= 0) bias.allow(b.less_equal(key_distances(b, q->size(1), keys, first_query), b.size(left)));
  if (right >= 0) bias.allow(b.less_equal(b.size(-right), key_distances(b, q->size(1), keys, first_query)));
  return bias.total();
}

Items attention(Builder& b, const Call& node) {
  const bool is_flat = node.input(0)->rank() == 3;
  const auto heads_first = [&](size_t index, std::string_view heads) {
    return is_flat ? swap_heads(b, split_heads(b, node.input(index), node.integer(heads))) : node.input(index);
  };
  Value* q = swap_heads(b, heads_first(0, "q_num_heads"));
  Value* k = heads_first(1, "kv_num_heads");
  Value* v = heads_first(2, "kv_num_heads");
  const Dim past = node.optional(4) != nullptr ? node.input(4)->size(2) : 0;
  if (node.optional(4) != nullptr) {
    k = b.concat({node.input(4), k}, 2);
    v = b.concat({node.input(5), v}, 2);
  }
  const AttentionOptions options{node.has("scale") ? std::optional(node.real("scale")) : std::nullopt,
                                 node.real("softcap", 0), attention_bias(b, node, q, k->size(2), past)};
  const auto laid_out = [&](Value* y) { return is_flat ? merge_heads(b, y) : swap_heads(b, y); };
  if (!node.wants(3)) return {laid_out(attend(b, q, k, v, options)), k, v};

  const AttentionSteps steps = attend_in_steps(b, q, k, v, options);
  const Values shown{steps.scores, steps.capped, steps.biased, steps.weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode >= std::ssize(shown)) throw invalid("there is no qk_matmul_output_mode {}", mode);
  return {laid_out(steps.result), k, v, shown[mode]};
}

/// Attention whose scores and weights pass through graphs of the model's own.
Items flex_attention(Builder& b, const Call& node) {
  const auto modified = [&](std::string_view name, Value* x) {
    if (!node.has(name)) return x;
    const Items outputs =
        Scope(node.scope(), node.graph(name), b).run(b.cast(x, node.dtype("softmax_precision", x->dtype())));
    return widen(b, expect_tensor(outputs.size() == 1 ? outputs[0] : Item(), name));
  };
  Value* scores =
      modified("score_mod", score_keys(b, swap_heads(b, node.input(0)), node.input(1), attention_scale(node)));
  Value* y = weigh_values(b, modified("prob_mod", b.softmax(scores, -1)), node.input(2));
  return b.cast(swap_heads(b, y), node.input(0)->dtype());
}

Items rotary_embedding(Builder& b, const Call& node) {
  const auto angles = [&](size_t index) {
    return node.optional(3) != nullptr ? b.gather(node.input(index), node.input(3), 0) : node.input(index);
  };
  return embed_rotary(b, node, angles(1), angles(2));
}

/// Each head keeps a matrix [D, E], which every token decays, corrects and adds to, and which its query then reads.
Items linear_attention(Builder& b, const Call& node) {
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t heads = node.integer("v_num_heads", 0) > 0 ? node.integer("v_num_heads") : key_heads;
  const auto by_head = [&](size_t index, int64_t count) { return split_heads(b, widen(b, node.input(index)), count); };
  const auto for_each_state = [&](Value* x) {
    return split_heads(b, merge_heads(b, tile(b, x, {1, 1, 1, floor_div(Dim(heads), key_heads)})), heads);
  };
  Value* k = for_each_state(by_head(1, key_heads));
  Value* v = by_head(2, heads);
  // The queries that share a state are the rows of a matrix.
  Value* q = for_each_state(by_head(0, key_heads));
  q = split_axis(b, q, 3, {floor_div(q->size(3), k->size(3)), k->size(3)});
  Value* decay = node.optional(4) != nullptr ? b.exp(by_head(4, heads)) : nullptr;
  Value* rate = widen(b, node.optional(5));
  const bool keeps_states = node.wants(2);

  const auto step = [&](Builder& in, const Capture& capture, Value* index, const Values& carried) {
    const auto now = [&](Value* x) { return in.gather(capture(x), index, 1); };
    Value* state = decay != nullptr ? in.mul(carried[0], in.unsqueeze(now(decay), {3})) : carried[0];
    Value* news = in.unsqueeze(now(v), {2});
    if (rate != nullptr)
      news = in.mul(in.unsqueeze(now(rate), {2, 3}), in.sub(news, in.matmul(in.unsqueeze(now(k), {2}), state)));
    state = in.reshape(in.add(state, in.mul(in.unsqueeze(now(k), {3}), news)), carried[0]->shape());
    Iteration iteration{{state}, {in.matmul(now(q), state)}};
    if (keeps_states) iteration.items.push_back(state);
    return iteration;
  };
  Value* past = node.optional(3);
  Value* initial =
      past != nullptr ? b.cast(past, k->dtype()) : b.full(k->dtype(), {k->size(0), heads, k->size(3), v->size(3)}, 0);
  const Iteration end = loop(b, b.size(k->size(1)), nullptr, {initial}, step);

  Value* y = merge_axes(b, b.move_axis(end.items[0], 0, 1), 2, 5);
  const std::optional<float> scale = attention_scale(node);
  y = scale ? b.mul(y, *scale) : b.div(y, b.sqrt(b.size(k->size(3), y->dtype())));
  const DType state_type = (past != nullptr ? past : node.input(0))->dtype();
  Items outputs{b.cast(y, node.input(0)->dtype()), b.cast(end.carried[0], state_type)};
  if (keeps_states) outputs.emplace_back(b.cast(b.move_axis(end.items[1], 0, 1), state_type));
  return outputs;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", attention},
    {"LinearAttention", linear_attention},
    {"RotaryEmbedding", rotary_embedding},
    {"ai.onnx.preview::FlexAttention", flex_attention},
});

}  // namespace

Value* embed_rotary(Builder& b, const Call& node, Value* cos, Value* sin) {
  Value* x = node.input(0);
  const bool interleaved = node.flag("interleaved");
  if (const int64_t pairs = node.integer("rotary_embedding_dim", 0) / 2; pairs > 0) {
    cos = b.slice(cos, -1, 0, pairs);
    sin = b.slice(sin, -1, 0, pairs);
  }
  if (x->rank() == 4) return swap_heads(b, rotate_pairs(b, swap_heads(b, x), cos, sin, interleaved));
  int64_t heads = node.integer("num_heads", 0);
  if (heads == 0) heads = b.assume_constant(floor_div(x->size(-1), cos->size(-1) * 2), "the number of heads");
  return merge_heads(b, rotate_pairs(b, split_heads(b, x, heads), cos, sin, interleaved));
}

std::optional<float> attention_scale(const Call& node) {
  const float scale = node.real("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Operators attention_operators() { return kOperators; }

}  // namespace stretto::onnx
