// The graph: nodes in an order in which they can run, and the values between them.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/ops.h"

namespace stretto {

class Node;

/// What must be known before a value can be computed, from the least to the most.
enum class Dependence { kNothing, kSizes, kData };

/// A graph input, or one output of a node.
class Value {
 public:
  Value(Type type, Node* producer, Dependence dependence)
      : type_(std::move(type)), producer_(producer), dependence_(dependence) {}

  const Type& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t rank() const { return type_.rank(); }
  /// A negative axis counts from the end.
  const Dim& size(int64_t axis) const { return type_.shape[normalize_axis(axis, rank())]; }

  /// Null for a graph input.
  Node* producer() const { return producer_; }
  /// One entry for each operand that is this value.
  const std::vector<Node*>& users() const { return users_; }
  bool is_output() const { return output_uses_ > 0; }
  /// Operands and graph outputs together.
  size_t use_count() const { return users_.size() + output_uses_; }

  /// As of when the value was made. Later rewrites can only make it depend on less.
  Dependence dependence() const { return dependence_; }
  /// The elements, if the producer is a Constant.
  const Tensor* constant() const;

  /// A graph input's name. Other values need none.
  const std::string& name() const { return name_; }
  /// What the model calls these elements, if Graph::name_value was told.
  const std::string& label() const { return label_; }

 private:
  friend class Graph;

  Type type_;
  Node* producer_;
  Dependence dependence_;
  std::vector<Node*> users_;
  size_t output_uses_ = 0;
  std::string name_;
  std::string label_;
};

using Values = std::vector<Value*>;

/// Where a node came from, in the words of the user's framework.
struct Origin {
  std::string name;  ///< "layer1.0.conv1"
  std::string kind;  ///< "Conv"
};

/// `node "layer1.0.conv1" (Conv)`, or nothing for an empty origin.
std::string describe(const Origin& origin);

class Node {
 public:
  Node(Op op, Values inputs, Origin origin)
      : op_(std::move(op)), inputs_(std::move(inputs)), origin_(std::move(origin)) {}

  const Op& op() const { return op_; }
  /// The attributes, if the operator is a T.
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&op_);
  }
  template <typename... Kinds>
  bool is_any() const {
    return (... || std::holds_alternative<Kinds>(op_));
  }

  /// An absent optional input is null. The last is never absent.
  const Values& inputs() const { return inputs_; }
  /// Null also past the last.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  const Values& outputs() const { return outputs_; }
  Value* output(size_t index = 0) const { return outputs_.at(index); }
  const Origin& origin() const { return origin_; }

 private:
  friend class Graph;

  Op op_;
  Values inputs_;
  Values outputs_;
  std::list<Value> owned_;
  Origin origin_;
  std::list<Node>::iterator position_;
};

/// Owns its nodes and values, which stay where they are until they are erased. Most code adds nodes through a Builder.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  /// A run binds each symbol that stands alone as one of the input's sizes.
  Value* add_input(std::string name, Type type);
  void add_output(std::string name, Value* value);
  /// Applies the operator's shape rule and puts the node in front of `before`, or last.
  Node& add_node(Op op, Values inputs, Origin origin = {}, const Node* before = nullptr);

  /// Labels the value, or the one that it is a reshape or transpose of, unless that has a label already.
  static void name_value(Value* value, std::string label);

  /// Makes every user of `from`, and every graph output that it is, use `to`, which also inherits its label.
  void replace_uses(Value* from, Value* to);
  /// Removes a node whose outputs have no uses.
  void erase(Node& node);

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  const std::vector<std::string>& output_names() const { return output_names_; }
  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }

 private:
  std::list<Value> owned_;
  std::list<Node> nodes_;
  Values inputs_;
  Values outputs_;
  std::vector<std::string> output_names_;
};

/// The value that `x` is made from by reshapes and transposes alone.
Value* before_rearranging(Value* x);

/// Adds the symbols that a node's attributes, result types and subgraphs mention.
void collect_symbols(const Node& node, SymbolSet& symbols);

}  // namespace stretto
