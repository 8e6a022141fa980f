// Gathers the statistics of a model's values over any number of runs, and makes a recipe of them.
#pragma once

#include <map>

#include "api/quantization/calibration.h"
#include "api/quantization/histogram.h"
#include "passes/quantization/options.h"

namespace stretto::quantization {

/// Its memory does not grow with the number of runs.
class Survey {
 public:
  explicit Survey(const Calibration& calibration) : calibration_(calibration) {}

  /// For one run at a time, while this lives.
  Probes probes();
  /// The label of the first value that held an infinity or a NaN; empty if none has.
  const std::string& unbounded_value() const { return unbounded_value_; }
  /// Every layer that is scaled per token has its peaks.
  Recipe recipe() const;

 private:
  struct ValueStatistics {
    Range range;  ///< It includes 0.
    Histogram magnitudes;
  };
  struct LayerStatistics {
    bool per_token = false;
    int64_t rows = 0;
    std::vector<double> sums;
    std::vector<float> peaks;
  };

  void add_value(const std::string& label, std::span<const float> values);
  void add_input(const std::string& layer, const Tensor& input);
  Range choose_range(const ValueStatistics& value) const;

  const Calibration& calibration_;
  std::map<std::string, ValueStatistics> values_;
  std::map<std::string, LayerStatistics> layers_;
  std::string unbounded_value_;
};

}  // namespace stretto::quantization
