// What quantising a model has cost in accuracy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/quantization/difference.h"
#include "passes/quantization/options.h"

namespace stretto::quantization {

struct LayerReport : LayerSummary {
  /// The RMS error of the layer's own result, if it alone is quantised.
  std::optional<double> error;
  /// The same for the model's worst output. Only the accuracy guard measures it.
  std::optional<double> harm;
  bool smoothed = false;
};

struct OutputReport {
  std::string name;
  Difference difference;
};

struct Report {
  size_t batches = 0;
  size_t judged_batches = 0;
  std::optional<double> max_error;
  std::vector<OutputReport> outputs;
  std::vector<LayerReport> layers;
};

/// The worst over the outputs.
double worst_error(const std::vector<OutputReport>& outputs);

std::string report_text(const Report& report);
std::string report_json(const Report& report);

}  // namespace stretto::quantization
