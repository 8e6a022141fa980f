// What the quantising pass is told: the findings of a calibration, or to help in making them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace stretto::quantization {

/// The real numbers that a value's 256 steps span.
struct Range {
  float low = 0;
  float high = 0;
};

/// A layer is a convolution or a matrix product with constant weights, or a look-up in a large table. It goes by the
/// name of its node in the model, and where several have that name, the second is "name#2".
struct LayerSettings {
  bool keep_float = false;
  /// Whether each row of a matrix product's input is scaled by its own range, in every run.
  bool per_token = false;
  /// The mean of each input channel, with which the bias makes up for the rounding of the weights.
  std::vector<float> means;
  /// With `per_token`, each input channel's largest magnitude, a part of which then moves into the weights.
  std::vector<float> peaks;
};

struct Recipe {
  std::map<std::string, Range, std::less<>> ranges;  ///< By the label of the value.
  std::map<std::string, LayerSettings, std::less<>> layers;
};

/// How a layer runs. The last three are float, for different reasons.
enum class Mode { kInt8, kPerToken, kInt8Weights, kInt4Weights, kKept, kNoRange, kNoGain };

constexpr bool is_quantized(Mode mode) { return mode < Mode::kKept; }

struct LayerSummary {
  std::string name;
  std::string kind;   ///< "conv", "matmul" or "gather".
  std::string input;  ///< The label of what it reads.
  Mode mode;
};

/// With probes the graph stays float, and shows its insides to those of these functions that are set.
struct Probes {
  /// Whenever a graph is built: how each layer would run.
  std::function<void(const LayerSummary&)> layer;
  /// In a run: each value that needs a range, and the input of each product.
  std::function<void(const std::string& label, const Tensor&)> value;
  std::function<void(const std::string& layer, const Tensor&)> input;
  /// In a run: each layer's result, beside what it would be if that layer alone were quantised.
  std::function<void(const std::string& layer, const Tensor& exact, const Tensor& rounded)> result;
};

struct Options {
  std::shared_ptr<const Recipe> recipe;
  /// 8 or 4 rounds the weights alone. Of the recipe, only `keep_float` then counts.
  int weight_bits = 0;
  /// Refuses a graph that is not quantised, and that these options do not quantise.
  bool required = false;
  /// Unless empty, the one layer to quantise.
  std::string only_layer;
  /// Without a recipe or `weight_bits`, they see what a recipe would need.
  std::shared_ptr<const Probes> probes;

  bool is_active() const { return recipe || weight_bits > 0 || probes; }
};

}  // namespace stretto::quantization
