#include "runtime/stage.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/interrupt.h"
#include "base/limits.h"

namespace stretto {
namespace {

/// Nodes that need data are anchored in the stage where they stand. The others float: every stage that uses one gets
/// its own copy, so that what follows from sizes never passes between stages and is always at the planner's hand.
class Scheduler {
 public:
  Scheduler(const Graph& graph, const Partition& partition) : graph_(graph), partition_(partition) {
    for (const Value* input : graph.inputs()) register_of(input);
    anchored_.emplace_back();
    for (const Node& node : graph.nodes()) place(node);
  }

  Schedule finish() && {
    Schedule schedule;
    schedule.stages.resize(anchored_.size());
    // Backwards, so that each stage knows which of its values the later ones have asked for.
    for (size_t index = anchored_.size(); index-- > 0;) build(index, schedule.stages[index]);
    schedule.registers = std::ssize(registers_);
    return schedule;
  }

 private:
  bool floats(const Value* value) const {
    return value->producer() != nullptr && floating_.contains(value->producer());
  }

  void place(const Node& node) {
    positions_.emplace(&node, positions_.size());
    const bool data_free =
        std::ranges::all_of(node.inputs(), [&](const Value* x) { return x == nullptr || floats(x); });
    const bool dynamic = is_dynamic(node.op());
    if (data_free && !dynamic) {
      floating_.insert(&node);
    } else if (!dynamic || (data_free && node.as<op::ReadSizes>() != nullptr)) {
      anchored_.back().push_back(&node);
    } else {
      dynamic_.push_back(&node);
      anchored_.emplace_back();
    }
  }

  int64_t register_of(const Value* value) { return registers_.try_emplace(value, registers_.size()).first->second; }

  /// The register of a value that the stage reads. As stages are built backwards, the first reader met is the last.
  int64_t read(const Value* value, Stage& stage) {
    if (read_.insert(value).second) stage.released.push_back(register_of(value));
    return register_of(value);
  }

  /// Adds the floating nodes that `values` depend on.
  void add_floating(Values values, std::map<size_t, const Node*>& nodes) const {
    while (!values.empty()) {
      const Value* value = values.back();
      values.pop_back();
      if (value == nullptr || !floats(value)) continue;
      const Node* node = value->producer();
      if (nodes.emplace(positions_.at(node), node).second) {
        values.insert(values.end(), node->inputs().begin(), node->inputs().end());
      }
    }
  }

  /// What the stage must hand on.
  Values outputs_of(size_t index, Stage& stage) {
    if (index == dynamic_.size()) return graph_.outputs();
    Values outputs;
    stage.dynamic = dynamic_[index];
    for (const Value* output : stage.dynamic->outputs()) stage.dynamic_outputs.push_back(read(output, stage));
    for (Value* input : stage.dynamic->inputs()) {
      stage.dynamic_inputs.push_back(input != nullptr ? read(input, stage) : Stage::kAbsent);
      if (input != nullptr && floats(input)) outputs.push_back(input);
    }
    for (const Node* node : anchored_[index]) {
      std::ranges::copy_if(node->outputs(), std::back_inserter(outputs), [&](Value* x) { return read_.contains(x); });
    }
    for (const Value* output : outputs) stage.output_registers.push_back(register_of(output));
    return outputs;
  }

  void build(size_t index, Stage& stage) {
    const Values outputs = outputs_of(index, stage);
    std::map<size_t, const Node*> nodes;  // In the graph's order.
    std::map<size_t, const Node*> for_sizes;
    add_floating(outputs, nodes);
    for (const Node* node : anchored_[index]) {
      nodes.emplace(positions_.at(node), node);
      add_floating(node->inputs(), nodes);
      if (is_dynamic(node->op())) add_floating(node->inputs(), for_sizes);
    }

    // The copies of floating nodes may grow with the square of the graph.
    check_interrupt();
    check_inlining(copies_ += std::ssize(nodes));

    std::unordered_map<const Value*, int64_t> numbers{{nullptr, Stage::kAbsent}};
    const auto number = [&](const Value* value) { numbers.emplace(value, std::ssize(numbers) - 1); };
    const auto take_from_outside = [&](const Values& values) {
      for (const Value* value : values) {
        if (numbers.contains(value)) continue;
        if (value->producer() != nullptr && nodes.contains(positions_.at(value->producer()))) continue;
        number(value);
        stage.input_registers.push_back(read(value, stage));
      }
    };
    for (const auto& [position, node] : nodes) take_from_outside(node->inputs());
    take_from_outside(outputs);

    SymbolSet symbols;
    for (const auto& [position, node] : nodes) {
      Stage::Task& task = stage.tasks.emplace_back(make_task(*node));
      task.gives_sizes = for_sizes.contains(position);
      for (const Value* input : node->inputs()) task.inputs.push_back(numbers.at(input));
      std::ranges::for_each(node->outputs(), number);
      collect_symbols(node->op(), symbols);
    }
    for (const Node* node : anchored_[index]) {
      for (const std::string& symbol : defined_symbols(node->op())) symbols.erase(symbol);
    }
    stage.symbols.assign(symbols.begin(), symbols.end());
    for (const Value* output : outputs) stage.outputs.push_back(numbers.at(output));
  }

  Stage::Task make_task(const Node& node) const {
    const auto lowered = partition_.find(&node);
    Stage::Task task{&node, lowered != partition_.end() ? &lowered->second : nullptr};
    task.needs_data = !floating_.contains(&node);
    if (const auto* constant = node.as<op::Constant>()) {
      task.constant = needs_alignment(*node.output()) ? constant->value.aligned() : constant->value;
    }
    return task;
  }

  bool needs_alignment(const Value& value) const {
    return std::ranges::any_of(value.users(), [&](const Node* user) {
      const auto lowered = partition_.find(user);
      if (lowered == partition_.end()) return true;
      if (lowered->second.on_host) return floating_.contains(user);  // An upload reads bytewise.
      for (int64_t i = 0; i < std::ssize(user->inputs()); ++i) {
        if (user->input(i) == &value && !contains(lowered->second.kernel.any_alignment, i)) return true;
      }
      return false;
    });
  }

  const Graph& graph_;
  const Partition& partition_;
  std::unordered_map<const Node*, size_t> positions_;
  std::unordered_set<const Node*> floating_;
  std::vector<std::vector<const Node*>> anchored_;  ///< By stage.
  std::vector<const Node*> dynamic_;                ///< The node after each stage but the last.
  std::unordered_map<const Value*, int64_t> registers_;
  std::unordered_set<const Value*> read_;
  int64_t copies_ = -std::ssize(graph_.nodes());  ///< The tasks beyond one for each node.
};

}  // namespace

Schedule make_schedule(const Graph& graph, const Partition& partition) { return Scheduler(graph, partition).finish(); }

}  // namespace stretto
