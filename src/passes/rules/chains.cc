// Joins runs of elementwise nodes, so that their elements pass through memory once.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

// A kernel keeps a chain's values in registers, or in buffers that fit the first cache.
constexpr size_t kMaxSteps = 16;
constexpr size_t kMaxInputs = 8;

using Steps = std::vector<Node*>;
using Positions = std::unordered_map<const Node*, size_t>;

/// What does not depend on the data is computed once for each plan, and must not join what is computed on each run.
bool can_be_step(const Node* node) {
  return node != nullptr && (is<op::Unary>(*node) || is<op::Binary>(*node)) && node->output()->dtype() == DType::kF32 &&
         node->output()->dependence() == Dependence::kData;
}

bool has(const Steps& steps, const Node* node) { return std::ranges::count(steps, node) > 0; }

Values inputs_of(const Steps& steps) {
  Values inputs;
  for (const Node* step : steps) {
    for (Value* operand : step->inputs()) {
      if (!has(steps, operand->producer()) && std::ranges::count(inputs, operand) == 0) inputs.push_back(operand);
    }
  }
  return inputs;
}

/// Grows a chain backwards from its last step. The latest candidate is tried first, so its users have all had their
/// turn.
Steps grow_chain(Node& last, const Positions& positions) {
  Steps steps;
  std::map<size_t, Node*, std::greater<>> candidates{{positions.at(&last), &last}};
  const auto is_step = [&](const Node* user) { return has(steps, user); };
  while (!candidates.empty() && steps.size() < kMaxSteps) {
    Node* node = candidates.extract(candidates.begin()).mapped();
    const Value* result = node->output();
    // A result used elsewhere would be computed twice, and a smaller one once for each element that it is broadcast to.
    if (node != &last && (result->is_output() || !std::ranges::all_of(result->users(), is_step) ||
                          result->shape() != last.output()->shape())) {
      continue;
    }
    steps.insert(steps.begin(), node);
    if (inputs_of(steps).size() > kMaxInputs) {
      steps.erase(steps.begin());
      continue;
    }
    for (const Value* operand : node->inputs()) {
      if (can_be_step(operand->producer())) candidates.emplace(positions.at(operand->producer()), operand->producer());
    }
  }
  return steps;
}

Value* build_chain(Builder& b, const Steps& steps) {
  const Values inputs = inputs_of(steps);
  Values numbered = inputs;
  op::Chain chain;
  for (const Node* node : steps) {
    op::Chain::Step& step = chain.steps.emplace_back();
    if (const auto* unary = node->as<op::Unary>()) step.op = *unary;
    if (const auto* binary = node->as<op::Binary>()) step.op = *binary;
    for (const Value* operand : node->inputs()) {
      step.operands.push_back(std::ranges::find(numbered, operand) - numbered.begin());
    }
    numbered.push_back(node->output());
  }
  return b.apply(std::move(chain), inputs);
}

int64_t join_chains(Graph& graph) {
  Positions positions;
  for (const Node& node : graph.nodes()) positions.emplace(&node, positions.size());
  int64_t count = 0;
  for (auto done = graph.nodes().end(); done != graph.nodes().begin(); --done) {
    Node& last = *std::prev(done);
    if (!can_be_step(&last) || !is_used(last)) continue;
    const Steps steps = grow_chain(last, positions);
    if (steps.size() < 2) continue;
    Builder b(graph, last);
    replace_node(graph, last, {build_chain(b, steps)});
    ++count;
  }
  return count;
}

}  // namespace

Rule fuse_chains() { return {"fuse-chains", join_chains}; }

}  // namespace stretto::passes
