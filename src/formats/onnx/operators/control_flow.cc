// Branches and loops.
#include "ir/composites/control_flow.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/scope.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

/// Imports a subgraph into the given builder, and returns its outputs.
using Importer = std::function<Items(Builder&, const Capture&)>;

bool is_sequence(const Item& item) {
  return std::holds_alternative<List>(item) || std::holds_alternative<PackedList>(item);
}

bool is_empty_list(const Item& item) {
  return std::holds_alternative<List>(item) && std::get<List>(item).tensors.empty();
}

/// For each output of a trial import, the rank of its tensors if it is a sequence. An empty sequence does not say what
/// it will hold, so the other branch, or the loop that fills it, has to.
Ints sequence_ranks(const Builder& b, const Importer& import) {
  Subgraph trial(b);
  Ints ranks;
  for (const Item& item : import(trial.builder(), trial.capturer())) {
    ranks.push_back(is_sequence(item) ? as_packed(trial.builder(), item).rank() : 0);
  }
  return ranks;
}

/// Items as the tensors that cross into or out of a subgraph: two for a sequence, and null for nothing.
Values to_tensors(Builder& b, const Items& items, const Ints& ranks = {}) {
  Values tensors;
  for (size_t i = 0; i < items.size(); ++i) {
    if (is_sequence(items[i])) {
      const PackedList list = as_packed(b, items[i], i < ranks.size() ? ranks[i] : 0);
      tensors.insert(tensors.end(), {list.elements, list.shapes});
    } else {
      tensors.push_back(std::holds_alternative<Nothing>(items[i]) ? nullptr : std::get<Value*>(items[i]));
    }
  }
  return tensors;
}

/// The reverse. Only the kinds of the items in `like` are read.
Items from_tensors(const Values& tensors, const Items& like) {
  if (std::ssize(tensors) != std::ssize(like) + std::ranges::count_if(like, is_sequence)) {
    throw invalid("a value is a tensor on one path, and a sequence on another");
  }
  Items items;
  auto next = tensors.begin();
  for (const Item& model : like) {
    Value* first = *next++;
    if (first == nullptr) {
      items.emplace_back();
    } else if (!is_sequence(model)) {
      items.emplace_back(first);
    } else if (Value* shapes = *next++; shapes != nullptr) {
      items.emplace_back(PackedList{first, shapes});
    }
  }
  return items;
}

Items if_else(Builder& b, const Call& node) {
  const auto importer = [&](std::string_view name) -> Importer {
    return [&node, name](Builder& in, const Capture& capture) {
      return Scope(node.scope(), node.graph(name), in, capture).run({});
    };
  };
  Items last;
  bool inlined = false;
  const auto branch = [&](std::string_view name, std::string_view other) -> Branch {
    return [&, name, other](Builder& in, const Capture& capture) {
      last = importer(name)(in, capture);
      inlined = !capture;
      if (inlined) return Values();
      return to_tensors(in, last,
                        std::ranges::any_of(last, is_empty_list) ? sequence_ranks(b, importer(other)) : Ints());
    };
  };
  const Values results =
      conditional(b, node.scalar(0), branch("then_branch", "else_branch"), branch("else_branch", "then_branch"));
  return inlined ? last : from_tensors(results, last);
}

/// One iteration's carried items, followed by the tensors to stack, and whether to go on.
struct Step {
  Items outputs;
  Value* go_on = nullptr;
};

using StepImporter = std::function<Step(Builder&, const Capture&, Value* index, const Items& carried)>;

/// `loop` for items. Returns the carried ones, and then the stacked tensors.
Items iterate(Builder& b, Value* limit, Value* go_on, const Items& initial, const StepImporter& import) {
  const auto first_iteration = [&](Builder& in, const Capture& capture) {
    Items carried;
    for (const Item& item : initial) carried.push_back(capture_item(item, capture));
    return import(in, capture, in.graph().add_input("", {DType::kI64, {}}), carried).outputs;
  };
  const auto expect_present = [](Values tensors) {
    if (std::ranges::count(tensors, nullptr) > 0)
      throw unsupported("a loop cannot carry an optional that has no value");
    return tensors;
  };
  const Ints ranks = std::ranges::any_of(initial, is_empty_list) ? sequence_ranks(b, first_iteration) : Ints();
  const auto body = [&](Builder& in, const Capture& capture, Value* index, const Values& carried) {
    const Step step = import(in, capture, index, from_tensors(carried, initial));
    if (step.outputs.size() < initial.size()) throw invalid("the body has too few outputs");
    const auto boundary = step.outputs.begin() + std::ssize(initial);
    Iteration iteration{expect_present(to_tensors(in, Items(step.outputs.begin(), boundary), ranks)), {}, step.go_on};
    for (const Item& item : std::span(boundary, step.outputs.end()))
      iteration.items.push_back(expect_tensor(item, "a scan output"));
    return iteration;
  };
  const Iteration end = loop(b, limit, go_on, expect_present(to_tensors(b, initial, ranks)), body);
  Items outputs = from_tensors(end.carried, initial);
  outputs.insert(outputs.end(), end.items.begin(), end.items.end());
  return outputs;
}

