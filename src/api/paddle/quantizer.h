// Paddle's quantiser calibrates a float model on a batch of warm-up data. The C interface has no function that gives
// one, so the inputs of a run serve.
#pragma once

#include <mutex>
#include <optional>
#include <stretto/stretto.hpp>
#include <vector>

namespace stretto::paddle_c {

/// A predictor and its clones share one, so that they calibrate once and give the same results.
class Quantizer {
 public:
  /// A clone of the int8 engine. The first call that succeeds makes that from `model` and `inputs`.
  Engine quantized(const Engine& model, const std::vector<Tensor>& inputs);

 private:
  std::mutex mutex_;
  std::optional<Engine> quantized_;
};

bool has_int8_layers(const Engine& engine);

}  // namespace stretto::paddle_c
