#include "api/paddle/quantizer.h"

#include <algorithm>
#include <utility>

namespace stretto::paddle_c {
namespace {

// The caller sees no report, so the layers that would harm an output by more stay float.
constexpr double kMaxError = 0.05;

}  // namespace

Engine Quantizer::quantized(const Engine& model, const std::vector<Tensor>& inputs) {
  const std::lock_guard lock(mutex_);
  if (!quantized_) {
    std::vector<Tensor> on_host(inputs.size());
    std::ranges::transform(inputs, on_host.begin(), &Tensor::to_host);
    std::optional<Inputs> batch(on_host);
    quantized_ = model.quantize([&] { return std::exchange(batch, std::nullopt); }, {.max_error = kMaxError});
  }
  return quantized_->clone();
}

bool has_int8_layers(const Engine& engine) {
  return engine.summary(ReportFormat::kJson).find("\"quantized_") != std::string::npos;
}

}  // namespace stretto::paddle_c
