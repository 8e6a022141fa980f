// Branches, loops, and sizes that come from data.
#include <algorithm>
#include <limits>

#include "formats/onnx/export/operators.h"

namespace stretto::onnx::exporter {
namespace {

/// The type without the names of its free sizes, which hold only for one pass through a subgraph.
Type anonymous(Translator& t, Type type) {
  for (Dim& size : type.shape) {
    if (!size.is_constant()) size = t.new_size();
  }
  return type;
}

Wire* add_input(Translator& t, const Type& type) {
  t.block().inputs.push_back({t.new_wire(), anonymous(t, type)});
  return t.block().inputs.back().wire;
}

/// Each output of a subgraph must be made inside it, and only once.
void add_outputs(Translator& t, const Graph& graph) {
  t.set_origin({});
  for (const Value* y : graph.outputs()) {
    Wire* wire = t.add("Identity", {t.get(y)});
    t.block().outputs.push_back({wire, anonymous(t, y->type())});
  }
}

/// ONNX has no operator that fails, so this reads past the end of a table. The index follows from the condition, which
/// keeps a runtime from trying it beforehand.
void translate_failure(Translator& t, const Node& node, Wire* condition) {
  t.set_origin({node.as<op::Fail>()->message, "Gather"});
  Wire* index = t.add("Add", {t.cast(condition, DType::kBool, DType::kI64), t.sizes().scalar(1)});
  Wire* never = t.add("Gather", {t.integers({0}), index});
  for (const Value* y : node.outputs()) {
    t.define(y, t.add("Expand", {t.cast(never, DType::kI64, y->dtype()), t.sizes().vector(y->shape())}));
  }
}

std::shared_ptr<Block> translate_branch(Translator& t, const Node& node, const Graph& branch, Wire* condition) {
  return t.nest([&] {
    for (size_t i = 0; i < branch.inputs().size(); ++i) t.pass_in(branch.inputs()[i], node.input(i + 1));
    const auto failure = std::ranges::find_if(branch.nodes(), &Node::is_any<op::Fail>);
    if (failure != branch.nodes().end()) translate_failure(t, *failure, condition);
    t.translate(branch);
    add_outputs(t, branch);
  });
}

/// After no iteration at all, a runtime cannot tell the free sizes of the items.
Wire* with_item_sizes(Translator& t, Wire* stacked, const Shape& shape, const std::vector<std::string>& unknown) {
  const Shape item(shape.begin() + 1, shape.end());
  SymbolSet symbols;
  for (const Dim& size : item) size.collect_symbols(symbols);
  const auto is_used = [&](const std::string& symbol) { return symbols.contains(symbol); };
  if (symbols.empty() || std::ranges::any_of(unknown, is_used)) return stacked;
  Wire* sizes = t.add("Concat", {t.sizes().measure(stacked, 0), t.sizes().vector(item)}, {{"axis", 0}});
  return t.add("Reshape", {stacked, sizes}, {{"allowzero", 1}});
}

}  // namespace

void translate(Translator& t, const Node& node, const op::ReadSizes& op) {
  const Value* x = node.input(0);
  const int64_t count = std::ssize(op.symbols);
  Wire* values = t.cast(t.reshape(t.get(x), x->shape(), {count}), x->dtype(), DType::kI64);
  for (int64_t i = 0; i < count; ++i) {
    const Dim size = Dim::symbol(op.symbols[i]);
    if (!t.sizes().knows(size)) t.sizes().set(size, count == 1 ? values : t.add("Gather", {values, t.integers({i})}));
  }
}

void translate(Translator& t, const Node& node, const op::If& op) {
  if (node.outputs().empty()) return;  // It is an assertion, which ONNX cannot express.
  Wire* condition = t.get(node.input(0));
  const Attributes branches{{"then_branch", translate_branch(t, node, *op.then_branch, condition)},
                            {"else_branch", translate_branch(t, node, *op.else_branch, condition)}};
  const Wires results = t.add_all(node.outputs().size(), "If", {condition}, branches);
  for (size_t i = 0; i < results.size(); ++i) t.define(node.output(i), results[i]);
}

void translate(Translator& t, const Node& node, const op::Loop& op) {
  const auto carried = static_cast<size_t>(op.carried);
  Wires inputs;
  for (const Value* x : std::span(node.inputs()).first(2 + carried)) inputs.push_back(t.get(x));
  if (inputs[0] == t.sizes().scalar(std::numeric_limits<int64_t>::max())) inputs[0] = nullptr;

  const Values& parameters = op.body->inputs();
  const std::shared_ptr<Block> body = t.nest([&] {
    t.define(parameters[0], add_input(t, parameters[0]->type()));
    add_input(t, {DType::kBool, {}});
    for (size_t i = 1; i < parameters.size(); ++i) {
      if (i <= carried) {
        t.define(parameters[i], add_input(t, parameters[i]->type()));
      } else {
        t.pass_in(parameters[i], node.input(i + 1));
      }
    }
    t.translate(*op.body);
    add_outputs(t, *op.body);
  });
  const Wires results = t.add_all(node.outputs().size(), "Loop", inputs, {{"body", body}});
  for (size_t i = 0; i < results.size(); ++i) {
    const Value* y = node.output(i);
    t.define(y, i < carried ? results[i] : with_item_sizes(t, results[i], y->shape(), op.results.symbols));
  }
}

}  // namespace stretto::onnx::exporter
