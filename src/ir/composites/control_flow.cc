#include "ir/composites/control_flow.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "ir/composites/shapes.h"

namespace stretto {
namespace {

// A weight is at most a few nodes away from its constant: a cast, a dequantisation, a transpose.
constexpr int kMaxRemadeDepth = 8;

SymbolSet symbols_of(const Dim& size) {
  SymbolSet symbols;
  size.collect_symbols(symbols);
  return symbols;
}

void add_defined_symbols(const Graph& graph, SymbolSet& symbols) {
  for (const Node& node : graph.nodes()) {
    for (const std::string& symbol : defined_symbols(node.op())) symbols.insert(symbol);
  }
}

Dim new_size(Builder& b, op::Results& results) { return Dim::symbol(results.symbols.emplace_back(b.new_symbol())); }

/// Adds a result, with new symbols for the sizes that mean nothing outside the subgraph.
void add_result(Builder& b, op::Results& results, Type type, const SymbolSet& inner) {
  const auto is_inner = [&](const std::string& symbol) { return inner.contains(symbol); };
  for (Dim& size : type.shape) {
    if (std::ranges::any_of(symbols_of(size), is_inner)) size = new_size(b, results);
  }
  results.types.push_back(std::move(type));
}

bool alike(const Value* x, const Value* y) {
  return x == nullptr || y == nullptr ? x == y : x->dtype() == y->dtype() && x->rank() == y->rank();
}

bool is_true(const Value* condition) { return condition == nullptr || known_sizes(condition) == Shape{1}; }

/// Whether the example settles a condition that follows from the inputs' sizes.
bool example_decides(const Builder& b, const Value* condition) {
  const std::optional<Shape> formula = known_sizes(condition);
  const Specialization& given = *b.specialization();
  const auto is_bound = [&](const std::string& symbol) { return given.bindings.contains(symbol); };
  return formula && !given.example.empty() && std::ranges::all_of(symbols_of(formula->at(0)), is_bound);
}

/// One branch, built on its own.
struct Attempt {
  Subgraph subgraph;
  Values results;
  std::optional<Error> failure;

  Attempt(const Builder& outer, const Branch& branch, const Values& arguments) : subgraph(outer) {
    for (Value* argument : arguments) subgraph.capture(argument);
    try {
      results = branch(subgraph.builder(), subgraph.capturer());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidModel) throw;
      failure = error;
    }
  }

  /// The branch as a graph that takes all the arguments.
  std::shared_ptr<Graph> finish(const Values& arguments) {
    for (Value* argument : arguments) subgraph.capture(argument);
    for (Value* result : results) {
      if (result != nullptr) subgraph.graph()->add_output("", result);
    }
    return subgraph.graph();
  }
};

/// Sizes stay known where every branch that can finish gives the same.
op::Results join_results(Builder& b, const Attempt& first, const Attempt& second) {
  SymbolSet inner;
  add_defined_symbols(*first.subgraph.graph(), inner);
  op::Results results;
  for (size_t i = 0; i < first.results.size(); ++i) {
    if (first.results[i] == nullptr) continue;
    Type type = first.results[i]->type();
    for (int64_t axis = 0; !second.failure && axis < type.rank(); ++axis) {
      if (type.shape[axis] != second.results[i]->size(axis)) type.shape[axis] = new_size(b, results);
    }
    add_result(b, results, std::move(type), inner);
  }
  return results;
}

std::shared_ptr<Graph> failing_branch(const Builder& outer, const Values& arguments, const op::Results& results,
                                      const Error& error) {
  Subgraph subgraph(outer);
  for (Value* argument : arguments) subgraph.capture(argument);
  op::Fail fail{error.what(), {results.types}};
  for (Type& type : fail.results.types) std::ranges::replace_if(type.shape, std::not_fn(&Dim::is_constant), 0);
  for (Value* result : subgraph.builder().apply_all(std::move(fail), {})) subgraph.graph()->add_output("", result);
  return subgraph.graph();
}

/// Nothing where one node cannot stand for both branches.
std::optional<Values> build_if(Builder& b, Value* condition, const Branch& if_true, const Branch& if_false) {
  Attempt yes(b, if_true, {});
  Attempt no(b, if_false, yes.subgraph.arguments());
  if (yes.failure && no.failure) throw Error(*yes.failure);
  if (!yes.failure && !no.failure && !std::ranges::equal(yes.results, no.results, alike)) return std::nullopt;

  const Attempt& valid = yes.failure ? no : yes;
  const op::Results results = join_results(b, valid, yes.failure ? yes : no);
  Values inputs = no.subgraph.arguments();
  const auto finish = [&](Attempt& attempt) {
    return attempt.failure ? failing_branch(b, inputs, results, *attempt.failure) : attempt.finish(inputs);
  };
  op::If node{finish(yes), finish(no), results};
  inputs.insert(inputs.begin(), condition);
  Values outputs = b.apply_all(std::move(node), std::move(inputs));
  for (size_t i = 0; i < valid.results.size(); ++i) {
    if (valid.results[i] == nullptr) outputs.insert(outputs.begin() + static_cast<int64_t>(i), nullptr);
  }
  return outputs;
}

/// Gives a symbol of its own to each size that the iteration changes. Returns whether there was any.
bool loosen(Builder& b, std::vector<Type>& types, const Values& next, SymbolSet& varying) {
  if (next.size() != types.size())
    throw invalid("the loop takes {} values, and passes on {}", types.size(), next.size());
  const size_t before = varying.size();
  for (size_t i = 0; i < types.size(); ++i) {
    if (next[i]->dtype() != types[i].dtype || next[i]->rank() != types[i].rank()) {
      throw unsupported("a value that the loop carries changes from {} to {}, but only its sizes may change",
                        describe(types[i]), describe(next[i]->type()));
    }
    for (int64_t axis = 0; axis < types[i].rank(); ++axis) {
      Dim& size = types[i].shape[axis];
      if (size == next[i]->size(axis) || (size.symbol_name() != nullptr && varying.contains(*size.symbol_name())))
        continue;
      size = Dim::symbol(*varying.insert(b.new_symbol()).first);
    }
  }
  return varying.size() > before;
}

/// Known only for a loop that nothing ends early.
std::optional<Dim> trip_count(const Builder& b, const Value* limit, const Value* go_on, const Iteration& iteration) {
  const std::optional<Shape> known = known_sizes(limit);
  if (!known || !is_true(go_on) || !is_true(iteration.go_on)) return std::nullopt;
  return is_natural(b, known->at(0)) ? known->at(0) : max(known->at(0), 0);
}

}  // namespace

