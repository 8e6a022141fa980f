// ONNX Runtime's attention operators, with the meaning that its CPU kernels give them.
#include <array>

#include "base/text.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/shared.h"
#include "ir/composites/attention.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

void refuse_flags(const Call& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.flag(name)) throw unsupported("the attribute {} is not supported", quote(name));
  }
}

/// Which keys a padding mask lets through. It lists lengths, or ends and then starts, or has a 1 for each such key.
Value* unpadded_keys(Builder& b, Value* mask, const Dim& batch, const Dim& keys) {
  if (mask->rank() == 2) return b.less(0, b.unsqueeze(mask, {1, 2}));
  if (mask->rank() == 3) return b.less(0, b.unsqueeze(mask, {1}));
  const int64_t lists = mask->rank() == 1 ? b.assume_constant(floor_div(mask->size(0), batch), "the kind of mask") : 0;
  if (lists != 1 && lists != 2)
    throw unsupported("a padding mask of shape {} is not supported", to_string(mask->shape()));
  const Values bounds = split(b, mask, 0, Shape(lists, batch));
  Value* before_end = leading_keys(b, bounds[0], keys);
  return lists == 1 ? before_end : b.min(before_end, b.logical_not(leading_keys(b, bounds[1], keys)));
}

struct Heads {
  Value* q;  ///< [B, Sq, H, D]
  Value* k;  ///< [B, G, Sk, D]
  Value* v;
};

/// What Attention and MultiHeadAttention share. The pasts, the mask and the bias may be null. Returns the result, and
/// the keys and values with their pasts.
Values attend_with_past(Builder& b, const Call& node, Heads x, Value* past_k, Value* past_v, Value* mask, Value* bias) {
  if (past_k != nullptr) x = {x.q, b.concat({past_k, x.k}, 2), b.concat({past_v, x.v}, 2)};
  const Dim& keys = x.k->size(2);
  ScoreBias total(b, x.q->dtype());
  if (mask != nullptr) total.allow(unpadded_keys(b, mask, x.q->size(0), keys), node.real("mask_filter_value", -10000));
  if (node.flag("unidirectional")) {
    // A lone query sees every key, whether or not they came as a past.
    const Dim past = select(is_equal(x.q->size(1), 1), keys, past_k != nullptr ? past_k->size(2) : 0);
    total.allow(b.less_equal(0, key_distances(b, x.q->size(1), keys, b.size(past))));
  }
  total.add(bias);
  return {merge_heads(b, attend(b, x.q, x.k, x.v, {.scale = attention_scale(node), .bias = total.total()})), x.k, x.v};
}

Heads from_flat(Builder& b, const Values& qkv, int64_t heads, int64_t key_heads) {
  return {split_heads(b, qkv[0], heads), swap_heads(b, split_heads(b, qkv[1], key_heads)),
          swap_heads(b, split_heads(b, qkv[2], key_heads))};
}

Items attention(Builder& b, const Call& node) {
  refuse_flags(node, {"do_rotary", "past_present_share_buffer"});
  Value* weights = node.input(1);
  const Dim third = floor_div(weights->size(-1), 3);
  const Shape widths = node.has("qkv_hidden_sizes") ? to_shape(node.integers("qkv_hidden_sizes")) : Shape(3, third);
  if (widths.size() != 3) throw invalid("qkv_hidden_sizes must have 3 entries");
  Value* projected = b.matmul(node.input(0), weights);
  if (Value* bias = node.optional(2)) projected = b.add(projected, bias);
  const int64_t heads = node.integer("num_heads");
  const auto past = [&](int64_t half) {
    return node.optional(4) != nullptr ? slice_at(b, node.input(4), 0, half) : nullptr;
  };
  const Values y = attend_with_past(b, node, from_flat(b, split(b, projected, -1, widths), heads, heads), past(0),
                                    past(1), node.optional(3), node.optional(5));
  return node.wants(1) ? Items{y[0], stack(b, {y[1], y[2]}, 0)} : Items(y[0]);
}

/// The query, key and value may be apart, packed as [B, S, H, 2 or 3, D], or have their heads first already.
Heads multi_head_operands(Builder& b, const Call& node) {
  const int64_t heads = node.integer("num_heads");
  const auto unpacked = [&](size_t input, int64_t part) {
    return merge_heads(b, slice_at(b, node.input(input), 3, part));
  };
  Values qkv;
  bool heads_first = false;
  if (node.input(0)->rank() == 5) {
    qkv = {unpacked(0, 0), unpacked(0, 1), unpacked(0, 2)};
  } else if (node.input(1)->rank() == 5) {
    qkv = {node.input(0), unpacked(1, 0), unpacked(1, 1)};
  } else {
    qkv = {node.input(0), node.input(1), node.input(2)};
    heads_first = qkv[1]->rank() == 4;
  }
  if (Value* bias = node.optional(3)) {
    // Keys and values that have their heads first come from a cache, and have had their bias.
    Dim start = 0;
    for (Value*& x : std::span(qkv).first(heads_first ? 1 : 3)) {
      x = b.add(x, b.slice(bias, 0, start, x->size(-1)));
      start = start + x->size(-1);
    }
  }
  return heads_first ? Heads{split_heads(b, qkv[0], heads), qkv[1], qkv[2]} : from_flat(b, qkv, heads, heads);
}

