#include "api/quantization/survey.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace stretto::quantization {
namespace {

constexpr double kDefaultPercentile = 99.99;
constexpr size_t kLanes = 16;

/// The least and the greatest of the values and 0, unless one is not finite.
std::optional<Range> finite_range(std::span<const float> values) {
  // Separate lanes let the compiler use vectors. A product with 0 is NaN for exactly the numbers that are not finite.
  std::array<float, kLanes> lows{};
  std::array<float, kLanes> highs{};
  std::array<float, kLanes> checks{};
  const auto add = [&](size_t lane, float x) {
    lows[lane] = std::min(lows[lane], x);
    highs[lane] = std::max(highs[lane], x);
    checks[lane] += x * 0;
  };
  for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
    for (size_t lane = 0; lane < kLanes; ++lane) add(lane, values[lane]);
  }
  for (const float x : values) add(0, x);
  if (std::ranges::count(checks, 0.F) != kLanes) return std::nullopt;
  return Range{std::ranges::min(lows), std::ranges::max(highs)};
}

/// To 4 significant digits, which is plenty for a channel's statistic and keeps the saved ranges short.
float shortened(double x) {
  if (!std::isnormal(static_cast<float>(x))) return 0;
  const double unit = std::pow(10, std::floor(std::log10(std::abs(x))) - 3);
  return static_cast<float>(std::round(x / unit) * unit);
}

}  // namespace

Probes Survey::probes() {
  return {.layer = [this](const LayerSummary& layer) { layers_[layer.name].per_token = layer.mode == Mode::kPerToken; },
          .value = [this](const std::string& label, const Tensor& x) { add_value(label, floats_of(x)); },
          .input = [this](const std::string& layer, const Tensor& x) { add_input(layer, x); }};
}

void Survey::add_value(const std::string& label, std::span<const float> values) {
  const std::optional<Range> range = finite_range(values);
  if (!range) {
    if (unbounded_value_.empty()) unbounded_value_ = label;
    return;
  }
  ValueStatistics& value = values_[label];
  value.range = {std::min(value.range.low, range->low), std::max(value.range.high, range->high)};
  if (calibration_.method != Method::kMinMax) value.magnitudes.add(values);
}

void Survey::add_input(const std::string& layer, const Tensor& input) {
  auto& [per_token, rows, sums, peaks] = layers_[layer];
  const auto channels = static_cast<size_t>(input.shape().back());
  sums.resize(channels);
  peaks.resize(channels);
  for (std::span<const float> rest = floats_of(input); !rest.empty(); rest = rest.subspan(channels), ++rows) {
    for (size_t c = 0; c < channels; ++c) sums[c] += rest[c];
    for (size_t c = 0; per_token && c < channels; ++c) peaks[c] = std::max(peaks[c], std::abs(rest[c]));
  }
}

Range Survey::choose_range(const ValueStatistics& value) const {
  const auto [low, high] = value.range;
  if (calibration_.method == Method::kMinMax) return value.range;
  const float limit = calibration_.method == Method::kPercentile
                          ? value.magnitudes.percentile(calibration_.percentile.value_or(kDefaultPercentile))
                          : value.magnitudes.least_divergence(low < 0 && high > 0 ? 128 : 256);
  return {std::max(low, -limit), std::min(high, limit)};
}

Recipe Survey::recipe() const {
  Recipe recipe;
  for (const auto& [label, value] : values_) recipe.ranges[label] = choose_range(value);
  for (const auto& [name, layer] : layers_) {
    LayerSettings& settings = recipe.layers[name];
    settings.per_token = layer.per_token;
    for (size_t c = 0; layer.rows > 0 && c < layer.sums.size(); ++c) {
      settings.means.push_back(shortened(layer.sums[c] / static_cast<double>(layer.rows)));
      if (layer.per_token) settings.peaks.push_back(shortened(layer.peaks[c]));
    }
  }
  return recipe;
}

}  // namespace stretto::quantization
