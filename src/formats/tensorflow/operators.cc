#include "formats/tensorflow/operators.h"

#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "formats/operator_lists.h"
#include "formats/unsupported_operators.h"
#include "ir/composites/custom.h"

namespace stretto::tensorflow {
namespace {

using Converters = std::unordered_map<std::string_view, Converter>;

Converters index_converters(std::initializer_list<Operators> families) {
  Converters converters;
  for (const Operators family : families) {
    for (const Operator& entry : family) converters.emplace(entry.kind, entry.convert);
  }
  return converters;
}

Converter look_up(const Converters& converters, std::string_view kind) {
  const auto found = converters.find(kind);
  return found != converters.end() ? found->second : nullptr;
}

struct Missing {
  MissingOperators counts;
  bool is_unavoidable = false;
};

/// Whether the condition is a constant or an input, which may have been converted or reshaped.
bool is_flag(const Body& body, Edge condition) {
  while (body[condition].kind == "Squeeze" || body[condition].kind == "Cast") condition = body[condition].input(0);
  return body[condition].kind == "Const" || body[condition].kind == kArgument;
}

void find_missing(const Body& body, const CustomFactories& custom, bool is_avoidable, Missing& missing) {
  for (const Operation& operation : body.operations) {
    const std::string& kind = operation.kind;
    if (kind != kArgument && find_converter(kind) == nullptr && !custom.contains(kind)) {
      ++missing.counts[kind];
      missing.is_unavoidable |= !is_avoidable;
    }
    for (const Body& inner : operation.bodies) {
      find_missing(inner, custom, is_avoidable || (kind == "If" && is_flag(body, operation.input(0))), missing);
    }
  }
}

std::variant<Tensor, std::string> custom_value(const Attribute& attribute) {
  if (attribute.strings.size() == 1) return attribute.strings[0];
  if (attribute.tensor.size() > 0) {
    if (Tensor tensor = all_elements(parse_literal(attribute.tensor))) return tensor;
  } else if (attribute.shapes.size() == 1 && attribute.shapes[0]) {
    return Tensor::of(DType::kI64, {std::ssize(*attribute.shapes[0])}, *attribute.shapes[0]);
  } else if (attribute.strings.empty() && attribute.shapes.empty()) {
    const auto shape = [](const auto& values) { return values.size() == 1 ? Ints{} : Ints{std::ssize(values)}; };
    if (!attribute.reals.empty()) return Tensor::of(DType::kF32, shape(attribute.reals), attribute.reals);
    return Tensor::of(DType::kI64, shape(attribute.integers), attribute.integers);
  }
  throw unsupported("the attributes of a custom operator must be numbers, a string, a shape or a tensor");
}

const Converters& tensor_table() {
  static const Converters kTable =
      index_converters({convolution_operators(), detection_operators(), elementwise_operators(), indexing_operators(),
                        matrix_operators(), normalization_operators(), pooling_operators(), quantization_operators(),
                        recurrent_operators(), reduction_operators(), resampling_operators(), segment_operators(),
                        shape_operators(), slicing_operators()});
  return kTable;
}

const Converters& other_table() {
  static const Converters kTable =
      index_converters({control_flow_operators(), list_operators(), signal_operators(), storage_operators()});
  return kTable;
}

}  // namespace

Converter find_tensor_converter(std::string_view kind) { return look_up(tensor_table(), kind); }

Converter find_converter(std::string_view kind) {
  const Converter converter = find_tensor_converter(kind);
  return converter != nullptr ? converter : look_up(other_table(), kind);
}

OperatorNames operator_names() {
  OperatorNames names = names_in(tensor_table());
  names.merge(names_in(other_table()));
  return names;
}

std::string check_operators(const Body& body, const CustomFactories& custom) {
  Missing missing;
  find_missing(body, custom, false, missing);
  const char* advice =
      !missing.counts.contains("XlaCallModule")
          ? ""
          : "XlaCallModule holds a compiled StableHLO program, so export the model with the TensorFlow "
            "back end, or from JAX without native serialization";
  if (missing.is_unavoidable) throw refuse_operators(missing.counts, advice);
  return refuse_operators(missing.counts, advice).what();
}

Items convert_custom(Builder& b, const Call& node, const CustomFactory& factory, size_t outputs) {
  std::vector<CustomAttribute> attributes;
  if (const auto& listed = node.operation().attributes) {
    for (const auto& [name, attribute] : *listed) {
      // Names that begin so are TensorFlow's own notes.
      if (!name.starts_with('_')) attributes.push_back({name, custom_value(attribute)});
    }
  }
  return call_custom(b, factory(std::move(attributes), outputs), node.input_count() > 0 ? node.inputs() : Values());
}

}  // namespace stretto::tensorflow