Items while_loop(Builder& b, const Call& node) {
  const GraphProto& body = node.graph("body");
  if (body.inputs.size() < 2 || body.outputs.empty())
    throw invalid("the body must take a count and a condition, and give a condition");
  const auto import = [&](Builder& in, const Capture& capture, Value* index, const Items& carried) {
    // Some exporters declare the two scalars as vectors, and use them so.
    const auto as_declared = [&](Value* x, size_t input) {
      return in.reshape(x, Shape(body.inputs[input].shape ? body.inputs[input].shape->size() : 0, 1));
    };
    Items inputs{as_declared(index, 0), as_declared(in.scalar(DType::kBool, 1), 1)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const Items outputs = Scope(node.scope(), body, in, capture).run(inputs);
    return Step{Items(outputs.begin() + 1, outputs.end()), in.reshape(expect_tensor(outputs[0], "the condition"), {})};
  };
  const Items initial(node.items().begin() + std::min<int64_t>(2, std::ssize(node.items())), node.items().end());
  return iterate(b, node.optional_scalar(0), node.optional_scalar(1), initial, import);
}

/// The entry of a list attribute that may be absent, in which case all are 0.
int64_t entry(const Call& node, std::string_view name, int64_t index) {
  const Ints values = node.integers(name, Ints(index + 1, 0));
  if (index >= std::ssize(values)) throw invalid("the attribute {} has too few entries", quote(name));
  return values[index];
}

/// How many of the operands are states. At least one is left to be a sequence.
int64_t count_states(const Call& node, const Values& operands) {
  const int64_t sequences = node.integer("num_scan_inputs");
  if (sequences < 1 || sequences > std::ssize(operands)) throw invalid("num_scan_inputs does not suit the inputs");
  return std::ssize(operands) - sequences;
}

/// Scans `operands`, which are the states and then the sequences. `reach` leads from the node's graph to that of `b`.
Values scan_once(Builder& b, const Call& node, const Values& operands, const Capture& reach) {
  const int64_t states = count_states(node, operands);
  const std::string_view directions = node.opset() < 9 ? "directions" : "scan_input_directions";
  Values sequences;
  for (int64_t i = 0; i < std::ssize(operands) - states; ++i) {
    Value* x = b.move_axis(operands[states + i], entry(node, "scan_input_axes", i), 0);
    if (i > 0) x = split_axis(b, x, 0, {sequences[0]->size(0)});  // Only to check that the lengths agree.
    sequences.push_back(entry(node, directions, i) != 0 ? flip(b, x, 0) : x);
  }
  const auto import = [&](Builder& in, const Capture& capture, Value* index, Items inputs) {
    for (Value* sequence : sequences) inputs.emplace_back(in.gather(capture(sequence), index, 0));
    return Step{Scope(node.scope(), node.graph("body"), in, [&](Value* x) { return capture(reach(x)); }).run(inputs)};
  };
  Values outputs;
  for (const Item& item :
       iterate(b, b.size(sequences[0]->size(0)), nullptr, Items(operands.begin(), operands.begin() + states), import)) {
    Value* y = expect_tensor(item, "a state");
    if (const int64_t i = std::ssize(outputs) - states; i >= 0) {
      y = b.move_axis(entry(node, "scan_output_directions", i) != 0 ? flip(b, y, 0) : y, 0,
                      entry(node, "scan_output_axes", i));
    }
    outputs.push_back(y);
  }
  return outputs;
}

/// In opset 8, everything has a batch axis in front, and each entry of the batch may have a length of its own.
Values scan_batch(Builder& b, const Call& node) {
  Values operands;
  for (size_t i = 1; i < node.items().size(); ++i) operands.push_back(node.input(i));
  if (operands.empty()) throw invalid("there is nothing to scan");
  const Dim steps = operands.back()->size(1);
  const int64_t states = count_states(node, operands);
  const auto scan_entry = [&](Builder& in, const Capture& capture, Value* index, const Values&) {
    const auto pick = [&](Value* x) { return in.gather(capture(x), index, 0); };
    const Dim length = node.optional(0) != nullptr ? in.read_sizes(pick(node.input(0)), true).at(0) : steps;
    Values own;
    for (Value* x : operands) own.push_back(std::ssize(own) < states ? pick(x) : in.slice(pick(x), 0, 0, length));
    Values outputs = scan_once(in, node, own, capture);
    for (Value*& y : std::span(outputs).subspan(states)) y = pad_axis(in, y, 0, 0, steps - length);
    return Iteration{{}, outputs};
  };
  return loop(b, b.size(operands.back()->size(0)), nullptr, {}, scan_entry).items;
}

Items scan(Builder& b, const Call& node) {
  return node.opset() < 9 ? scan_batch(b, node) : scan_once(b, node, node.inputs(), std::identity());
}

Items sequence_map(Builder& b, const Call& node) {
  const GraphProto& body = node.graph("body");
  const auto apply = [&](Builder& in, const Capture& capture, Value* index, Items lists) {
    Items inputs;
    for (const Item& given : node.items()) {
      const Item item = capture ? capture_item(given, capture) : given;
      inputs.push_back(is_sequence(item) ? element_at(in, item, index) : item);
    }
    const Items outputs = Scope(node.scope(), body, in, capture).run(inputs);
    for (size_t i = 0; i < lists.size(); ++i)
      lists[i] = with_element(in, lists[i], expect_tensor(outputs[i], "an output"), nullptr);
    return Step{lists};
  };
  Items lists;
  for (const ValueInfoProto& output : body.outputs)
    lists.emplace_back(List{find_dtype(output.type_code).value_or(DType::kF32)});
  const Item first = node.item(0);
  if (const auto* known = std::get_if<List>(&first)) {
    for (int64_t i = 0; i < std::ssize(known->tensors); ++i) lists = apply(b, {}, b.size(i), lists).outputs;
    return lists;
  }
  return iterate(b, b.size(as_packed(b, first).length()), nullptr, lists, apply);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"If", if_else},
    {"Loop", while_loop},
    {"Scan", scan},
    {"SequenceMap", sequence_map},
});

}  // namespace

Operators control_flow_operators() { return kOperators; }

}  // namespace stretto::onnx
