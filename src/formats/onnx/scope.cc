#include "formats/onnx/scope.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/onnx/operators.h"

namespace stretto::onnx {
namespace {

/// Many exporters leave nodes without names, but every node's output has one.
Origin origin_of(const NodeProto& node) {
  return {node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name, node.kind()};
}

}  // namespace

Scope::Scope(Import& import, const GraphProto& graph, Builder& builder)
    : import_(import), graph_(graph), builder_(builder) {}

Scope::Scope(Scope& parent, const GraphProto& graph, Builder& builder, Capture capture)
    : import_(parent.import_),
      graph_(graph),
      builder_(builder),
      parent_(&parent),
      capture_(std::move(capture)),
      call_(parent.call_),
      function_(parent.function_),
      depth_(parent.depth_ + 1) {}

Scope::Scope(const Call& call, const FunctionProto& function)
    : import_(call.scope().import_),
      graph_(function.body),
      builder_(call.scope().builder_),
      call_(&call),
      function_(&function),
      depth_(call.scope().depth_ + 1) {}

Items Scope::run(const Items& inputs) {
  check_nesting(depth_, "functions and subgraphs");
  if (inputs.size() > graph_.inputs.size()) {
    throw invalid("the graph takes {}, but is given {}", plural(std::ssize(graph_.inputs), "input"), inputs.size());
  }
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const std::string& name = graph_.inputs[i].name;
    if (i < inputs.size() || !graph_.initializers.contains(name)) items_[name] = i < inputs.size() ? inputs[i] : Item();
  }
  const Origin outer = builder_.origin();
  for (const NodeProto& node : graph_.nodes) import_node(node);
  builder_.set_origin(outer);

  Items outputs;
  for (const ValueInfoProto& output : graph_.outputs) outputs.push_back(find(output.name));
  return outputs;
}

const AttributeProto* Scope::resolve(const AttributeProto& attribute) const {
  if (attribute.reference.empty()) return &attribute;
  if (call_ == nullptr) throw invalid("the attribute {} refers to a function, but is in none", quote(attribute.name));
  if (const AttributeProto* given = call_->attribute(attribute.reference)) return given;
  const auto fallback = std::ranges::find(function_->defaults, attribute.reference, &AttributeProto::name);
  return fallback != function_->defaults.end() ? &*fallback : nullptr;
}

Item Scope::find(const std::string& name) {
  if (name.empty()) return Nothing();
  if (const auto found = items_.find(name); found != items_.end()) return found->second;
  if (const auto stored = graph_.initializers.find(name); stored != graph_.initializers.end()) {
    return items_[name] = builder_.constant(stored->second.get());
  }
  if (parent_ == nullptr) throw invalid("nothing in the model makes the value {}", quote(name));
  return items_[name] = capture_ ? capture_item(parent_->find(name), capture_) : parent_->find(name);
}

const StoredTensor* Scope::find_widened(const std::string& name) const {
  if (items_.contains(name)) return nullptr;
  const auto stored = graph_.initializers.find(name);
  if (stored == graph_.initializers.end()) return parent_ != nullptr ? parent_->find_widened(name) : nullptr;
  return stored->second.is_widened() ? &stored->second : nullptr;
}

Items Scope::convert(const NodeProto& node) {
  // Any other operator would have to know their range.
  const bool takes_widened =
      node.kind().ends_with("DequantizeLinear") || node.kind() == "com.microsoft::GatherBlockQuantized";
  Items inputs;
  for (const std::string& name : node.inputs) {
    const StoredTensor* widened = takes_widened ? find_widened(name) : nullptr;
    inputs.push_back(widened != nullptr ? builder_.constant(widened->elements) : find(name));
  }
  const Call call(*this, node, std::move(inputs));
  if (const auto custom = import_.custom_operators.find(node.kind()); custom != import_.custom_operators.end()) {
    return convert_custom(builder_, call, custom->second);
  }
  if (const FunctionProto* function = import_.model.function_for(node)) return Scope(call, *function).run(call.items());
  if (const Converter converter = find_converter(node.kind())) return converter(builder_, call);
  throw unsupported("the operator is not supported");
}

void Scope::import_node(const NodeProto& node) {
  const Origin origin = origin_of(node);
  try {
    check_inlining(++import_.nodes_imported);
    builder_.set_origin(origin);
    const Items outputs = convert(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= outputs.size()) throw invalid("the operator has no output {}", i);
      // Where the graph is cut at one output of a node, the input of that name takes its place.
      items_.emplace(node.outputs[i], outputs[i]);
      if (Value* const* tensor = std::get_if<Value*>(&outputs[i]);
          tensor != nullptr && *tensor != nullptr && call_ == nullptr) {
        Graph::name_value(*tensor, node.outputs[i]);
      }
    }
  } catch (const Error& error) {
    throw error.within(describe(origin));
  }
}

}  // namespace stretto::onnx
