// Shape rules of the dynamic operators. They carry their results' types, so there is only consistency to check.
#include "ir/graph.h"
#include "ir/shape_rules/rules.h"

namespace stretto::shape_rules {
namespace {

/// Sizes are left to the run, which knows them.
void expect_alike(std::string_view what, const Type& type, const Type& model) {
  expect_dtype(what, type, model.dtype);
  expect_rank(what, type, model.rank());
}

const Graph& expect_graph(const std::shared_ptr<Graph>& graph, size_t inputs, size_t outputs) {
  if (!graph) throw invalid("a subgraph is missing");
  expect_length("subgraph inputs", graph->inputs().size(), static_cast<int64_t>(inputs));
  expect_length("subgraph outputs", graph->outputs().size(), static_cast<int64_t>(outputs));
  return *graph;
}

}  // namespace

Types infer(const op::ReadSizes& op, const Operands& in) {
  const Type& x = in.at_most(1)[0];
  if (is_float(x.dtype)) throw invalid("sizes must be integers, not {}", name(x.dtype));
  if (product(x.shape) != std::ssize(op.symbols)) {
    throw invalid("cannot read {} sizes from a tensor of shape {}", op.symbols.size(), to_string(x.shape));
  }
  return {};
}

Types infer(const op::If& op, const Operands& in) {
  expect_type("the condition", in[0], DType::kBool, {});
  const Types& results = op.results.types;
  for (const auto& branch : {op.then_branch, op.else_branch}) {
    const Graph& graph = expect_graph(branch, in.size() - 1, results.size());
    for (size_t i = 1; i < in.size(); ++i) expect_alike("an argument", in[i], graph.inputs()[i - 1]->type());
    for (size_t i = 0; i < results.size(); ++i)
      expect_alike("a branch's result", graph.outputs()[i]->type(), results[i]);
  }
  return results;
}

Types infer(const op::Loop& op, const Operands& in) {
  expect_type("the iteration limit", in[0], DType::kI64, {});
  expect_type("the condition", in[1], DType::kBool, {});
  const Types& results = op.results.types;
  const auto carried = static_cast<size_t>(op.carried);
  if (carried > in.size() - 2 || carried > results.size()) throw invalid("cannot carry {} values", op.carried);

  const Graph& body = expect_graph(op.body, in.size() - 1, results.size() + 1);
  expect_type("the iteration number", body.inputs()[0]->type(), DType::kI64, {});
  expect_type("the body's condition", body.outputs()[0]->type(), DType::kBool, {});
  for (size_t i = 2; i < in.size(); ++i) expect_alike("an argument", in[i], body.inputs()[i - 1]->type());
  for (size_t i = 0; i < results.size(); ++i) {
    Type result = body.outputs()[i + 1]->type();
    if (i < carried) {
      expect_alike("a carried value", result, in[i + 2]);
    } else {
      result.shape.insert(result.shape.begin(), 0);
    }
    expect_alike("a result", result, results[i]);
  }
  return results;
}

Types infer(const op::Custom& op, const Operands& /*in*/) {
  if (!op.kernel) throw invalid("the custom operator has no kernel");
  return op.results.types;
}

Types infer(const op::Fail& op, const Operands& in) {
  in.at_most(0);
  return op.results.types;
}

}  // namespace stretto::shape_rules
