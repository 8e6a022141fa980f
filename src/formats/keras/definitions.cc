#include "formats/keras/definitions.h"

#include <algorithm>
#include <initializer_list>

#include "formats/operator_lists.h"
#include "formats/tensorflow/apply.h"

namespace stretto::keras {
namespace {

using Index = std::map<std::string_view, const Definition*>;

Index make_index(std::initializer_list<Definitions> tables) {
  Index index;
  for (const Definitions table : tables) {
    for (const Definition& definition : table) {
      for (const std::string_view kind : split_words(definition.kinds)) index.emplace(kind, &definition);
    }
  }
  return index;
}

const Definition* find_in(const Index& index, std::string_view kind) {
  const auto found = index.find(kind);
  return found != index.end() ? found->second : nullptr;
}

bool applies_function(const Layer& layer) { return layer.kind == "TFOpLambda" || layer.kind == "SlicingOpLambda"; }

const Index& layers() {
  static const Index kIndex =
      make_index({activation_layers(), attention_layers(), category_layers(), convolution_layers(), core_layers(),
                  image_layers(), merging_layers(), normalization_layers(), pooling_layers(), recurrent_layers(),
                  reshaping_layers(), spectrogram_layers(), wrapper_layers()});
  return kIndex;
}

const Index& operations() {
  static const Index kIndex =
      make_index({activation_operations(), elementwise_operations(), indexing_operations(), network_operations(),
                  reduction_operations(), shape_operations(), tensorflow_operations()});
  return kIndex;
}

}  // namespace

const Definition* find_layer(std::string_view kind) { return find_in(layers(), kind); }

const Definition* find_activation(std::string_view function) {
  static const Index kIndex = make_index({activation_operations()});
  return find_in(kIndex, function);
}

const Definition* find_operation(std::string_view kind) { return find_in(operations(), kind); }

OperatorNames layer_names() { return names_in(layers()); }

OperatorNames operation_names() { return names_in(operations()); }

const Definition* find_definition(const Layer& layer) {
  if (layer.kind == "TensorFlowOpLayer") {
    return tensorflow::can_apply(layer.config["node_def"]["op"].text("")) ? find_operation(layer.kind) : nullptr;
  }
  if (layer.role == Layer::Role::kOperation || applies_function(layer)) return find_operation(function_of(layer));
  return find_layer(layer.kind);
}

bool is_model(const Layer& layer) { return layer.definition == find_layer("Functional"); }

std::string function_of(const Layer& layer) {
  if (!applies_function(layer)) return layer.kind;
  constexpr std::string_view kOldPrefix = "compat.v1.";
  const std::string symbol = layer.config["function"].text();
  return symbol.starts_with(kOldPrefix) ? symbol.substr(kOldPrefix.size()) : symbol;
}

std::vector<std::string_view> split_words(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) words.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

WeightNames kernel_and_bias(const Item& config) {
  return config["use_bias"].flag(true) ? WeightNames{{"kernel", "bias"}} : WeightNames{{"kernel"}};
}

}  // namespace stretto::keras
