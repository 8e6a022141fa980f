// Builds the quantised twin of a float node: the same operator, reading through Quantize and Dequantize nodes.
#pragma once

#include <map>
#include <tuple>

#include "ir/composites/quantization.h"
#include "passes/quantization/selection.h"
#include "passes/quantization/weights.h"

namespace stretto::quantization {

/// A twin goes in front of its node, has that node's operands behind it, and is not used yet. Twins share what they
/// can, so the layers must be asked for in their order.
class Twins {
 public:
  explicit Twins(const Selection& selection) : selection_(selection) {}

  /// For a layer whose mode is a quantised one.
  Value* of_layer(const Layer& layer);
  Value* of_light_node(const Place& place) const;

 private:
  struct Tokens {
    Value* rounded = nullptr;
    std::vector<float> smoothing;  ///< What each channel was divided by; empty for none.
  };

  /// The value as its range lets it be stored; itself if it stays float.
  Value* rounded(Builder& b, Value* x) const;
  const Tokens& tokens_of(Builder& b, Value* x);
  std::vector<float> smoothing_for(const Value* x) const;
  Value* of_table(Builder& b, const Layer& layer);
  Value* of_product(Builder& b, const Layer& layer);
  /// One copy serves all that round the same weights alike, as a language model's table and its last layer do.
  Coded constants_for(Builder& b, const Layer& layer, const RoundedWeights& weights, bool smoothed);

  const Selection& selection_;
  std::unordered_map<const Value*, Tokens> tokens_;
  std::map<std::tuple<const Value*, bool, Mode>, Coded> constants_;
};

}  // namespace stretto::quantization
