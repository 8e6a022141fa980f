#include "formats/onnx/ports.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace stretto::onnx {
namespace {

using Sizes = std::vector<ValueInfoProto::Size>;

/// False for what converters write where they know nothing ("?", "None", "-1"), since two axes that share such a name
/// need not be equal. Names with a dot first belong to the builder.
bool is_real_name(const std::string& name) {
  constexpr std::array kPlaceholders{"None", "none", "N/A", "unk", "unknown", "dynamic"};
  const auto is_letter = [](unsigned char c) { return c >= 0x80 || std::isalpha(c) != 0; };
  return std::ranges::any_of(name, is_letter) && !name.starts_with('.') &&
         std::ranges::find(kPlaceholders, name) == kPlaceholders.end();
}

Sizes replace_sizes(const std::optional<Sizes>& declared, const Ints& given) {
  if (declared && declared->size() != given.size()) {
    throw invalid_argument("the shape {} is given, but the model declares rank {}", to_string(given), declared->size());
  }
  Sizes sizes = declared.value_or(Sizes(given.size(), ""));
  for (size_t axis = 0; axis < given.size(); ++axis) {
    if (given[axis] < -1) throw invalid_argument("the given shape {} has a size below -1", to_string(given));
    if (given[axis] >= 0) {
      sizes[axis] = given[axis];
    } else if (std::holds_alternative<int64_t>(sizes[axis])) {
      sizes[axis] = "";
    }
  }
  return sizes;
}

}  // namespace

PortMaker::PortMaker(const GraphProto& graph) {
  for (const auto* values : {&graph.inputs, &graph.outputs}) {
    for (const ValueInfoProto& value : *values) {
      for (const ValueInfoProto::Size& size : value.shape.value_or(Sizes())) {
        if (const auto* name = std::get_if<std::string>(&size)) taken_.insert(*name);
      }
    }
  }
}

Dim PortMaker::make_size(const ValueInfoProto::Size& size, const std::string& owner, const Shape& earlier) {
  if (const auto* fixed = std::get_if<int64_t>(&size)) {
    if (*fixed > kMaxSize) throw over_limit("the size {} is too large", *fixed);
    return *fixed;
  }
  const auto& name = std::get<std::string>(size);
  if (is_real_name(name) && std::ranges::find(earlier, Dim::symbol(name)) == earlier.end()) return Dim::symbol(name);
  const std::string stem = fmt::format("{}dim{}", is_identifier(owner) ? owner + '_' : "", earlier.size());
  std::string fresh = stem;
  while (!taken_.insert(fresh).second) fresh = fmt::format("{}_{}", stem, ++clashes_);
  return Dim::symbol(fresh);
}

Port PortMaker::make(const ValueInfoProto& value, const Ints* sizes) {
  if (!value.container.empty()) {
    throw unsupported("it is of the kind \"{}\", but a model's inputs and outputs must be tensors", value.container);
  }
  Port port{value.name, value.type_code != 0 ? to_dtype(value.type_code) : DType::kF32};
  const std::optional<Sizes> declared = sizes != nullptr ? replace_sizes(value.shape, *sizes) : value.shape;
  if (!declared) return port;
  Shape shape;
  for (const ValueInfoProto::Size& size : *declared) shape.push_back(make_size(size, value.name, shape));
  port.shape = std::move(shape);
  return port;
}

}  // namespace stretto::onnx
