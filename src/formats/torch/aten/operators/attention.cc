// Scaled dot-product attention in all its spellings, and the fused layers of nn.Transformer.
#include "ir/composites/attention.h"

#include <algorithm>
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

/// [..., H, S, D] as [B, H, S, D], where B stands for the axes `batch`. An operand that `may_broadcast` can keep B = 1.
Value* with_one_batch_axis(Builder& b, Value* x, const Shape& batch, bool may_broadcast) {
  const int64_t rank = std::ssize(batch) + 3;
  x = b.unsqueeze(x, iota(0, rank - x->rank()));
  const bool stays = may_broadcast && (batch.size() == 1 || product(sizes_between(x, 0, rank - 3)) == 1);
  if (!stays) x = b.expand(x, joined(batch, sizes_between(x, rank - 3, rank)));
  return merge_axes(b, x, 0, rank - 3);
}

Value* score_bias(Builder& b, const Call& c, const Shape& batch, const Value* q, const Value* k) {
  ScoreBias bias(b, q->dtype());
  if (Value* mask = c.optional(c.has("attn_bias") ? "attn_bias" : "attn_mask")) {
    mask = with_one_batch_axis(b, mask, batch, true);
    mask->dtype() == DType::kBool ? bias.allow(mask) : bias.add(mask);
  }
  if (c.flag("is_causal")) bias.allow(b.less_equal(diagonal_offsets(b, q->size(2), k->size(2)), 0));
  return bias.total();
}

/// The result, and then the weights if they are asked for.
Values dot_product_attention(Builder& b, const Call& c, bool with_weights) {
  expect_inference(c.real("dropout_p") != 0, "the dropout of attention");
  Values inputs{c.value("query"), c.value("key"), c.value("value")};
  Shape batch;
  int64_t rank = 0;
  for (const Value* x : inputs) {
    batch = broadcast(batch, sizes_between(x, 0, std::max<int64_t>(x->rank() - 3, 0)));
    rank = std::max(rank, x->rank());
  }
  for (Value*& x : inputs) x = with_one_batch_axis(b, x, batch, false);
  const Dim heads = inputs[0]->size(1);
  if (heads != inputs[1]->size(1) && b.assume_constant(is_equal(heads, 1), "the number of heads") != 0) {
    inputs[0] = b.expand(inputs[0], joined(sizes_between(inputs[1], 0, 2), sizes_between(inputs[0], 2, 4)));
  }
  AttentionOptions options{.bias = score_bias(b, c, batch, inputs[0], inputs[1])};
  if (c.has("scale")) options.scale = static_cast<float>(c.real("scale"));
  const auto restored = [&](Value* y) { return b.reshape(y, joined(batch, sizes_between(y, rank > 2 ? 1 : 2, 4))); };
  Value* q = swap_heads(b, inputs[0]);
  Values results{restored(swap_heads(b, attend(b, q, inputs[1], inputs[2], options)))};
  if (with_weights) results.push_back(restored(attend_in_steps(b, q, inputs[1], inputs[2], options).weights));
  return results;
}

/// The results after the first serve only the backward pass.
template <size_t Count>
Result attention(Builder& b, const Call& c) {
  Values results = dot_product_attention(b, c, false);
  results.resize(Count);
  return results;
}

Result attention_and_weights(Builder& b, const Call& c) {
  expect_inference(c.has("dropout_mask"), "the dropout of attention");
  return dot_product_attention(b, c, true);
}

// ---- The fused layers ----

/// PyTorch's nested tensor, as its fast path makes one of a padded batch.
struct PaddedBatch : Object {
  PaddedBatch(TensorRef padded, TensorRef real) : tokens(std::move(padded)), is_real(std::move(real)) {}

  TensorRef tokens;   ///< [B, S, E]
  TensorRef is_real;  ///< bool [B, S]
};

const PaddedBatch& padded_batch(const Item& item) {
  const auto* object = item.as<ObjectRef>();
  const auto* batch = object != nullptr ? dynamic_cast<const PaddedBatch*>(object->get()) : nullptr;
  if (batch == nullptr) throw invalid("expected a nested tensor, not {}", describe(item));
  return *batch;
}

Result nest(Builder& b, const Call& c) {
  // As many tokens count, from the front, as the mask has.
  Value* lengths = b.reduce(op::ReduceFn::kSum, c.operand("mask", DType::kI64), {1});
  Value* is_real = b.less(b.iota(c.tensor(0).size(1)), lengths);
  return Item(ObjectRef(std::make_shared<PaddedBatch>(c.memory().create(c.value(0)), c.memory().create(is_real))));
}

/// A script that asks is sent down the ordinary path, whose results are the same but for those at padding.
Result decline_nesting(Builder& /*b*/, const Call& /*c*/) { return Item(false); }

Result unnest(Builder& b, const Call& c) {
  const PaddedBatch& batch = padded_batch(c.item(0));
  Value* is_real = c.memory().read(batch.is_real);
  Value* fill = c.operand("padding", batch.tokens.dtype());
  Value* y = b.select(b.unsqueeze(is_real, {2}), c.memory().read(batch.tokens), fill);
  if (c.has("output_size")) return b.reshape(y, c.sizes("output_size"));
  Value* is_used = b.cast(b.reduce(op::ReduceFn::kMax, is_real, {0}), DType::kI64);
  return b.slice(y, 1, 0, b.read_sizes(b.reduce(op::ReduceFn::kSum, is_used, {1}), true).at(0));
}

