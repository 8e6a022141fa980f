#include "api/quantization/quantize.h"

#include <algorithm>

#include "api/quantization/data.h"
#include "api/quantization/guard.h"
#include "api/quantization/ranges_file.h"
#include "api/quantization/survey.h"
#include "base/error.h"
#include "base/text.h"

namespace stretto::quantization {
namespace {

// The batches that are kept for measuring. The guard makes a promise about them, and so looks at more.
constexpr size_t kReportBatches = 16;
constexpr int64_t kReportBytes = int64_t{32} << 20;
constexpr size_t kGuardBatches = 128;
constexpr int64_t kGuardBytes = int64_t{256} << 20;
// Smoothing may cost a pass over the input, so it must cut the layers' error to this share.
constexpr double kWorthSmoothing = 0.85;

/// Hands each batch to `use`, once it is checked, and returns those that are kept.
Sample stream(const Engine& source, const BatchSource& next_batch, const Calibration& calibration,
              const std::function<void(const Batch&, const DataCheck&)>& use) {
  Sample sample = calibration.max_error ? Sample(kGuardBatches, kGuardBytes) : Sample(kReportBatches, kReportBytes);
  DataCheck check(source.inputs());
  for (size_t number = 1;; ++number) {
    try {
      std::optional<Batch> batch = next_batch();
      if (!batch) break;
      check.add(*batch);
      use(*batch, check);
      sample.offer(std::move(*batch));
    } catch (const Error& error) {
      throw error.kind() == ErrorKind::kBadInput ? error.within(fmt::format("calibration batch {}", number)) : error;
    }
    calibration.progress("reading batches", number, 0);
  }
  check.finish();
  calibration.progress("reading batches", sample.offered(), sample.offered());
  return sample;
}

std::pair<Recipe, Sample> calibrate(const Engine& source, const BatchSource& next_batch,
                                    const Calibration& calibration) {
  Survey survey(calibration);
  Clone probed(plain_engine(source, {.probes = std::make_shared<Probes>(survey.probes())}));
  Sample sample = stream(source, next_batch, calibration, [&](const Batch& batch, const DataCheck& check) {
    run(probed, batch);
    if (survey.unbounded_value().empty()) return;
    if (!check.infinite_input().empty()) throw bad_input("input {} holds an infinity", quote(check.infinite_input()));
    throw bad_input("the model's value {} becomes infinite or NaN", quote(survey.unbounded_value()));
  });
  return {survey.recipe(), std::move(sample)};
}

/// Tries the layers with and without smoothing, and leaves their peaks in the recipe only where it pays.
std::vector<LayerReport> choose_smoothing(const Trials& trials, Recipe& recipe) {
  Recipe unsmoothed = recipe;
  for (auto& [name, settings] : unsmoothed.layers) settings.peaks.clear();
  std::vector<LayerReport> layers = trials.layers(recipe);
  if (std::ranges::none_of(layers, &LayerReport::smoothed)) return layers;
  const std::vector<LayerReport> plain = trials.layers(unsmoothed);

  std::map<std::string, double> gains;  // By input, as the layers that share one are smoothed together.
  for (size_t i = 0; i < layers.size(); ++i) {
    gains[layers[i].input] += (kWorthSmoothing * plain[i].error.value_or(0)) - layers[i].error.value_or(0);
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!layers[i].smoothed || gains[layers[i].input] > 0) continue;
    layers[i] = plain[i];
    recipe.layers[layers[i].name].peaks.clear();
  }
  return layers;
}

void check_settings(const Calibration& calibration, bool calibrates) {
  if (calibration.percentile && calibration.method != Method::kPercentile) {
    throw invalid_argument("a percentile is given, but the method is not \"percentile\"");
  }
  if (!calibrates && calibration.method != Method::kMinMax) {
    throw invalid_argument(
        "a method is given, but with ranges or a type for the weights there is nothing to calibrate");
  }
}

}  // namespace

std::shared_ptr<Engine> quantize(const Engine& source, const BatchSource& next_batch, const Calibration& calibration) {
  const Options& given = source.options().optimize.quantization;
  const bool calibrates = !given.is_active();
  check_settings(calibration, calibrates);
  auto [recipe, sample] = calibrates ? calibrate(source, next_batch, calibration)
                                     : std::pair(given.recipe ? *given.recipe : Recipe(),
                                                 stream(source, next_batch, calibration, [](auto&&...) {}));

  const Trials trials(source, sample.batches());
  Report report{sample.offered(), trials.batch_count(), calibration.max_error};
  calibration.progress("measuring errors", 1, 3);
  report.layers = calibrates ? choose_smoothing(trials, recipe) : trials.layers(recipe);
  calibration.progress("measuring errors", 2, 3);
  report.outputs = trials.judge(recipe);
  calibration.progress("measuring errors", 3, 3);
  guard_accuracy(trials, calibration, recipe, report);

  if (!calibration.ranges_path.empty()) write_ranges(recipe, calibration.ranges_path);
  EngineOptions options = trials.final_options(recipe);
  const bool is_int8 = given.weight_bits == 0 && std::ranges::any_of(report.layers, is_quantized, &LayerReport::mode);
  if (is_int8 && options.backend.precision == "f32") options.backend.precision = "int8";
  options.quantization_report = std::make_shared<Report>(std::move(report));
  auto engine = std::make_shared<Engine>(source, std::move(options));
  // A model whose graph depends on its inputs has none to save or summarise until it has run.
  if (!engine->variant() || !std::ranges::all_of(engine->inputs(), &Port::typed)) {
    Clone clone(engine);
    run(clone, sample.batches().front());
  }
  return engine;
}

}  // namespace stretto::quantization
