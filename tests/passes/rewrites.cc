#include "rewrites.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "ir/evaluate.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/optimize.h"

namespace stretto {
namespace {

using Tensors = std::vector<Tensor>;
using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

Tensors run(const Graph& graph, const Tensors& inputs, Bindings bindings);

/// Loops here run to their limit, and carry values of fixed shapes.
Tensors run_loop(const op::Loop& loop, Tensors state, const Bindings& bindings) {
  const int64_t limit = state[0].to_vector<int64_t>()[0];
  state.erase(state.begin() + 1);
  Tensors results(state.begin() + 1, state.begin() + 1 + loop.carried);
  for (const Type& stack : std::span(loop.results.types).subspan(loop.carried)) {
    results.emplace_back(stack.dtype, evaluate(stack.shape, bindings));
  }
  for (int64_t i = 0; i < limit; ++i) {
    state[0] = Tensor::of<int64_t>(DType::kI64, {}, {i});
    const Tensors outputs = run(*loop.body, state, bindings);
    for (int64_t j = 0; j < std::ssize(results); ++j) {
      const Tensor& output = outputs[j + 1];
      if (j < loop.carried) {
        results[j] = state[j + 1] = output;
      } else {
        std::copy_n(output.bytes(), output.byte_size(), results[j].mutable_bytes() + (i * output.byte_size()));
      }
    }
  }
  return results;
}

Tensors run_node(const Node& node, const Tensors& in, Bindings& bindings) {
  if (const auto* loop = node.as<op::Loop>()) return run_loop(*loop, in, bindings);
  if (const auto* branch = node.as<op::If>()) {
    const Graph& taken = in[0].to_vector<int64_t>()[0] != 0 ? *branch->then_branch : *branch->else_branch;
    return run(taken, {in.begin() + 1, in.end()}, bindings);
  }
  if (const auto* read = node.as<op::ReadSizes>()) {
    for (size_t i = 0; i < read->symbols.size(); ++i) bindings[read->symbols[i]] = in[0].to_vector<int64_t>()[i];
    return {};
  }
  return evaluate(stretto::bind(node.op(), bindings), in);
}

Tensors run(const Graph& graph, const Tensors& inputs, Bindings bindings) {
  std::map<const Value*, Tensor> known;
  const auto look_up = [&](const Values& values) {
    Tensors tensors;
    for (const Value* value : values) tensors.push_back(known[value]);
    return tensors;
  };
  for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs()[i]] = inputs[i];
  for (const Node& node : graph.nodes()) {
    const Tensors results = run_node(node, look_up(node.inputs()), bindings);
    for (size_t i = 0; i < results.size(); ++i) known[node.output(i)] = results[i];
  }
  return look_up(graph.outputs());
}

/// Floats lie between -4 and 4, and everything else is 0 or 1, which makes a valid index.
Tensors random_inputs(const Graph& graph, const Bindings& bindings, std::mt19937& random) {
  Tensors inputs;
  for (const Value* input : graph.inputs()) {
    const Tensor& tensor = inputs.emplace_back(input->dtype(), evaluate(input->shape(), bindings));
    std::vector<double> values(tensor.count());
    for (double& value : values) value = is_float(input->dtype()) ? (random() * 0x1p-29) - 4 : random() % 2;
    tensor.assign(values);
  }
  return inputs;
}

AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (type_of(actual) != type_of(expected))
    return AssertionFailure() << describe(actual) << " for " << describe(expected);
  const std::vector<double> a = actual.to_vector<double>();
  const std::vector<double> e = expected.to_vector<double>();
  double largest = 0;
  for (const double value : e) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < e.size(); ++i) {
    if (a[i] == e[i] || (std::isnan(a[i]) && std::isnan(e[i])) || std::abs(a[i] - e[i]) <= tolerance * largest)
      continue;
    return AssertionFailure() << "element " << i << " is " << a[i] << ", not " << e[i];
  }
  return AssertionSuccess();
}

