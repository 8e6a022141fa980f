// Imports the nodes of one graph, subgraph or function body, and keeps what its names stand for.
#pragma once

#include <unordered_map>

#include "formats/onnx/item.h"
#include "formats/onnx/proto.h"
#include "ir/composites/control_flow.h"
#include "ir/custom_operator.h"

namespace stretto::onnx {

class Call;

/// What all the scopes of one build share.
struct Import {
  const ModelProto& model;
  const CustomFactories& custom_operators;
  int64_t nodes_imported = 0;
};

class Scope {
 public:
  /// For the main graph.
  Scope(Import& import, const GraphProto& graph, Builder& builder);
  /// For a subgraph, which sees the names of `parent`. Without `capture` it is inlined, and shares the parent's
  /// builder.
  Scope(Scope& parent, const GraphProto& graph, Builder& builder, Capture capture = {});
  /// For the body of a function, which sees only the attributes of its call.
  Scope(const Call& call, const FunctionProto& function);

  /// Imports the nodes, which have been scheduled. Returns the outputs.
  Items run(const Items& inputs);

  const ModelProto& model() const { return import_.model; }
  Builder& builder() const { return builder_; }
  /// The version of the domain that is in force here.
  int64_t opset(std::string_view domain) const { return model().opset(domain, function_); }
  /// The attribute that a reference in a function body stands for. Null if the call leaves it out.
  const AttributeProto* resolve(const AttributeProto& attribute) const;
  /// Whether the name is that of integer weights of 2 or 4 bits. The few operators that take those get one in each
  /// byte.
  bool is_widened(const std::string& name) const { return find_widened(name) != nullptr; }

 private:
  Item find(const std::string& name);
  const StoredTensor* find_widened(const std::string& name) const;
  Items convert(const NodeProto& node);
  void import_node(const NodeProto& node);

  Import& import_;
  const GraphProto& graph_;
  Builder& builder_;
  Scope* parent_ = nullptr;
  Capture capture_;
  const Call* call_ = nullptr;  ///< Of the function that this scope is or lies in.
  const FunctionProto* function_ = nullptr;
  int depth_ = 0;
  std::unordered_map<std::string, Item> items_;
};

}  // namespace stretto::onnx
