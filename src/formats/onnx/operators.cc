#include "formats/onnx/operators.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "formats/operator_lists.h"
#include "ir/composites/custom.h"

namespace stretto::onnx {
namespace {

std::unordered_map<std::string_view, Converter> index_converters() {
  std::unordered_map<std::string_view, Converter> converters;
  for (const Operators family :
       {attention_operators(), control_flow_operators(), elementwise_operators(), indexing_operators(),
        matrix_operators(), microsoft_operators(), microsoft_attention_operators(), microsoft_quantization_operators(),
        normalization_operators(), quantization_operators(), recurrent_operators(), reduction_operators(),
        resampling_operators(), sequence_operators(), shape_operators(), signal_operators(), window_operators()}) {
    for (const Operator& entry : family) converters.emplace(entry.kind, entry.convert);
  }
  return converters;
}

std::variant<Tensor, std::string> custom_value(const AttributeProto& attribute) {
  if (attribute.tensor) return attribute.tensor->get();
  if (attribute.strings.size() == 1) return attribute.strings[0];
  if (attribute.graph || !attribute.strings.empty()) {
    throw unsupported("the attributes of a custom operator cannot be graphs or lists of strings");
  }
  const auto shape = [&](const auto& values) { return attribute.is_list ? Ints{std::ssize(values)} : Ints{}; };
  if (!attribute.floats.empty()) return Tensor::of(DType::kF32, shape(attribute.floats), attribute.floats);
  return Tensor::of(DType::kI64, shape(attribute.integers), attribute.integers);
}

const std::unordered_map<std::string_view, Converter>& table() {
  static const auto kTable = index_converters();
  return kTable;
}

}  // namespace

Converter find_converter(std::string_view kind) {
  const auto found = table().find(kind);
  return found != table().end() ? found->second : nullptr;
}

OperatorNames operator_names() { return names_in(table()); }

int64_t oldest_opset(std::string_view kind) {
  // Opset 7 brought NumPy's broadcasting, and took away the flags for training.
  constexpr auto kChangedIn7 =
      std::to_array<std::string_view>({"Add", "And", "BatchNormalization", "Div", "Dropout", "Equal", "GRU", "Greater",
                                       "LSTM", "Less", "Mul", "Or", "PRelu", "Pow", "RNN", "Sub", "Upsample", "Xor"});
  constexpr auto kChangedBy6 = std::to_array<std::string_view>(
      {"Cast", "Concat", "GlobalLpPool", "LpPool", "Pad", "Reshape", "Selu", "Split", "Tile"});
  return std::ranges::count(kChangedIn7, kind) > 0 ? 7 : std::ranges::count(kChangedBy6, kind) > 0 ? 6 : 1;
}

Items convert_custom(Builder& b, const Call& node, const CustomFactory& factory) {
  std::vector<CustomAttribute> attributes;
  for (const AttributeProto& listed : node.proto().attributes) {
    if (const AttributeProto* given = node.attribute(listed.name))
      attributes.push_back({listed.name, custom_value(*given)});
  }
  Values inputs;
  while (inputs.size() < node.items().size()) inputs.push_back(node.optional(inputs.size()));
  return call_custom(b, factory(std::move(attributes), node.output_count()), std::move(inputs));
}

}  // namespace stretto::onnx