AssertionResult agree(const Graph& optimized, const Graph& original, double tolerance) {
  verify(optimized);
  SymbolSet symbols;
  for (const Value* input : original.inputs()) {
    for (const Dim& size : input->shape()) size.collect_symbols(symbols);
  }
  std::mt19937 random(1);
  int runs = 0;
  for (const int64_t base : {0, 1, 2, 5, 6}) {
    Bindings bindings;
    int64_t size = base;
    for (const std::string& symbol : symbols) bindings[symbol] = base == 1 ? 1 : size++;
    const Tensors inputs = random_inputs(original, bindings, random);
    Tensors expected;
    try {
      expected = run(original, inputs, bindings);
    } catch (const Error&) {
      continue;  // These sizes do not suit the graph.
    }
    ++runs;
    const Tensors actual = run(optimized, inputs, bindings);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (AssertionResult close = is_close(actual[i], expected[i], tolerance); !close) {
        return close << " in output " << i << " with sizes from " << base << " of\n" << to_text(optimized);
      }
    }
  }
  return runs > 0 ? AssertionSuccess() : AssertionFailure() << "the graph runs at none of the sizes";
}

/// A copy with its nodes in depth-first order, and a constant of its own for each use of one.
Graph normalize(const Graph& graph) {
  Graph copy;
  std::map<const Value*, Value*> copies{{nullptr, nullptr}};
  const std::function<Value*(const Value*)> copy_value = [&](const Value* value) {
    if (copies.contains(value)) return copies[value];
    if (const Tensor* tensor = value->constant()) {
      return copy
          .add_node(op::Constant{tensor->rank() == 0 ? *tensor : Tensor::zeros(tensor->dtype(), tensor->shape())}, {})
          .output();
    }
    const Node& node = *value->producer();
    Values inputs;
    for (const Value* input : node.inputs()) inputs.push_back(copy_value(input));
    for (Graph* subgraph : subgraphs(node.op())) *subgraph = normalize(*subgraph);
    const Node& added = copy.add_node(node.op(), inputs, node.origin());
    for (size_t i = 0; i < node.outputs().size(); ++i) copies[node.output(i)] = added.output(i);
    return copies[value];
  };
  for (const Value* input : graph.inputs()) copies[input] = copy.add_input(input->name(), input->type());
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    copy.add_output(graph.output_names()[i], copy_value(graph.outputs()[i]));
  }
  return copy;
}

std::string with_inputs(const std::string& inputs, const std::string& body) {
  return inputs.empty() ? body : "input " + inputs + '\n' + body;
}

bool optimize_uses(const std::string& rule, Graph& graph) {
  OptimizeOptions options;
  if (rule != "fuse-chains") options.disabled_rules = {"fuse-chains"};
  EXPECT_EQ(std::ranges::count(rule_names(), rule), 1) << rule;
  return optimize(graph, options).contains(rule);
}

}  // namespace

AssertionResult rewrites(const std::string& rule, const std::string& inputs, const std::string& before,
                         const std::string& after, double tolerance) {
  Graph graph = parse_graph(with_inputs(inputs, before));
  if (!optimize_uses(rule, graph)) return AssertionFailure() << "the rule was not used:\n" << to_text(graph);
  if (AssertionResult same = agree(graph, parse_graph(with_inputs(inputs, before)), tolerance); !same) return same;
  const std::string actual = to_text(normalize(graph), 1);
  const std::string expected = to_text(normalize(parse_graph(with_inputs(inputs, after))), 1);
  return actual == expected ? AssertionSuccess() : AssertionFailure() << "got\n" << actual << "expected\n" << expected;
}

AssertionResult spares(const std::string& rule, const std::string& inputs, const std::string& graph) {
  Graph optimized = parse_graph(with_inputs(inputs, graph));
  if (optimize_uses(rule, optimized)) return AssertionFailure() << "the rule was used:\n" << to_text(optimized);
  return agree(optimized, parse_graph(with_inputs(inputs, graph)), 1e-5);
}

AssertionResult keeps_meaning(const std::string& text) {
  Graph optimized = parse_graph(text);
  optimize(optimized);
  AssertionResult same = agree(optimized, parse_graph(text), 1e-4);
  return same ? same : same << "which came from\n" << text;
}

}  // namespace stretto
