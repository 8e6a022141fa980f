// Restores branches from Switch and Merge, as TensorFlow 1 writes them and as freezing lowers If and Case.
//
// A Switch sends its input to the one output that its predicate picks. Whatever depends on another output does not
// run, and a Merge passes on the one input that arrives.
#include <algorithm>
#include <numeric>

#include "formats/tensorflow/prepare.h"

namespace stretto::tensorflow {
namespace {

/// The outermost choice on which it depends whether something runs.
struct Guard {
  size_t gate = kNone;  ///< One of the Switches that make the choice.
  size_t branch = 0;
  int64_t depth = 0;  ///< How many choices there are, with the inner ones.
};

bool is_switch(const Operation& operation) {
  return (operation.kind == "Switch" || operation.kind == "_SwitchN") && operation.inputs.size() == 2;
}

class Restorer {
 public:
  explicit Restorer(Body& body)
      : body_(body), guards_(body.operations.size()), works_(guards_.size()), partners_(guards_.size()) {
    std::iota(partners_.begin(), partners_.end(), 0);
    for (size_t index = 0; index < guards_.size(); ++index) analyse(index);
  }

  void run(Budget& budget) {
    std::map<std::pair<size_t, Edge>, std::vector<Choice>> groups;
    for (size_t index = 0; index < guards_.size(); ++index) {
      if (std::optional<Choice> choice = choice_at(index)) {
        groups[{leader(index), source(body_, choice->predicate)}].push_back(std::move(*choice));
      }
    }
    for (size_t index = 0; index < guards_.size(); ++index) {
      if (!opens(index)) continue;
      // Inside its branch, a Switch only passes its input on.
      Operation& gate = body_.operations[index];
      budget.spend(branch_count(gate));
      gate.inputs = Edges(branch_count(gate), gate.inputs[0]);
      gate.kind = "IdentityN";
      guards_[index].depth = 1;
    }
    for (const auto& [key, choices] : groups) join(choices, budget);
  }

 private:
  /// An outermost Merge.
  struct Choice {
    size_t merge;
    Edge predicate;
    bool is_case;
    Edges values;  ///< By branch.
  };

  size_t branch_count(const Operation& gate) const {
    return std::clamp<int64_t>(gate.integer("num_outs", 2), 1, std::ssize(guards_) + 1);
  }

  bool opens(size_t index) const { return is_switch(body_.operations[index]) && guards_[index].depth == 0; }
  bool closes(size_t index) const { return body_.operations[index].kind == "Merge" && guards_[index].depth == 1; }

  /// The guard of whatever waits for the operation.
  Guard guard_after(size_t index) const {
    Guard guard = guards_[index];
    if (body_.operations[index].kind == "Merge" && guard.depth > 0) --guard.depth;
    return guard;
  }

  Guard guard_of(Edge edge) const {
    if (opens(edge.operation)) return {edge.operation, edge.output, 1};
    Guard guard = guard_after(edge.operation);
    if (is_switch(body_[edge])) ++guard.depth;
    return guard;
  }

  size_t leader(size_t index) {
    while (partners_[index] != index) index = partners_[index] = partners_[partners_[index]];
    return index;
  }

  /// Merges that share real work become one node, so that the work is done once. Others stay apart, since one may
  /// need another's result even though both have the same predicate.
  void analyse(size_t index) {
    const Operation& operation = body_.operations[index];
    const auto meet = [&](size_t other, const Guard& guard) {
      if (guard.depth > guards_[index].depth) guards_[index] = guard;
      if (guard.depth == 0 || !works_[other]) return;
      works_[index] = true;
      partners_[leader(index)] = leader(other);
    };
    for (const Edge input : operation.inputs) meet(input.operation, guard_of(input));
    for (const size_t control : operation.controls) meet(control, guard_after(control));
    const bool is_trivial =
        is_identity(operation) || is_switch(operation) || operation.kind == "Const" || operation.kind == "NoOp";
    if (!is_trivial) works_[index] = true;
  }

  /// Nothing unless exactly one input arrives, whichever way the choice goes.
  std::optional<Choice> choice_at(size_t index) const {
    if (!closes(index)) return std::nullopt;
    const Operation& gate = body_.operations[guards_[index].gate];
    Choice choice{index, gate.inputs[1], gate.kind != "Switch", Edges(branch_count(gate))};
    const Edges& inputs = body_.operations[index].inputs;
    if (inputs.size() != choice.values.size()) return std::nullopt;
    for (const Edge input : inputs) {
      const Guard guard = guard_of(input);
      if (guard.depth == 0 || guard.branch >= inputs.size() || choice.values[guard.branch] ||
          source(body_, body_.operations[guard.gate].inputs[1]) != source(body_, choice.predicate)) {
        return std::nullopt;
      }
      choice.values[guard.branch] = input;
    }
    return choice;
  }

  void join(const std::vector<Choice>& choices, Budget& budget) {
    const Choice& first = choices[0];
    const auto is_outside = [&](size_t index) { return index >= guards_.size() || guard_after(index).depth == 0; };
    const std::string name = body_.operations[first.merge].name;
    Operation joined{name.substr(0, name.rfind('/')), first.is_case ? "Case" : "If", {first.predicate}};
    Boundary boundary;
    for (size_t branch = 0; branch < first.values.size(); ++branch) {
      Edges results;
      for (const Choice& choice : choices) results.push_back(choice.values[std::min(branch, choice.values.size() - 1)]);
      budget.spend(joined.bodies.emplace_back(extract(body_, results, {}, boundary, is_outside)).operations.size());
    }
    joined.inputs.insert(joined.inputs.end(), boundary.arguments.begin(), boundary.arguments.end());
    joined.controls = boundary.controls;
    const size_t place = body_.add(std::move(joined));
    for (size_t i = 0; i < choices.size(); ++i) {
      Operation& merge = body_.operations[choices[i].merge];
      merge.kind = "Identity";
      merge.inputs = {{place, i}};
      std::erase_if(merge.controls, std::not_fn(is_outside));
      guards_[choices[i].merge] = {};
    }
  }

  Body& body_;
  std::vector<Guard> guards_;
  std::vector<bool> works_;  ///< Whether the operation computes something, or follows one in its branch that does.
  Indices partners_;         ///< Disjoint sets of operations that share work.
};

}  // namespace

void restore_branches(Body& body, Budget& budget) {
  if (std::ranges::any_of(body.operations, is_switch)) Restorer(body).run(budget);
}

}  // namespace stretto::tensorflow
