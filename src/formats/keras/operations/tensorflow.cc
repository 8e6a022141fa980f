// TensorFlowOpLayer, which holds a node of a graph, and the TensorFlow functions that are a single operator.
#include <array>

#include "base/text.h"
#include "formats/keras/operations/forwarding.h"
#include "formats/tensorflow/apply.h"

namespace stretto::keras {
namespace {

using tensorflow::AttributeValue;
using tensorflow::AttributeValues;

// ---- A NodeDef in protobuf's JSON, which has bytes in base64, and 64-bit and special numbers as strings ----

std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    if (kDigits.find(digit) == std::string_view::npos) throw invalid("an attribute is not in base64");
    bits = (bits << 6) | kDigits.find(digit);
    if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

Item number_of(const Item& item) { return item.as<std::string>() != nullptr ? Item::parse(item.text()) : item; }

DType type_of(const Item& item) {
  constexpr auto kNames = std::to_array<std::string_view>({"DT_FLOAT", "DT_DOUBLE", "DT_HALF", "DT_BFLOAT16", "DT_INT8",
                                                           "DT_INT16", "DT_INT32", "DT_INT64", "DT_UINT8", "DT_UINT16",
                                                           "DT_UINT32", "DT_UINT64", "DT_BOOL"});
  static_assert(kNames.size() == kDTypeCount);
  const auto found = std::ranges::find(kNames, item.text());
  if (found == kNames.end()) throw unsupported("the type {} is not supported", quote(item.text()));
  return static_cast<DType>(found - kNames.begin());
}

AttributeValue read_list(const Item& list) {
  const bool is_real = !list["f"].is_none();
  const Item& elements = list[is_real ? "f" : "i"];
  if (elements.is_none()) return Ints();
  const Item numbers = elements.mapped([](const Item& item) {
    return item.as<Item::List>() == nullptr ? std::optional(number_of(item)) : std::nullopt;
  });
  return is_real ? AttributeValue(numbers.tensor().to_vector<double>()) : numbers.integers();
}

AttributeValues read_attributes(const Item& attributes) {
  AttributeValues values;
  for (const auto& [name, attribute] : attributes.entries()) {
    for (const auto& [field, value] : attribute.entries()) {
      if (field == "i" || field == "b") values[name] = number_of(value).integer();
      if (field == "f") values[name] = number_of(value).real();
      if (field == "s") values[name] = from_base64(value.text());
      if (field == "type") values[name] = type_of(value);
      if (field == "list") values[name] = read_list(value);
    }
  }
  return values;
}

/// JSON has lost a constant's type. It is the node's T, unless it may be an axis, a size or an index.
std::optional<DType> constant_type(const Item& constant, const AttributeValues& attributes) {
  const auto own = attributes.find("T");
  if (own == attributes.end() || !std::holds_alternative<DType>(own->second)) return std::nullopt;
  const DType dtype = std::get<DType>(own->second);
  const DType natural = constant.tensor().dtype();
  const auto is_type = [](const auto& entry) { return std::holds_alternative<DType>(entry.second); };
  const bool fits = is_float(natural)
                        ? is_float(dtype)
                        : is_integer(natural) && is_integer(dtype) && std::ranges::count_if(attributes, is_type) == 1;
  return fits ? std::optional(dtype) : std::nullopt;
}

Results operator_layer(Builder& b, const Call& call) {
  const AttributeValues attributes = read_attributes(call["node_def"]["attr"]);
  std::map<size_t, Value*> constants;
  for (const auto& [key, constant] : call["constants"].entries()) {
    constants[Item::parse(key).integer()] = call.tensor(constant, constant_type(constant, attributes));
  }
  Values inputs;
  for (const Item* leaf : call.at(0).leaves()) inputs.push_back(call.tensor(*leaf));
  for (const auto& [index, constant] : constants) {
    if (index > inputs.size()) throw invalid("it has a constant for input {}, but too few inputs before that", index);
    inputs.insert(inputs.begin() + static_cast<int64_t>(index), constant);
  }
  return tensorflow::apply_operator(b, call["node_def"]["op"].text(), attributes, inputs);
}

// ---- Functions ----

AttributeValue to_attribute(std::string_view name, const Item& item) {
  if (name.ends_with("type")) return item.dtype();
  if (item.as<std::string>() != nullptr) return item.text();
  if (item.as<double>() != nullptr) return item.real();
  if (item.is_number()) return item.integer();
  return item.integers();
}

Results non_max_suppression(Builder& b, const Call& call) {
  const auto threshold = [&](size_t index) { return call.tensor(call.at(index), DType::kF32); };
  return tensorflow::apply_operator(b, "NonMaxSuppressionV3", {},
                                    {call.input(0), call.input(1), call.input(2), threshold(3), threshold(4)});
}

Results combined_non_max_suppression(Builder& b, const Call& call) {
  const auto threshold = [&](size_t index) { return call.tensor(call.at(index), DType::kF32); };
  const Values inputs{call.input(0), call.input(1), call.input(2), call.input(3), threshold(4), threshold(5)};
  return forward_call(b, call, "CombinedNonMaxSuppression", inputs, inputs.size());
}

constexpr auto kOperations = std::to_array<Definition>({
    {"TensorFlowOpLayer", operator_layer, "inputs node_def constants"},
    {"image.combined_non_max_suppression", combined_non_max_suppression,
     "boxes scores max_output_size_per_class max_total_size iou_threshold=0.5 score_threshold=-Infinity pad_per_class "
     "clip_boxes"},
    {"image.crop_and_resize", forward<"CropAndResize", 4>,
     "image boxes box_indices|box_ind crop_size method extrapolation_value"},
    {"image.extract_patches", forward<"ExtractImagePatches", 1>, "images ksizes|sizes strides rates padding"},
    {"image.non_max_suppression", non_max_suppression,
     "boxes scores max_output_size iou_threshold=0.5 score_threshold=-Infinity"},
    {"image.resize_bicubic", forward<"ResizeBicubic", 2>, "images size align_corners half_pixel_centers"},
    {"image.resize_bilinear", forward<"ResizeBilinear", 2>, "images size align_corners half_pixel_centers"},
    {"image.resize_nearest_neighbor", forward<"ResizeNearestNeighbor", 2>,
     "images size align_corners half_pixel_centers"},
    {"linalg.band_part", forward<"MatrixBandPart", 3>, "input num_lower num_upper"},
    {"nn.bias_add", forward_alike<"BiasAdd", 2>, "value bias data_format"},
    {"nn.local_response_normalization", forward<"LRN", 1>, "input depth_radius bias alpha beta"},
    {"strided_slice", forward<"StridedSlice", 4>,
     "input begin end strides begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"},
});

}  // namespace

Values forward_call(Builder& b, const Call& call, std::string_view kind, const Values& inputs, size_t first_attribute) {
  AttributeValues attributes;
  for (size_t i = first_attribute; i < call.parameter_count(); ++i) {
    const std::string_view name = call.parameter_name(i);
    if (!call.at(i).is_none()) attributes.emplace(name, to_attribute(name, call.at(i)));
  }
  return tensorflow::apply_operator(b, kind, attributes, inputs);
}

Definitions tensorflow_operations() { return kOperations; }

}  // namespace stretto::keras
