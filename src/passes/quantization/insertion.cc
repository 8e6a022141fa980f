#include "passes/quantization/insertion.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "passes/quantization/names.h"
#include "passes/quantization/probes.h"
#include "passes/quantization/twins.h"
#include "passes/rule.h"

namespace stretto::quantization {
namespace {

constexpr size_t kMaxListedLayers = 5;

bool arrives_quantized(Graph& whole) {
  return std::ranges::any_of(all_graphs(whole), [](const Graph* graph) {
    return std::ranges::any_of(graph->nodes(), &Node::is_any<op::Dequantize, op::Quantized>);
  });
}

std::string first_few(std::span<const std::string> names) {
  return names.size() > kMaxListedLayers ? quote_all(names.first(kMaxListedLayers)) + ", ..." : quote_all(names);
}

void check_coverage(const std::vector<Layer>& layers, std::vector<std::string>& warnings) {
  if (std::ranges::count(layers, Mode::kNoGain, &Layer::mode) == std::ssize(layers)) {
    warnings.emplace_back("the model stays float, as its only layers are convolutions that would gain nothing");
  }
  std::vector<std::string> missing;
  for (const Layer& layer : layers) {
    if (layer.mode == Mode::kNoRange) missing.push_back(layer.name);
  }
  if (missing.empty()) return;
  const auto is_served = [](const Layer& layer) {
    return layer.mode == Mode::kInt8 || layer.mode == Mode::kPerToken || layer.settings->keep_float;
  };
  if (std::ranges::none_of(layers, is_served)) {
    const Layer& first = *std::ranges::find(layers, Mode::kNoRange, &Layer::mode);
    throw invalid_argument("the ranges are for another model: no layer's input has one, not even {}, which {} reads",
                           quote(before_rearranging(first.data())->label()), quote(first.name));
  }
  warnings.push_back(fmt::format("{} without a range for the input will run in float: {}",
                                 plural(std::ssize(missing), "layer"), first_few(missing)));
}

/// A name may be misspelt, or be that of a layer which the user has cut off.
void check_float_layers(const Recipe& recipe, const std::vector<Layer>& layers, std::vector<std::string>& warnings) {
  std::vector<std::string> unknown;
  for (const auto& [name, settings] : recipe.layers) {
    if (settings.keep_float && std::ranges::count(layers, name, &Layer::name) == 0) unknown.push_back(name);
  }
  if (unknown.empty()) return;
  warnings.push_back(fmt::format("the ranges keep {} in float that the model does not have: {}",
                                 plural(std::ssize(unknown), "layer"), first_few(unknown)));
}

int64_t replace_by_twins(const Selection& selection, const std::string& only_layer) {
  Twins twins(selection);
  std::vector<std::pair<Place, Value*>> replacements;
  for (const Layer& layer : selection.layers) {
    if (is_quantized(layer.mode) && (only_layer.empty() || layer.name == only_layer)) {
      replacements.emplace_back(layer, twins.of_layer(layer));
    }
  }
  if (only_layer.empty()) {
    for (const Place& place : selection.light_nodes) replacements.emplace_back(place, twins.of_light_node(place));
  }
  // Only now, as the selection speaks of the old values.
  for (const auto& [place, twin] : replacements) passes::replace_node(*place.graph, *place.node, {twin});
  return std::ssize(replacements);
}

}  // namespace

void prepare(Graph& graph, const Options& options) {
  if (options.weight_bits > 0 && options.recipe && !options.recipe->ranges.empty()) {
    throw invalid_argument("give either ranges or a type for the weights: ranges make the weights int8 too");
  }
  if (options.is_active()) return label_results(graph);
  if (options.required && !arrives_quantized(graph)) {
    throw invalid_argument(
        "the precision int8 needs ranges, and this is a float model: calibrate it with stretto.quantize or `stretto "
        "quantize`, name a file of ranges, or round only its weights with the option weights");
  }
}

int64_t insert_quantization(Graph& graph, const Options& options, const LayerSet& keep_f32,
                            std::vector<std::string>& warnings) {
  if (!options.is_active()) return 0;
  label_the_rest(graph);
  const Selection selection = select_nodes(graph, options, keep_f32);
  if (selection.layers.empty()) {
    throw unsupported("there is nothing to quantise: {}",
                      arrives_quantized(graph) ? "the model is quantised already"
                                               : "no convolution or matrix product has constant float32 weights");
  }
  if (options.probes) {
    attach_probes(selection, options.probes);
    return 0;
  }
  check_coverage(selection.layers, warnings);
  if (options.recipe) check_float_layers(*options.recipe, selection.layers, warnings);
  return replace_by_twins(selection, options.only_layer);
}

}  // namespace stretto::quantization
