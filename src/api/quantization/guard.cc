#include "api/quantization/guard.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace stretto::quantization {
namespace {

/// Measures each quantised layer's harm, and returns their names from the worst.
std::vector<std::string> rank_layers(const Trials& trials, const Calibration& calibration, const Recipe& recipe,
                                     std::vector<LayerReport>& layers) {
  std::vector<LayerReport*> suspects;
  for (LayerReport& layer : layers) {
    if (is_quantized(layer.mode)) suspects.push_back(&layer);
  }
  for (size_t i = 0; i < suspects.size(); ++i) {
    suspects[i]->harm = trials.harm(recipe, suspects[i]->name);
    calibration.progress("ranking layers", i + 1, suspects.size());
  }
  // Outputs that are labels may not show any one layer's harm.
  std::ranges::stable_sort(suspects, std::greater(), [](const LayerReport* x) { return std::pair(x->harm, x->error); });
  std::vector<std::string> names(suspects.size());
  std::ranges::transform(suspects, names.begin(), &LayerReport::name);
  return names;
}

Recipe keeping_float(Recipe recipe, std::span<const std::string> layers) {
  for (const std::string& name : layers) recipe.layers[name].keep_float = true;
  return recipe;
}

/// The measurements stay, but a layer beside one that is now float may run in another way too.
void update_modes(const std::vector<LayerReport>& now, std::vector<LayerReport>& layers) {
  for (LayerReport& layer : layers) {
    if (const auto found = std::ranges::find(now, layer.name, &LayerReport::name); found != now.end()) {
      layer.mode = found->mode;
      layer.smoothed = found->smoothed;
    }
  }
}

}  // namespace

void guard_accuracy(const Trials& trials, const Calibration& calibration, Recipe& recipe, Report& report) {
  if (!calibration.max_error || worst_error(report.outputs) <= *calibration.max_error) return;
  const std::vector<std::string> ranked = rank_layers(trials, calibration, recipe, report.layers);
  const auto keeping = [&](size_t count) { return keeping_float(recipe, std::span(ranked).first(count)); };

  // A bisection. The error need not fall with every layer, but the count that it ends on has been seen to pass.
  size_t failing = 0;
  size_t passing = ranked.size() + 1;
  double least_error = worst_error(report.outputs);
  for (size_t step = 1; passing - failing > 1; ++step) {
    const size_t count = (failing + passing) / 2;
    std::vector<OutputReport> outputs = trials.judge(keeping(count));
    least_error = std::min(least_error, worst_error(outputs));
    if (worst_error(outputs) <= *calibration.max_error) {
      passing = count;
      report.outputs = std::move(outputs);
    } else {
      failing = count;
    }
    calibration.progress("choosing layers", step, step + std::bit_width(passing - failing - 1));
  }
  if (passing > ranked.size()) {
    throw invalid_argument("even with no layer quantised, the error at this precision is {:.3g}, which is above {}",
                           least_error, *calibration.max_error);
  }
  recipe = keeping(passing);
  update_modes(trials.layers(recipe), report.layers);
}

}  // namespace stretto::quantization