/// bool, to broadcast to [B, H, Sq, Sk]; null without a mask. In these layers, anything but 0 hides a key.
Value* visible_keys(Builder& b, const Call& c) {
  constexpr int64_t kKeyPadding = 1;
  if (!c.has("mask")) return nullptr;
  Value* visible = b.logical_not(c.operand("mask", DType::kBool));
  const bool is_padding = visible->rank() == 2 && (!c.has("mask_type") || c.integer("mask_type") == kKeyPadding);
  return is_padding ? b.unsqueeze(visible, {1, 2}) : visible;
}

/// The result, and the weights [B, H, Sq, Sk] if "need_weights" asks for them.
Values attend_with_heads(Builder& b, const Call& c, const std::array<Value*, 3>& inputs, int64_t heads,
                         Value* visible) {
  const Values weights = split_evenly(b, c.value("qkv_weight"), 0, 3);
  const Values biases = split_evenly(b, c.value("qkv_bias"), 0, 3);
  const auto project = [&](size_t i) { return split_heads(b, linear(b, inputs.at(i), weights[i], biases[i]), heads); };
  Value* q = project(0);
  Value* k = swap_heads(b, project(1));
  Value* v = swap_heads(b, project(2));
  ScoreBias bias(b, q->dtype());
  if (visible != nullptr) bias.allow(visible);
  const AttentionOptions options{.bias = bias.total()};
  return {linear(b, merge_heads(b, attend(b, q, k, v, options)), c.value("proj_weight"), c.value("proj_bias")),
          c.flag("need_weights") ? attend_in_steps(b, q, k, v, options).weights : nullptr};
}

Result multi_head_attention(Builder& b, const Call& c) {
  Values results =
      attend_with_heads(b, c, {c.value(0), c.value(1), c.value(2)}, c.integer("num_head"), visible_keys(b, c));
  if (results[1] != nullptr && c.flag("average_attn_weights"))
    results[1] = b.reduce(op::ReduceFn::kMean, results[1], {1}, false);
  return results;
}

Value* encode(Builder& b, const Call& c, Value* x, Value* visible) {
  const op::LayerNorm norm{static_cast<float>(c.real("eps"))};
  const auto residual = [&](Key scale, Key shift, const auto& block) {
    const auto normalize = [&](Value* y) { return layer_norm(b, norm, y, -1, c.value(scale), c.value(shift)); };
    x = c.flag("norm_first") ? b.add(x, block(normalize(x))) : normalize(b.add(x, block(x)));
  };
  residual("norm_weight_1", "norm_bias_1",
           [&](Value* y) { return attend_with_heads(b, c, {y, y, y}, c.integer("num_heads"), visible)[0]; });
  residual("norm_weight_2", "norm_bias_2", [&](Value* y) {
    Value* hidden = linear(b, y, c.value("ffn_weight_1"), c.value("ffn_bias_1"));
    return linear(b, c.flag("use_gelu") ? b.gelu(hidden) : relu(b, hidden), c.value("ffn_weight_2"),
                  c.value("ffn_bias_2"));
  });
  return x;
}

Result encoder_layer(Builder& b, const Call& c) {
  if (c.item(0).is<TensorRef>()) return encode(b, c, c.value(0), visible_keys(b, c));
  const PaddedBatch& batch = padded_batch(c.item(0));
  Value* y = encode(b, c, c.memory().read(batch.tokens), b.unsqueeze(c.memory().read(batch.is_real), {1, 2}));
  return Item(ObjectRef(std::make_shared<PaddedBatch>(c.memory().create(y), batch.is_real)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float "
     "dropout_p=0.0, "
     "bool is_causal=False, float? scale=None, bool enable_gqa=False)",
     attention<1>},
    {"_scaled_dot_product_attention_math(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
     "float dropout_p=0.0, bool is_causal=False, Tensor? dropout_mask=None, float? scale=None, bool enable_gqa=False)",
     attention_and_weights},
    {"_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, float dropout_p=0.0, "
     "bool is_causal=False, Tensor? attn_mask=None, float? scale=None)",
     attention<2>},
    {"_scaled_dot_product_flash_attention(Tensor query, Tensor key, Tensor value, float dropout_p=0.0, "
     "bool is_causal=False, bool return_debug_mask=False, float? scale=None)",
     attention<9>},
    {"_scaled_dot_product_efficient_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_bias, "
     "bool compute_log_sumexp, float dropout_p=0.0, bool is_causal=False, float? scale=None)",
     attention<4>},
    {"_scaled_dot_product_cudnn_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_bias, "
     "bool compute_log_sumexp, float dropout_p=0.0, bool is_causal=False, bool return_debug_mask=False, "
     "float? scale=None)",
     attention<9>},
    {"_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, int num_head, "
     "Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, Tensor? mask=None, "
     "bool need_weights=True, bool average_attn_weights=True, int? mask_type=None)",
     multi_head_attention},
    {"_transformer_encoder_layer_fwd(Any src, int embed_dim, int num_heads, Tensor qkv_weight, Tensor qkv_bias, "
     "Tensor proj_weight, Tensor proj_bias, bool use_gelu, bool norm_first, float eps, Tensor norm_weight_1, "
     "Tensor norm_bias_1, Tensor norm_weight_2, Tensor norm_bias_2, Tensor ffn_weight_1, Tensor ffn_bias_1, "
     "Tensor ffn_weight_2, Tensor ffn_bias_2, Tensor? mask=None, int? mask_type=None)",
     encoder_layer},
    {"_nested_tensor_from_mask(Tensor t, Tensor mask, bool mask_check=True)", nest},
    {"_nested_tensor_from_mask_left_aligned(Tensor t, Tensor mask)", decline_nesting},
    {"to_padded_tensor(Any self, float padding, int[]? output_size=None)", unnest},
});

}  // namespace

Operators attention_operators() { return kOperators; }

}  // namespace stretto::torch
