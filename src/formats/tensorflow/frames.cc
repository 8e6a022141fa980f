// Restores loops from frames, as TensorFlow 1 writes them and as freezing lowers While.
//
// Each variable goes from Enter to Merge, where the condition reads it, and on to a Switch. From there it leaves by
// Exit, or passes through the step and NextIteration back to its Merge. All the Switches share one LoopCond.
#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "formats/tensorflow/prepare.h"

namespace stretto::tensorflow {
namespace {

struct Frame {
  Indices merges;
  Indices invariants;  ///< The Enters that feed no Merge.
  Indices switches;
};

/// The Merge's input that is of this kind, if there is one.
Edge input_of_kind(const Body& body, const Operation& merge, std::string_view kind) {
  const auto found =
      std::ranges::find(merge.inputs, kind, [&](Edge input) -> std::string_view { return body[input].kind; });
  return found != merge.inputs.end() ? *found : Edge();
}

size_t condition_of(const Body& body, const Operation& exit) {
  const Operation& gate = body[source(body, exit.input(0))];
  const Edge condition = source(body, gate.input(1));
  return gate.kind == "Switch" && body[condition].kind == "LoopCond" ? condition.operation : kNone;
}

Error malformed(const Operation& operation) {
  return invalid("the node {} belongs to a loop that is incomplete; a cut must lie outside loops",
                 quote(operation.name));
}

/// Walks back from the Exits to the Enters. Frames inside this one are entered by their Exits, and so count upwards.
Frame find_frame(const Body& body, size_t condition, const Indices& exits) {
  Frame frame;
  std::unordered_set<size_t> seen;
  std::vector<std::pair<size_t, int64_t>> pending;
  for (const size_t exit : exits) pending.emplace_back(body.operations[exit].inputs[0].operation, 0);
  while (!pending.empty()) {
    auto [index, depth] = pending.back();
    pending.pop_back();
    if (!seen.insert(index).second) continue;
    const Operation& operation = body.operations[index];
    const Edge next = operation.kind == "Merge" ? input_of_kind(body, operation, "NextIteration") : Edge();
    if (depth == 0 && next) {
      frame.merges.push_back(index);
      pending.emplace_back(next.operation, 0);
    } else if (depth == 0 && operation.kind == "Enter") {
      frame.invariants.push_back(index);
    } else {
      if (operation.kind == "Switch" && source(body, operation.input(1)) == Edge{condition})
        frame.switches.push_back(index);
      depth += operation.kind == "Exit" ? 1 : operation.kind == "Enter" ? -1 : 0;
      for (const Edge input : operation.inputs) pending.emplace_back(input.operation, depth);
      for (const size_t control : operation.controls) pending.emplace_back(control, depth);
    }
  }
  std::ranges::sort(frame.merges);
  return frame;
}

void restore_loop(Body& body, size_t condition, const Indices& exits, Budget& budget) {
  const Frame frame = find_frame(body, condition, exits);
  const auto defuse = [&](size_t index) {
    if (index == kNone || body.operations[index].inputs.size() != 1) throw malformed(body.operations[condition]);
    body.operations[index].kind = "Identity";
    return Edge{index};
  };
  const std::string name = body.operations[condition].name;
  Operation loop{name.substr(0, name.rfind('/')), "While"};
  Boundary boundary;
  Edges nexts;
  for (const size_t merge : frame.merges) {
    boundary.arguments.push_back({merge});
    loop.inputs.push_back(defuse(input_of_kind(body, body.operations[merge], "Enter").operation));
    nexts.push_back(defuse(input_of_kind(body, body.operations[merge], "NextIteration").operation));
  }
  for (const size_t enter : frame.invariants) {
    for (Edges* edges : {&boundary.arguments, &loop.inputs, &nexts}) edges->push_back(defuse(enter));
  }
  for (const size_t index : frame.switches) {
    Operation& gate = body.operations[index];
    gate.kind = "IdentityN";
    gate.inputs = Edges(2, gate.inputs[0]);
  }
  loop.bodies.push_back(extract(body, {defuse(condition)}, {}, boundary));
  loop.bodies.push_back(extract(body, nexts, {}, boundary));
  for (const Body& inner : loop.bodies) budget.spend(inner.operations.size());

  const size_t place = body.add(std::move(loop));
  for (const size_t index : exits) {
    Operation& exit = body.operations[index];
    const auto merge = std::ranges::find(frame.merges, source(body, exit.inputs[0]).operation);
    if (merge == frame.merges.end()) throw malformed(exit);
    exit = {exit.name, "Identity", {{place, static_cast<size_t>(merge - frame.merges.begin())}}};
  }
}

}  // namespace

void restore_loops(Body& body, Budget& budget) {
  std::map<size_t, Indices> exits;
  for (size_t i = 0; i < body.operations.size(); ++i) {
    if (body.operations[i].kind == "Exit") exits[condition_of(body, body.operations[i])].push_back(i);
  }
  if (exits.empty()) return;
  // On the way back from the results, outer frames come first, and then hide the others.
  Indices pending = body.controls;
  for (const Edge result : body.results) pending.push_back(result.operation);
  std::unordered_set<size_t> seen{kNone};
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    if (!seen.insert(index).second) continue;
    if (body.operations[index].kind == "Exit") {
      const size_t condition = condition_of(body, body.operations[index]);
      if (condition == kNone || std::ranges::count(exits[condition], index) == 0)
        throw malformed(body.operations[index]);
      restore_loop(body, condition, exits[condition], budget);
    }
    const Operation& operation = body.operations[index];
    for (const Edge input : operation.inputs) pending.push_back(input.operation);
    pending.insert(pending.end(), operation.controls.begin(), operation.controls.end());
  }
}

}  // namespace stretto::tensorflow
