// Attention with the options that transformers add to it, its masks, and rotary position embedding.
//
// Queries and results are [B, Sq, H, D]. Keys and values are [B, G, Sk, D], as caches keep them.
#pragma once

#include <limits>
#include <optional>

#include "ir/builder.h"

namespace stretto {

/// [B, S, H * D] -> [B, S, H, D], and back.
Value* split_heads(Builder& b, Value* x, int64_t heads);
Value* merge_heads(Builder& b, Value* x);
/// Between [B, S, H, D] and [B, H, S, D].
Value* swap_heads(Builder& b, Value* x);

/// int64 [B or 1, 1, Sq, Sk]: how far each key lies before each query. `past` is the position of the first query: an
/// int64 scalar, or a vector with one for each batch entry.
Value* key_distances(Builder& b, const Dim& queries, const Dim& keys, Value* past);
/// bool [B, 1, 1, Sk]: true for as many keys as the integer vector gives for each batch entry.
Value* leading_keys(Builder& b, Value* counts, const Dim& keys);

/// Collects what is added to the scores. Each part broadcasts to [B, H, Sq, Sk].
class ScoreBias {
 public:
  ScoreBias(Builder& b, DType dtype) : b_(b), dtype_(dtype) {}

  /// Null adds nothing.
  void add(Value* bias);
  /// Adds `penalty` where the bools are false.
  void allow(Value* allowed, double penalty = -std::numeric_limits<double>::infinity());
  /// Null if nothing was added.
  Value* total() const { return total_; }

 private:
  Builder& b_;
  DType dtype_;
  Value* total_ = nullptr;
};

struct AttentionOptions {
  std::optional<float> scale;  ///< By default, 1 / sqrt(D).
  float softcap = 0;           ///< Above 0, scores are squashed to softcap * tanh(score / softcap).
  Value* bias = nullptr;
  Value* sink = nullptr;  ///< A scalar or [H]: one more score in each softmax, for no key.
};

/// Each is [B, H, Sq, Sk] but the result. A query that is masked from every key weighs them all 0.
struct AttentionSteps {
  Value* scores;
  Value* capped;
  Value* biased;
  Value* weights;
  Value* result;
};

/// As one node, where the options allow.
Value* attend(Builder& b, Value* q, Value* k, Value* v, const AttentionOptions& options);
AttentionSteps attend_in_steps(Builder& b, Value* q, Value* k, Value* v, const AttentionOptions& options);

/// The first and the last step alone, in float32 or wider: the scaled scores, and the result for given weights.
Value* score_keys(Builder& b, Value* q, Value* k, std::optional<float> scale);
Value* weigh_values(Builder& b, Value* weights, Value* v);

/// Turns pairs among the first 2 R features of x [B, S, H, D] by angles whose cosines and sines are [B or 1, S, R].
/// A pair is two neighbours if `interleaved`, and otherwise R apart.
Value* rotate_pairs(Builder& b, Value* x, Value* cos, Value* sin, bool interleaved);

}  // namespace stretto
