// The messages of an ONNX file, with the fields that inference needs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "formats/onnx/tensors.h"

namespace stretto::onnx {

using Names = std::vector<std::string>;
/// The version of each domain. The default domain is "".
using Opsets = std::map<std::string, int64_t, std::less<>>;

struct GraphProto;

/// A single number or string is held as a list of one, and is read the same either way.
struct AttributeProto {
  std::string name;
  std::string reference;  ///< In a function: the name of the caller's attribute that this one stands for.
  bool is_list = true;
  Ints integers;
  std::vector<float> floats;
  Names strings;
  std::optional<StoredTensor> tensor;
  std::shared_ptr<GraphProto> graph;
};

struct NodeProto {
  std::string name;
  std::string domain;
  std::string type;
  std::string overload;
  Names inputs;  ///< An absent input or output has an empty name.
  Names outputs;
  std::vector<AttributeProto> attributes;

  /// "Conv", or "com.microsoft::Gelu" outside the default domain.
  std::string kind() const { return domain.empty() ? type : domain + "::" + type; }
};

struct ValueInfoProto {
  /// A size, or the name of a free one, which may be empty.
  using Size = std::variant<int64_t, std::string>;

  std::string name;
  std::string container;  ///< "sequence", say. Empty for a plain tensor.
  int64_t type_code = 0;  ///< 0 where it is not recorded.
  std::optional<std::vector<Size>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::map<std::string, StoredTensor, std::less<>> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<ValueInfoProto> value_info;
};

struct FunctionProto {
  GraphProto body;
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  Opsets opsets;
  std::string producer;
  std::vector<std::pair<std::string, std::string>> properties;
  /// By kind and overload.
  std::map<std::pair<std::string, std::string>, FunctionProto> functions;

  /// The version of a domain in the main graph, or in a function if one is given.
  int64_t opset(std::string_view domain, const FunctionProto* function) const;
  /// The model's own function that the node calls, if it calls one.
  const FunctionProto* function_for(const NodeProto& node) const;
};

ModelProto parse_model(const Blob& content, SideFiles& files);

Names names_of(const std::vector<ValueInfoProto>& values);

}  // namespace stretto::onnx