Subgraph::Subgraph(const Builder& outer) : builder_(*graph_, outer.specialization()) {
  builder_.set_origin(outer.origin());
}

Value* Subgraph::capture(Value* outer, int depth) {
  if (outer == nullptr) return nullptr;
  if (const auto found = captured_.find(outer); found != captured_.end()) return found->second;
  const Node* node = outer->producer();
  const bool is_remade =
      node != nullptr && node->outputs().size() == 1 && !is_dynamic(node->op()) &&
      (node->inputs().empty() || (outer->dependence() == Dependence::kNothing && depth < kMaxRemadeDepth));
  if (!is_remade) {
    arguments_.push_back(outer);
    // Only the model's inputs have names, and keeping them lets Builder::assume_constant find their examples.
    return captured_[outer] = graph_->add_input(outer->name(), outer->type());
  }
  Values inputs;
  for (Value* input : node->inputs()) inputs.push_back(capture(input, depth + 1));
  return captured_[outer] = graph_->add_node(node->op(), std::move(inputs), node->origin()).output();
}

Values conditional(Builder& b, Value* condition, const Branch& if_true, const Branch& if_false) {
  if (condition->dependence() != Dependence::kNothing && !example_decides(b, condition)) {
    try {
      if (std::optional<Values> results = build_if(b, condition, if_true, if_false)) return std::move(*results);
    } catch (const Error& error) {
      // What is not supported may lie in the branch that inputs of these sizes never take.
      if (error.kind() != ErrorKind::kUnsupported || condition->dependence() == Dependence::kData) throw;
    }
  }
  const Tensor taken = b.assume_constant(condition, "the choice between branches whose results differ in rank");
  return (taken.to_vector<int64_t>().at(0) != 0 ? if_true : if_false)(b, {});
}

Iteration loop(Builder& b, Value* limit, Value* go_on, const Values& initial, const LoopBody& body) {
  std::vector<Type> types;
  for (const Value* value : initial) types.push_back(value->type());
  // The body is built again until it leaves alone all the sizes that it takes to be fixed.
  std::optional<Subgraph> subgraph;
  Iteration iteration;
  SymbolSet inner;
  do {
    Graph& graph = *subgraph.emplace(b).graph();
    Value* index = graph.add_input("", {DType::kI64, {}});
    Values carried;
    for (const Type& type : types) carried.push_back(graph.add_input("", type));
    iteration = body(subgraph->builder(), subgraph->capturer(), index, carried);
  } while (loosen(b, types, iteration.carried, inner));

  Graph& graph = *subgraph->graph();
  add_defined_symbols(graph, inner);
  op::Loop node{subgraph->graph(), std::ssize(initial)};
  graph.add_output("", iteration.go_on != nullptr ? iteration.go_on : subgraph->builder().scalar(DType::kBool, 1));
  for (size_t i = 0; i < types.size(); ++i) {
    graph.add_output("", iteration.carried[i]);
    add_result(b, node.results, types[i], inner);
  }
  std::optional<Dim> count = trip_count(b, limit, go_on, iteration);
  for (Value* item : iteration.items) {
    if (!count) count = new_size(b, node.results);
    graph.add_output("", item);
    add_result(b, node.results, {item->dtype(), joined({*count}, item->shape())}, inner);
  }

  Values inputs{limit != nullptr ? limit : b.size(std::numeric_limits<int64_t>::max()),
                go_on != nullptr ? go_on : b.scalar(DType::kBool, 1)};
  inputs.insert(inputs.end(), initial.begin(), initial.end());
  inputs.insert(inputs.end(), subgraph->arguments().begin(), subgraph->arguments().end());
  const Values outputs = b.apply_all(std::move(node), std::move(inputs));
  const auto boundary = outputs.begin() + std::ssize(initial);
  return {{outputs.begin(), boundary}, {boundary, outputs.end()}};
}

}  // namespace stretto
