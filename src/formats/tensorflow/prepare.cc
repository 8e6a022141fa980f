#include "formats/tensorflow/prepare.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stretto::tensorflow {
namespace {

using Flags = std::vector<bool>;

/// A TensorFlow 1 variable is a reference, which behaves as a tensor but for the moment at which it is read.
void simplify_references(Body& body) {
  for (Operation& operation : body.operations) {
    std::string& kind = operation.kind;
    if (kind == "Identity" && body[operation.input(0)].kind.starts_with("Variable")) kind = "ReadVariableOp";
    for (const std::string_view plain : {"Enter", "Exit", "Merge", "NextIteration", "Switch"}) {
      if (kind.starts_with("Ref") && kind.substr(3) == plain) kind = plain;
    }
  }
}

/// Whether an output is one of the operation's inputs, unchanged.
bool passes_on(const Operation& operation, size_t output) {
  if (is_identity(operation)) return output < operation.inputs.size();
  if (operation.kind != "While") return false;
  const Body& step = operation.bodies[1];
  return output < step.results.size() && step.argument_of(step.results[output]) == output;
}

/// Connects each user to where its value comes from. What lay between must still run first. The body is sorted.
void bypass_identities(Body& body) {
  const auto bypass = [&](Edges& edges, Indices& controls) {
    for (Edge& edge : edges) {
      if (!passes_on(body[edge], edge.output)) continue;
      controls.push_back(edge.operation);
      edge = body[edge].input(edge.output);
    }
  };
  for (Operation& operation : body.operations) bypass(operation.inputs, operation.controls);
  bypass(body.results, body.controls);
}

void check_bodies(const Operation& operation) {
  const bool loops = operation.kind == "While";
  if (!loops && operation.kind != "If" && operation.kind != "Case") return;
  const size_t count = operation.inputs.size();
  const auto suits = [&](const Body& body) {
    return loops ? body.arguments.size() == count
                 : body.arguments.size() < count && body.results.size() == operation.bodies[0].results.size();
  };
  if (operation.bodies.empty() || !std::ranges::all_of(operation.bodies, suits) ||
      (loops && (operation.bodies[0].results.size() != 1 || operation.bodies[1].results.size() != count))) {
    throw invalid("the functions of the node {} do not suit its inputs, or each other", quote(operation.name));
  }
}

/// Which values of a sorted body are needed.
class Demand {
 public:
  Demand(const Body& body, const Flags& results, Budget& budget) : body_(body), outputs_(body.operations.size()) {
    budget.spend(body.operations.size());
    for (size_t i = 0; i < std::min(results.size(), body.results.size()); ++i) {
      if (results[i]) want(body.results[i], body.operations.size());
    }
    for (size_t index = body.operations.size(); index-- > 0;) {
      if (!needs(index)) continue;
      const Operation& operation = body.operations[index];
      const Flags inputs = needed_inputs(operation, outputs_[index], budget);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i]) want(operation.inputs[i], index);
      }
    }
  }

  bool needs(size_t index) const { return !outputs_[index].empty() || has_effects(body_.operations[index]); }
  const Flags& outputs(size_t index) const { return outputs_[index]; }

  /// Sets the flag of each needed argument. The first one's is at `offset`.
  void mark_arguments(Flags& flags, size_t offset) const {
    for (size_t i = 0; i < body_.arguments.size(); ++i) {
      if (body_.arguments[i] != kNone && needs(body_.arguments[i])) flags[offset + i] = true;
    }
  }

  static Flags needed_inputs(const Operation& operation, const Flags& outputs, Budget& budget) {
    if (operation.bodies.empty()) return Flags(operation.inputs.size(), true);
    if (operation.kind != "While") {
      Flags inputs(operation.inputs.size());
      inputs[0] = true;
      for (const Body& branch : operation.bodies) Demand(branch, outputs, budget).mark_arguments(inputs, 1);
      return inputs;
    }
    // What one iteration needs, the one before must pass on.
    Flags carried = outputs;
    carried.resize(operation.inputs.size());
    Demand(operation.bodies[0], {true}, budget).mark_arguments(carried, 0);
    for (Flags before; before != carried;) {
      before = carried;
      Demand(operation.bodies[1], before, budget).mark_arguments(carried, 0);
    }
    return carried;
  }

 private:
  void want(Edge edge, size_t user) {
    if (!edge) return;
    if (edge.operation >= user) throw invalid("the node {} depends on its own result", quote(body_[edge].name));
    if (body_[edge].kind == kMissing)
      throw invalid("the graph uses the node {}, but lacks it", quote(body_[edge].name));
    Flags& outputs = outputs_[edge.operation];
    outputs.resize(std::max(outputs.size(), edge.output + 1));
    outputs[edge.output] = true;
  }

  const Body& body_;
  std::vector<Flags> outputs_;
};

class Preparer {
 public:
  void restructure(Body& body, int depth) {
    Budget::check_depth(depth);
    budget_.spend(body.operations.size());
    simplify_references(body);
    restore_loops(body, budget_);
    body = sorted(body);
    restore_branches(body, budget_);
    body = sorted(body);
    for (Operation& operation : body.operations) {
      check_bodies(operation);
      for (Body& inner : operation.bodies) restructure(inner, depth + 1);
    }
    bypass_identities(body);
    restore_dilations(body);
    disarm_dropout(body);
    body = sorted(body);
  }

  /// Drops what the flagged results do not need. The order has done the work of the control inputs.
  void prune(Body& body, const Flags& results) {
    const Demand demand(body, results, budget_);
    Indices places(body.operations.size(), kNone);
    std::vector<Operation> kept;
    for (size_t index = 0; index < places.size(); ++index) {
      if (!demand.needs(index)) continue;
      places[index] = kept.size();
      Operation& operation = kept.emplace_back(std::move(body.operations[index]));
      const Flags inputs = Demand::needed_inputs(operation, demand.outputs(index), budget_);
      renumber(operation.inputs, inputs, places);
      operation.controls.clear();
      if (operation.kind == "While") {
        prune(operation.bodies[0], {true});
        prune(operation.bodies[1], inputs);
      } else {
        for (Body& branch : operation.bodies) prune(branch, demand.outputs(index));
      }
    }
    body.operations = std::move(kept);
    for (size_t& argument : body.arguments) argument = argument != kNone ? places[argument] : kNone;
    renumber(body.results, results, places);
    body.controls.clear();
  }

 private:
  static void renumber(Edges& edges, const Flags& needed, const Indices& places) {
    for (size_t i = 0; i < edges.size(); ++i) {
      Edge& edge = edges[i];
      edge = edge && i < needed.size() && needed[i] ? Edge{places[edge.operation], edge.output} : Edge();
    }
  }

  Budget budget_;
};

}  // namespace

Body prepare(Body body) {
  // Each walks the whole body, so each has a budget of its own.
  Preparer().restructure(body, 0);
  Preparer().prune(body, Flags(body.results.size(), true));
  return body;
}

}  // namespace stretto::tensorflow
