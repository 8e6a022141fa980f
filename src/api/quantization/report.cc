#include "api/quantization/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace stretto::quantization {
namespace {

using Json = nlohmann::ordered_json;

struct ModeWords {
  std::string_view precision;
  std::string_view remark;
};

/// In the order of Mode.
constexpr ModeWords kModes[] = {
    {"int8", ""},      {"int8", "per token"}, {"int8", "weights only"},    {"int4", "weights only"},
    {"float", "kept"}, {"float", "no range"}, {"float", "nothing to gain"}};

const ModeWords& words_for(const LayerReport& layer) { return kModes[static_cast<size_t>(layer.mode)]; }

std::string remark(const LayerReport& layer) {
  return fmt::format("{}{}", words_for(layer).remark, layer.smoothed ? ", smoothed" : "");
}

int64_t count_quantized(const Report& report) {
  return std::ranges::count_if(report.layers, is_quantized, &LayerReport::mode);
}

std::string cell(const std::optional<double>& error) { return error ? fmt::format("{:.2e}", *error) : "-"; }

std::string layers_text(std::vector<LayerReport> layers) {
  const bool ranked = std::ranges::any_of(layers, [](const LayerReport& layer) { return layer.harm.has_value(); });
  std::ranges::stable_sort(layers, std::greater(),
                           [](const LayerReport& layer) { return std::pair(layer.harm, layer.error); });
  const auto line = [&](std::string_view error, std::string_view harm, std::string_view runs_in,
                        std::string_view name) {
    return fmt::format("  {:>9}{}  {:25}  {}\n", error, ranked ? fmt::format("  {:>9}", harm) : "", runs_in, name);
  };
  std::string text = fmt::format("Layers, each quantised alone: the RMS error of its own result{}\n",
                                 ranked ? ", and of the model's" : "");
  text += line("own", "model", "runs in", "layer");
  for (const LayerReport& layer : layers) {
    text += line(cell(layer.error), cell(layer.harm), fmt::format("{} {}", words_for(layer).precision, remark(layer)),
                 fmt::format("{} ({})", escape(layer.name), layer.kind));
  }
  return text;
}

Json number_or_null(const std::optional<double>& x) { return x ? Json(*x) : Json(); }

}  // namespace

double worst_error(const std::vector<OutputReport>& outputs) {
  double worst = 0;
  for (const OutputReport& output : outputs) worst = std::max(worst, output.difference.worst());
  return worst;
}

std::string report_text(const Report& report) {
  std::string text = layers_text(report.layers);
  text += fmt::format("Outputs, against float32 on {} of {} batches\n  {:>9}  {:>9}  output\n", report.judged_batches,
                      report.batches, "worst", "RMS");
  for (const auto& [name, difference] : report.outputs) {
    text += fmt::format("  {:>9}  {:>9}  {}\n", cell(difference.worst()), cell(difference.rms()), escape(name));
  }
  return text + fmt::format("Quantised {} of {}; the error is {:.3g}{}\n", count_quantized(report),
                            plural(std::ssize(report.layers), "layer"), worst_error(report.outputs),
                            report.max_error ? fmt::format(", within the limit of {}", *report.max_error) : "");
}

std::string report_json(const Report& report) {
  Json outputs = Json::array();
  for (const auto& [name, difference] : report.outputs) {
    outputs.push_back({{"name", name}, {"error", difference.worst()}, {"rms_error", difference.rms()}});
  }
  Json layers = Json::array();
  for (const LayerReport& layer : report.layers) {
    layers.push_back({{"name", layer.name},
                      {"kind", layer.kind},
                      {"precision", words_for(layer).precision},
                      {"remark", remark(layer)},
                      {"rms_error", number_or_null(layer.error)},
                      {"model_rms_error", number_or_null(layer.harm)}});
  }
  const Json json{{"error", worst_error(report.outputs)},
                  {"max_error", number_or_null(report.max_error)},
                  {"batches", report.batches},
                  {"judged_batches", report.judged_batches},
                  {"quantized_layers", count_quantized(report)},
                  {"outputs", outputs},
                  {"layers", layers}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace stretto::quantization
