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

void check_coverage(const std::vector<Layer>& layers, std::vector<std::string>& warnings) {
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
  const size_t listed = std::min(missing.size(), kMaxListedLayers);
  warnings.push_back(fmt::format("{} without a range for the input will run in float: {}{}",
                                 plural(std::ssize(missing), "layer"), quote_all(std::span(missing).first(listed)),
                                 listed < missing.size() ? ", ..." : ""));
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
  return replace_by_twins(selection, options.only_layer);
}

}  // namespace stretto::quantization
