#include "formats/tensorflow/link.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "ir/graph.h"

namespace stretto::tensorflow {
namespace {

// An operation with this many bytes of names and edges costs as much memory as one more node of a graph.
constexpr size_t kBytesPerOperation = 3000;

size_t bytes_of(const Operation& operation) {
  return operation.name.size() + operation.kind.size() + (operation.inputs.size() * sizeof(Edge)) +
         (operation.controls.size() * sizeof(size_t));
}

/// The number of operations, with those of the bodies inside, and how deeply those nest.
std::pair<size_t, int> measure(const Body& body) {
  size_t size = body.operations.size() + 1;
  int depth = 0;
  for (const Operation& operation : body.operations) {
    size += bytes_of(operation) / kBytesPerOperation;
    for (const Body& inner : operation.bodies) {
      const auto [inner_size, inner_depth] = measure(inner);
      size += inner_size;
      depth = std::max(depth, inner_depth + 1);
    }
  }
  return {size, depth};
}

void shift(Edges& edges, Indices& controls, size_t offset) {
  for (Edge& edge : edges) edge.operation += offset;
  for (size_t& control : controls) control += offset;
}

void inline_call(Body& body, size_t index, Body callee, Budget& budget) {
  const Operation call = body.operations[index];
  if (call.inputs.size() != callee.arguments.size()) {
    throw invalid("the function takes {}, but is given {}", plural(std::ssize(callee.arguments), "argument"),
                  call.inputs.size());
  }
  // All that the function does comes after all that the call waits for, and happens in the same branch or loop.
  const size_t start = body.add({call.name + "/start", "NoOp", call.inputs, call.controls});
  const size_t offset = body.operations.size();
  const std::string scope = call.name.substr(0, call.name.rfind('/') + 1);
  budget.spend(callee.operations.size() * (scope.size() / kBytesPerOperation));
  for (Operation& operation : callee.operations) {
    operation.name.insert(0, scope);
    shift(operation.inputs, operation.controls, offset);
    if (operation.inputs.empty()) operation.controls.push_back(start);
    body.add(std::move(operation));
  }
  for (size_t i = 0; i < callee.arguments.size(); ++i) {
    Operation& argument = body.operations[offset + callee.arguments[i]];
    argument.kind = "Identity";
    argument.inputs = {call.inputs[i]};
  }
  shift(callee.results, callee.controls, offset);
  callee.controls.push_back(start);
  body.operations[index] = {call.name, "IdentityN", callee.results, callee.controls, call.attributes};
}

/// The functions that a branch or loop names, in the order of Operation::bodies. None for any other operation.
std::vector<std::string> body_names(const Operation& operation) {
  const auto named = [&](std::string_view key) { return std::string(operation.text(key)); };
  if (operation.kind == "If") return {named("else_branch"), named("then_branch")};
  if (operation.kind == "While") return {named("cond"), named("body")};
  const Attribute* branches = operation.kind == "Case" ? operation.attribute("branches") : nullptr;
  return branches != nullptr ? branches->strings : std::vector<std::string>();
}

}  // namespace

void Linker::link(Body& body, Indices roots, int depth) {
  std::vector<bool> seen(body.operations.size());
  while (!roots.empty()) {
    const size_t index = roots.back();
    roots.pop_back();
    if (index >= seen.size() || seen[index]) continue;
    seen[index] = true;
    const Operation& operation = body.operations[index];
    for (const Edge input : operation.inputs) roots.push_back(input.operation);
    roots.insert(roots.end(), operation.controls.begin(), operation.controls.end());
    try {
      link_operation(body, index, depth);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kLimit) throw;
      throw error.within(describe(Origin{body.operations[index].name, body.operations[index].kind}));
    }
  }
}

void Linker::link_operation(Body& body, size_t index, int depth) {
  constexpr std::string_view kStateless = "Stateless";
  Operation& operation = body.operations[index];
  std::string& kind = operation.kind;
  if (kind == "PartitionedCall" || kind == "StatefulPartitionedCall") {
    return inline_call(body, index, function(operation.text("f"), depth + 1), budget_);
  }
  if (library_.contains(kind)) return inline_call(body, index, function(kind, depth + 1), budget_);
  if (kind == "StatelessIf" || kind == "StatelessCase" || kind == "StatelessWhile") kind.erase(0, kStateless.size());
  for (const std::string& name : body_names(operation)) operation.bodies.push_back(function(name, depth + 1));
}

Body Linker::function(std::string_view name, int depth) {
  Budget::check_depth(depth);
  auto linked = linked_.find(name);
  if (linked == linked_.end()) {
    const auto stored = library_.find(std::string(name));
    if (stored == library_.end()) throw invalid("the model's library has no function {}", quote(name));
    Body body = parse_function(stored->second, library_);
    Indices roots = body.controls;
    for (const Edge result : body.results) roots.push_back(result.operation);
    link(body, std::move(roots), depth);
    body = sorted(body);
    const auto [size, nesting] = measure(body);
    linked = linked_.emplace(name, Function{std::move(body), size, nesting}).first;
  }
  Budget::check_depth(depth + linked->second.depth);
  budget_.spend(linked->second.size);
  return linked->second.body;
}

}  // namespace stretto::tensorflow
