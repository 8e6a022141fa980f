// How a calibration is to go, and the data that it works on.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace stretto::quantization {

enum class Method { kMinMax, kPercentile, kEntropy };

struct Calibration {
  Method method = Method::kMinMax;
  std::optional<double> percentile;
  std::optional<double> max_error;
  /// Unless empty, receives the recipe.
  std::string ranges_path;
  /// `total` is 0 until it is known. What it throws ends the work.
  std::function<void(const char* stage, size_t done, size_t total)> progress = [](const char*, size_t, size_t) {};
};

/// A tensor for each of the model's inputs, in their order, on the host.
using Batch = std::vector<Tensor>;
/// Gives one batch after another, and then nothing.
using BatchSource = std::function<std::optional<Batch>()>;

/// The elements of a float32 tensor on the host that is aligned, as those of a run are.
inline std::span<const float> floats_of(const Tensor& x) {
  return {reinterpret_cast<const float*>(x.bytes()), static_cast<size_t>(x.count())};
}

}  // namespace stretto::quantization
