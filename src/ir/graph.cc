#include "ir/graph.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "ir/shape_rules.h"

namespace stretto {
namespace {

Dependence dependence_of(const Op& op, const Values& inputs) {
  if (is_dynamic(op)) return Dependence::kData;
  SymbolSet symbols;
  collect_symbols(op, symbols);
  Dependence most = symbols.empty() ? Dependence::kNothing : Dependence::kSizes;
  for (const Value* input : inputs) {
    if (input != nullptr) most = std::max(most, input->dependence());
  }
  return most;
}

void collect_symbols(const Values& values, SymbolSet& symbols) {
  for (const Value* value : values) {
    for (const Dim& dim : value->shape()) dim.collect_symbols(symbols);
  }
}

}  // namespace

const Tensor* Value::constant() const {
  const auto* constant = producer_ != nullptr ? producer_->as<op::Constant>() : nullptr;
  return constant != nullptr ? &constant->value : nullptr;
}

std::string describe(const Origin& origin) {
  if (origin.name.empty()) return origin.kind.empty() ? "" : fmt::format("node ({})", escape(origin.kind));
  return fmt::format("node {} ({})", quote(origin.name), escape(origin.kind));
}

Value* Graph::add_input(std::string name, Type type) {
  // The shape rules rely on this of their operands, and see to it for their results.
  if (std::ranges::any_of(type.shape, [](const Dim& size) { return provably_less(size, 0); })) {
    throw invalid("input {} has a negative size: {}", quote(name), to_string(type.shape));
  }
  Value& value = owned_.emplace_back(std::move(type), nullptr, Dependence::kData);
  value.name_ = std::move(name);
  return inputs_.emplace_back(&value);
}

void Graph::add_output(std::string name, Value* value) {
  ++value->output_uses_;
  outputs_.push_back(value);
  output_names_.push_back(std::move(name));
}

Node& Graph::add_node(Op op, Values inputs, Origin origin, const Node* before) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  std::vector<Type> types = infer_types(op, inputs);
  const Dependence dependence = dependence_of(op, inputs);

  const auto position = nodes_.emplace(before != nullptr ? before->position_ : nodes_.end(), std::move(op),
                                       std::move(inputs), std::move(origin));
  Node& node = *position;
  node.position_ = position;
  for (Type& type : types) node.outputs_.push_back(&node.owned_.emplace_back(std::move(type), &node, dependence));
  for (Value* input : node.inputs_) {
    if (input != nullptr) input->users_.push_back(&node);
  }
  return node;
}

Value* before_rearranging(Value* x) {
  while (x->producer() != nullptr && x->producer()->is_any<op::Reshape, op::Transpose>()) x = x->producer()->input(0);
  return x;
}

void Graph::name_value(Value* value, std::string label) {
  if (std::string& held = before_rearranging(value)->label_; held.empty()) held = std::move(label);
}

void Graph::replace_uses(Value* from, Value* to) {
  if (from == to) return;
  if (!from->label_.empty()) name_value(to, from->label_);
  for (Node* user : std::exchange(from->users_, {})) {
    *std::ranges::find(user->inputs_, from) = to;
    to->users_.push_back(user);
  }
  if (from->is_output()) std::ranges::replace(outputs_, from, to);
  to->output_uses_ += std::exchange(from->output_uses_, 0);
}

void Graph::erase(Node& node) {
  if (std::ranges::any_of(node.outputs_, [](const Value* output) { return output->use_count() > 0; })) {
    throw internal_error("a {} node was erased while it was in use", name(node.op()));
  }
  for (Value* input : node.inputs_) {
    if (input != nullptr) input->users_.erase(std::ranges::find(input->users_, &node));
  }
  nodes_.erase(node.position_);
}

void collect_symbols(const Node& node, SymbolSet& symbols) {
  collect_symbols(node.op(), symbols);
  collect_symbols(node.outputs(), symbols);
  for (const Graph* subgraph : subgraphs(node.op())) {
    collect_symbols(subgraph->inputs(), symbols);
    for (const Node& inner : subgraph->nodes()) collect_symbols(inner, symbols);
  }
}

}  // namespace stretto
