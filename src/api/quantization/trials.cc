#include "api/quantization/trials.h"

#include <algorithm>

#include "api/inputs.h"
#include "api/quantization/data.h"

namespace stretto::quantization {
namespace {

// A language model's logits are far larger than its inputs.
constexpr int64_t kMaxExpectedBytes = int64_t{512} << 20;
// An RMS over whole tensors settles quickly.
constexpr size_t kBatchesForLayers = 4;

/// What would only slow a trial down, or write over the files of the real load.
EngineOptions without_extras(EngineOptions options) {
  options.backend.tune = false;
  options.typical_shapes.clear();
  options.optimize.dump_directory.clear();
  return options;
}

EngineOptions in_float32(EngineOptions options, Options quantization) {
  options.backend.precision = "f32";
  options.precision_given = true;
  options.optimize.quantization = std::move(quantization);
  return without_extras(std::move(options));
}

}  // namespace

std::shared_ptr<Engine> plain_engine(const Engine& source, Options options) {
  EngineOptions plain = in_float32(source.options(), std::move(options));
  plain.backend.name = "cpu";
  return std::make_shared<Engine>(source, std::move(plain));
}

Batch run(Clone& clone, const Batch& batch) {
  Batch results(clone.engine()->output_count());
  clone.run(addresses_of(batch), results);
  return results;
}

Trials::Trials(const Engine& source, std::span<const Batch> batches) : source_(source), batches_(batches) {
  // On the source's own back end, so that a model which stays float has no error at all.
  Clone exact(std::make_shared<Engine>(source, in_float32(source.options(), {})));
  while (expected_.size() < batches.size() && byte_size(expected_) < kMaxExpectedBytes) {
    expected_.push_back(run(exact, batches[expected_.size()]));
    exact.reset();
  }
}

Options Trials::options_for(const Recipe& recipe) const {
  return {std::make_shared<Recipe>(recipe), source_.options().optimize.quantization.weight_bits};
}

std::vector<LayerReport> Trials::layers(const Recipe& recipe) const {
  std::vector<LayerReport> reports;
  std::map<std::string, Difference> differences;
  const auto list = [&](const LayerSummary& layer) {
    // A model that takes its ranks from its inputs may be built more than once.
    if (std::ranges::count(reports, layer.name, &LayerReport::name) == 0) reports.push_back({layer});
  };
  const auto add = [&](const std::string& layer, const Tensor& exact, const Tensor& rounded) {
    differences[layer].add(rounded, exact);
  };
  Options options = options_for(recipe);
  options.probes = std::make_shared<Probes>(Probes{.layer = list, .result = add});
  compare(plain_engine(source_, std::move(options)), kBatchesForLayers);

  for (LayerReport& layer : reports) {
    if (differences.contains(layer.name)) layer.error = differences[layer.name].rms();
    layer.smoothed = layer.mode == Mode::kPerToken && !recipe.layers.at(layer.name).peaks.empty();
  }
  return reports;
}

double Trials::harm(const Recipe& recipe, const std::string& layer) const {
  Options options = options_for(recipe);
  options.only_layer = layer;
  double worst = 0;
  for (const OutputReport& output : compare(plain_engine(source_, std::move(options)), kBatchesForLayers)) {
    worst = std::max(worst, output.difference.rms());
  }
  return worst;
}

EngineOptions Trials::final_options(const Recipe& recipe) const {
  EngineOptions options = source_.options();
  options.precision_given = true;
  options.optimize.quantization = options_for(recipe);
  return options;
}

std::vector<OutputReport> Trials::judge(const Recipe& recipe) const {
  return compare(std::make_shared<Engine>(source_, without_extras(final_options(recipe))), expected_.size());
}

std::vector<OutputReport> Trials::compare(const std::shared_ptr<Engine>& engine, size_t max_batches) const {
  std::vector<OutputReport> outputs;
  for (const Port& port : source_.outputs()) outputs.push_back({port.name});
  Clone clone(engine);
  for (size_t index = 0; index < std::min(expected_.size(), max_batches); ++index) {
    const Batch results = run(clone, batches_[index]);
    clone.reset();  // The batches of a sample are not neighbours.
    for (size_t i = 0; i < results.size(); ++i) outputs[i].difference.add(results[i], expected_[index][i]);
  }
  return outputs;
}

}  // namespace stretto::quantization