Items multi_head_attention(Builder& b, const Call& node) {
  node.refuse_input(8, "a cache that is shared between past and present");
  node.refuse_input(9, "cache_indirection");
  if (node.wants(3)) throw unsupported("the output qk is not supported");
  Value* past_k = node.optional(6);
  return attend_with_past(b, node, multi_head_operands(b, node), past_k, past_k != nullptr ? node.input(7) : nullptr,
                          node.optional(4), node.optional(5));
}

/// A cache [B, G, length, D] that holds the first `kept` entries of `past`, then `fresh`, then zeros.
Value* updated_cache(Builder& b, Value* past, Value* fresh, Value* kept, const Dim& length) {
  Value* cache = b.full(fresh->dtype(), {fresh->size(0), fresh->size(1), length, fresh->size(3)}, 0);
  Value* starts = align_to_axis(b, kept, 0, 4);
  if (past != nullptr) {
    Value* padded = pad_axis(b, past, 2, 0, length - past->size(2));
    cache = b.select(b.less(positions(b, length, 2, 4), starts), padded, b.scalar(past, 0));
  }
  Value* places = b.add(starts, positions(b, fresh->size(2), 2, 4));
  return b.apply(op::ScatterElements{2}, {cache, b.expand(places, fresh->shape()), fresh});
}

Items group_query_attention(Builder& b, const Call& node) {
  refuse_flags(node, {"sliding_window_cache", "qk_output"});
  for (size_t index = 12; index < node.items().size(); ++index) {
    node.refuse_input(index, index < 14 ? "a quantised cache" : index < 16 ? "a norm of the heads" : "a ragged batch");
  }
  const int64_t heads = node.integer("num_heads");
  const int64_t key_heads = node.integer("kv_num_heads");
  Values qkv{node.input(0), node.optional(1), node.optional(2)};
  if (qkv[1] == nullptr || qkv[2] == nullptr) {
    const Dim width = floor_div(qkv[0]->size(-1), Dim(key_heads) * 2 + heads);
    qkv = split(b, qkv[0], -1, {width * heads, width * key_heads, width * key_heads});
  }
  Heads x = from_flat(b, qkv, heads, key_heads);
  const Dim queries = x.q->size(1);

  // Each entry of the batch has a length of its own. In a first prompt, the shorter ones are padded at their end.
  Value* totals = b.add(b.cast(b.reshape(node.input(5), {x.q->size(0)}), DType::kI64), 1);
  Value* kept = b.max(b.sub(totals, b.size(queries)), 0);
  if (node.flag("do_rotary")) {
    Value* places = node.optional(9) != nullptr ? node.input(9) : b.add(b.unsqueeze(kept, {1}), b.iota(queries));
    Value* cos = b.gather(node.input(7), places, 0);
    Value* sin = b.gather(node.input(8), places, 0);
    x.q = rotate_pairs(b, x.q, cos, sin, node.flag("rotary_interleaved"));
    x.k = swap_heads(b, rotate_pairs(b, swap_heads(b, x.k), cos, sin, node.flag("rotary_interleaved")));
  }
  const Dim length = max(node.size(6), node.optional(3) != nullptr ? node.input(3)->size(2) : 0);
  Value* k = updated_cache(b, node.optional(3), x.k, kept, length);
  Value* v = updated_cache(b, node.optional(4), x.v, kept, length);

  ScoreBias bias(b, x.q->dtype());
  Value* distances = key_distances(b, queries, length, kept);
  Value* allowed = leading_keys(b, totals, length);
  if (node.flag("causal", true)) allowed = b.min(allowed, b.less_equal(0, distances));
  if (const int64_t window = node.integer("local_window_size", -1); window >= 0) {
    allowed = b.min(allowed, b.less(distances, b.size(window)));
  }
  bias.allow(allowed);
  if (Value* given = node.optional(10)) bias.add(pad_axis(b, given, -1, 0, length - given->size(-1)));
  Value* sink =
      node.optional(11) == nullptr && node.integer("smooth_softmax", 0) == 1 ? b.scalar(x.q, 0) : node.optional(11);
  return {merge_heads(b, attend(b, x.q, k, v, {attention_scale(node), node.real("softcap", 0), bias.total(), sink})), k,
          v};
}

Items rotary_embedding(Builder& b, const Call& node) {
  refuse_flags(node, {"is_packed_batching"});
  if (node.real("scale", 1) != 1) throw unsupported("a scale other than 1 is not supported");
  Value* places = node.input(1);
  // A single number is the position of the first token.
  if (places->rank() < 2) places = b.add(b.reshape(places, {1, 1}), b.iota(node.input(0)->size(-2)));
  return embed_rotary(b, node, b.gather(node.input(2), places, 0), b.gather(node.input(3), places, 0));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft::Attention", attention},
    {"com.microsoft::GroupQueryAttention", group_query_attention},
    {"com.microsoft::MultiHeadAttention", multi_head_attention},
    {"com.microsoft::RotaryEmbedding", rotary_embedding},
});

}  // namespace

Operators microsoft_attention_operators() { return kOperators; }

}  // namespace stretto::onnx
