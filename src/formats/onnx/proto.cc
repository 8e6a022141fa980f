// The numbers in the switches are the field numbers of onnx.proto.
#include "formats/onnx/proto.h"

#include "base/error.h"
#include "formats/onnx/onnx.h"

namespace stretto::onnx {
namespace {

using protobuf::Reader;
using protobuf::WireType;

constexpr uint32_t kVersionField = 1;
constexpr uint32_t kGraphField = 7;

GraphProto parse_graph(Reader message, SideFiles& files);

std::string parse_domain(const Reader& message) {
  std::string domain = message.text();
  return domain == "ai.onnx" ? "" : domain;
}

void parse_opset(Reader message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  while (message.next()) {
    if (message.field() == 1) domain = parse_domain(message);
    if (message.field() == 2) version = message.integer();
  }
  opsets[domain] = std::max(opsets[domain], version);
}

ValueInfoProto::Size parse_size(Reader message) {
  ValueInfoProto::Size size = "";
  while (message.next()) {
    if (message.field() == 1 && message.integer() >= 0) size = message.integer();
    if (message.field() == 2) size = message.text();
  }
  return size;
}

void parse_tensor_type(Reader message, ValueInfoProto& value) {
  while (message.next()) {
    if (message.field() == 1) value.type_code = message.integer();
    if (message.field() != 2) continue;
    value.shape.emplace();
    for (Reader shape = message.message(); shape.next();) {
      if (shape.field() == 1) value.shape->push_back(parse_size(shape.message()));
    }
  }
}

ValueInfoProto parse_value_info(Reader message) {
  ValueInfoProto value;
  while (message.next()) {
    if (message.field() == 1) value.name = message.text();
    if (message.field() != 2) continue;
    for (Reader type = message.message(); type.next();) {
      switch (type.field()) {
        case 1: parse_tensor_type(type.message(), value); break;
        case 4: value.container = "sequence"; break;
        case 5: value.container = "map"; break;
        case 7: value.container = "opaque"; break;
        case 8: value.container = "sparse tensor"; break;
        case 9: value.container = "optional"; break;
        default: break;
      }
    }
  }
  return value;
}

AttributeProto parse_attribute(Reader message, SideFiles& files) {
  enum Kind { kFloat = 1, kInt, kString };
  AttributeProto attribute;
  int64_t kind = 0;
  while (message.next()) {
    switch (message.field()) {
      case 1: attribute.name = message.text(); break;
      case 2: attribute.is_list = false; [[fallthrough]];
      case 7: message.append_to(attribute.floats); break;
      case 3: attribute.is_list = false; [[fallthrough]];
      case 8: message.append_to(attribute.integers); break;
      case 4:
      case 9: attribute.strings.push_back(message.text()); break;
      case 5: attribute.tensor = parse_tensor(message.message(), files); break;
      case 6: attribute.graph = std::make_shared<GraphProto>(parse_graph(message.message(), files)); break;
      case 20: kind = message.integer(); break;
      case 21: attribute.reference = message.text(); break;
      case 22: attribute.tensor = parse_sparse_tensor(message.message(), files); break;
      default: break;
    }
  }
  // A writer that follows proto3 leaves out a value of 0 or "".
  if (kind == kFloat) attribute.floats.resize(1);
  if (kind == kInt) attribute.integers.resize(1);
  if (kind == kString) attribute.strings.resize(1);
  if (kind == kFloat || kind == kInt) attribute.is_list = false;
  return attribute;
}

NodeProto parse_node(Reader message, SideFiles& files) {
  NodeProto node;
  while (message.next()) {
    switch (message.field()) {
      case 1: node.inputs.push_back(message.text()); break;
      case 2: node.outputs.push_back(message.text()); break;
      case 3: node.name = message.text(); break;
      case 4: node.type = message.text(); break;
      case 5: node.attributes.push_back(parse_attribute(message.message(), files)); break;
      case 7: node.domain = parse_domain(message); break;
      case 8: node.overload = message.text(); break;
      default: break;
    }
  }
  return node;
}

GraphProto parse_graph(Reader message, SideFiles& files) {
  GraphProto graph;
  const auto add_initializer = [&](const StoredTensor& tensor) { graph.initializers[tensor.name] = tensor; };
  while (message.next()) {
    switch (message.field()) {
      case 1: graph.nodes.push_back(parse_node(message.message(), files)); break;
      case 5: add_initializer(parse_tensor(message.message(), files)); break;
      case 11: graph.inputs.push_back(parse_value_info(message.message())); break;
      case 12: graph.outputs.push_back(parse_value_info(message.message())); break;
      case 13: graph.value_info.push_back(parse_value_info(message.message())); break;
      case 15: add_initializer(parse_sparse_tensor(message.message(), files)); break;
      default: break;
    }
  }
  return graph;
}

void parse_function(Reader message, SideFiles& files, ModelProto& model) {
  FunctionProto function;
  NodeProto call;
  while (message.next()) {
    switch (message.field()) {
      case 1: call.type = message.text(); break;
      case 4: function.body.inputs.push_back({message.text()}); break;
      case 5: function.body.outputs.push_back({message.text()}); break;
      case 7: function.body.nodes.push_back(parse_node(message.message(), files)); break;
      case 9: parse_opset(message.message(), function.opsets); break;
      case 10: call.domain = parse_domain(message); break;
      case 11: function.defaults.push_back(parse_attribute(message.message(), files)); break;
      case 13: call.overload = message.text(); break;
      default: break;
    }
  }
  model.functions[{call.kind(), call.overload}] = std::move(function);
}

}  // namespace

bool recognizes(const Blob& content) {
  // ONNX has no magic number. A model is a message whose fields have the types of a ModelProto's, with a graph.
  constexpr uint32_t kModelVersionField = 5;
  Reader message(content);
  bool has_version = false;
  bool has_graph = false;
  try {
    while (message.next()) {
      const bool is_number = message.field() == kVersionField || message.field() == kModelVersionField;
      if (message.field() <= kGraphField && message.wire_type() != (is_number ? WireType::kVarint : WireType::kBytes)) {
        return has_version && has_graph;
      }
      has_version |= message.field() == kVersionField;
      has_graph |= message.field() == kGraphField;
    }
  } catch (const Error&) {
    // The cut of a download lies in one of the fields that follow the version.
    return has_version && message.field() != kVersionField;
  }
  return has_graph;
}

ModelProto parse_model(const Blob& content, SideFiles& files) {
  ModelProto model;
  std::string producer_version;
  for (Reader message(content); message.next();) {
    switch (message.field()) {
      case 2: model.producer = message.text(); break;
      case 3: producer_version = message.text(); break;
      case kGraphField: model.graph = parse_graph(message.message(), files); break;
      case 8: parse_opset(message.message(), model.opsets); break;
      case 14: model.properties.push_back(parse_entry(message.message())); break;
      case 25: parse_function(message.message(), files, model); break;
      default: break;
    }
  }
  if (!model.producer.empty() && !producer_version.empty()) model.producer += ' ' + producer_version;
  return model;
}

int64_t ModelProto::opset(std::string_view domain, const FunctionProto* function) const {
  const Opsets& in_force = function != nullptr && function->opsets.contains(domain) ? function->opsets : opsets;
  if (const auto found = in_force.find(domain); found != in_force.end()) return found->second;
  // The list of opsets comes after the graph in most files.
  if (domain.empty()) throw invalid("the model names no opset; the file may be cut short");
  return 1;
}

const FunctionProto* ModelProto::function_for(const NodeProto& node) const {
  const auto found = functions.find({node.kind(), node.overload});
  return found != functions.end() ? &found->second : nullptr;
}

Names names_of(const std::vector<ValueInfoProto>& values) {
  Names names;
  for (const ValueInfoProto& value : values) names.push_back(value.name);
  return names;
}

}  // namespace stretto::onnx
