#include "runtime/program.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "runtime/dynamic_nodes.h"
#include "runtime/observer.h"

namespace stretto {
namespace {

void bind_inputs(const Graph& graph, std::span<const Tensor* const> inputs, Bindings& bindings) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& input = *graph.inputs()[i];
    if (inputs[i]->dtype() != input.dtype() || !match_shape(input.shape(), inputs[i]->shape(), bindings)) {
      throw bad_input("input {}: expected {}, got {}", quote(input.name()), describe(input.type()),
                      describe(*inputs[i]));
    }
  }
}

/// Allocates the outputs that the caller did not supply, and checks the others.
void prepare_outputs(const Plan& plan, const Graph& graph, Device* device, std::span<Tensor> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& result = plan.outputs[i];
    if (!outputs[i]) {
      outputs[i] = result.is_on_device() ? allocate_on(*device, result.dtype(), result.shape())
                                         : Tensor(result.dtype(), result.shape());
    } else if (outputs[i].dtype() != result.dtype() || outputs[i].shape() != result.shape()) {
      throw bad_input("output {}: the result is {}, but the buffer given for it is {}", quote(graph.output_names()[i]),
                      describe(result), describe(outputs[i]));
    } else if (outputs[i].is_on_device() && !is_aligned_on_device(outputs[i])) {
      throw bad_input("output {}: a buffer on a device must be aligned to {} bytes", quote(graph.output_names()[i]),
                      kDeviceAlignment);
    }
  }
}

/// The same for a whole model's. They must fit beside all that the engine holds, but are not counted afterwards, since
/// the caller may keep any number.
void prepare_callers_outputs(const Plan& plan, const Graph& graph, Device* device, std::span<Tensor> outputs) {
  int64_t bytes = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i] && !plan.outputs[i].is_on_device()) bytes = checked_add(bytes, plan.outputs[i].byte_size());
  }
  check_room(bytes);
  const std::shared_ptr<Allowance> none;
  const LimitScope uncounted(none);
  prepare_outputs(plan, graph, device, outputs);
}

}  // namespace

bool match_shape(const Shape& shape, IntSpan sizes, Bindings& bindings) {
  if (shape.size() != sizes.size()) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (const std::string* symbol = shape[axis].symbol_name()) bindings.try_emplace(*symbol, sizes[axis]);
  }
  return std::ranges::equal(shape, sizes, [&](const Dim& dim, int64_t size) { return dim.evaluate(bindings) == size; });
}

Program::Program(Graph& graph, ProgramOptions options, bool nested)
    : graph_(graph),
      options_(std::move(options)),
      nested_(nested),
      device_(options_.backends.at(0)->device()),
      partition_(partition(graph, options_.backends)),
      schedule_(make_schedule(graph, partition_)) {
  for (const Stage& stage : schedule_.stages) {
    StageState& state = states_.emplace_back(options_.plan_cache_capacity);
    if (stage.dynamic == nullptr) continue;
    for (Graph* subgraph : subgraphs(stage.dynamic->op())) {
      state.subprograms.push_back(std::make_unique<Program>(*subgraph, options_, true));
    }
  }
}

void Program::for_each_node(const std::function<void(const Node&, const Backend*)>& visit) const {
  for (const Node& node : graph_.nodes()) {
    const auto lowered = partition_.find(&node);
    visit(node, lowered != partition_.end() ? lowered->second.backend : nullptr);
  }
  for (const StageState& state : states_) {
    for (const auto& subprogram : state.subprograms) subprogram->for_each_node(visit);
  }
}

void Program::forget_plans() const {
  for (const StageState& state : states_) {
    state.plans.clear();
    for (const auto& subprogram : state.subprograms) subprogram->forget_plans();
  }
}

std::vector<Side> Program::sides_of(const Stage& stage, std::span<const Tensor> outputs, bool device_outputs) const {
  if (!device_) return {};
  std::vector<Side> sides(stage.outputs.size(), Side::kEither);
  for (size_t i = 0; !nested_ && stage.dynamic == nullptr && i < sides.size(); ++i) {
    sides[i] = (outputs[i] ? outputs[i].is_on_device() : device_outputs) ? Side::kDevice : Side::kHost;
  }
  return sides;
}

std::shared_ptr<const Plan> Program::plan_for(size_t stage, std::span<const Tensor* const> inputs,
                                              std::span<const Side> sides, const Bindings& bindings, Context& context,
                                              bool whole_values) const {
  Ints& key = context.key;
  key.assign({whole_values ? 1 : 0});
  for (const Tensor* input : inputs) key.insert(key.end(), input->shape().begin(), input->shape().end());
  for (const std::string& symbol : schedule_.stages[stage].symbols) {
    const auto bound = bindings.find(symbol);
    if (bound == bindings.end()) throw internal_error("nothing gives the size {} a value", quote(symbol));
    key.push_back(bound->second);
  }
  if (device_) {
    for (const Tensor* input : inputs) key.push_back(input->is_on_device() ? 1 : 0);
    for (const Side side : sides) key.push_back(static_cast<int64_t>(side));
  }
  PlanCache& plans = states_[stage].plans;
  if (std::shared_ptr<const Plan> plan = plans.find(key)) return plan;
  const DeviceContext* on_device = device_ ? &context.on(device_) : nullptr;
  const PlanRequest request{inputs, bindings, options_.threads,   whole_values,
                            sides,  device_,  &device_constants_, on_device};
  return plans.insert(key, make_plan(schedule_.stages[stage], request));
}

std::shared_ptr<const Plan> Program::prepare(std::span<const Tensor* const> inputs) const {
  Bindings bindings;
  bind_inputs(graph_, inputs, bindings);
  std::vector<const Tensor*> operands;
  for (const int64_t number : schedule_.stages[0].input_registers) operands.push_back(inputs[number]);
  Context context;
  const std::vector<Tensor> outputs(graph_.outputs().size());
  return plan_for(0, operands, sides_of(schedule_.stages[0], outputs, false), bindings, context, false);
}

void Program::run(std::span<const Tensor* const> inputs, std::span<Tensor> outputs, const Execution& execution,
                  Bindings bindings) const {
  bind_inputs(graph_, inputs, bindings);
  const auto is_misaligned = [](const Tensor* x) { return x->is_on_device() && !is_aligned_on_device(*x); };
  if (!device_ || std::ranges::none_of(inputs, is_misaligned)) return run_stages(inputs, outputs, execution, bindings);

  std::deque<Tensor> copies;
  std::vector<const Tensor*> aligned(inputs.begin(), inputs.end());
  for (const Tensor*& input : aligned) {
    if (is_misaligned(input))
      input = &copies.emplace_back(execution.context.on(device_).to_device(*input, execution.stream));
  }
  run_stages(aligned, outputs, execution, bindings);
}

void Program::run_stages(std::span<const Tensor* const> inputs, std::span<Tensor> outputs, const Execution& execution,
                         Bindings& bindings) const {
  const int64_t input_count = std::ssize(inputs);
  std::vector<Tensor> registers(schedule_.registers - input_count);
  const auto gather = [&](const Ints& numbers) {
    std::vector<const Tensor*> tensors(numbers.size());
    std::ranges::transform(numbers, tensors.begin(), [&](int64_t number) -> const Tensor* {
      if (number == Stage::kAbsent) return nullptr;
      return number < input_count ? inputs[number] : &registers[number - input_count];
    });
    return tensors;
  };
  const auto store = [&](const Ints& numbers, std::vector<Tensor> tensors) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (numbers[i] >= input_count) registers[numbers[i] - input_count] = std::move(tensors[i]);
    }
  };

  const bool whole_values = execution.observer != nullptr && execution.observer->wants_elements();
  for (size_t index = 0; index < schedule_.stages.size(); ++index) {
    const Stage& stage = schedule_.stages[index];
    const std::vector<const Tensor*> operands = gather(stage.input_registers);
    const std::shared_ptr<const Plan> plan = plan_for(
        index, operands, sides_of(stage, outputs, execution.device_outputs), bindings, execution.context, whole_values);
    std::vector<Tensor> handed_on(stage.output_registers.size());
    const std::span<Tensor> results = stage.dynamic != nullptr ? handed_on : outputs;
    execution.context.arena(plan->arena_bytes);  // First, so that a run which lacks the memory has made no outputs.
    const bool is_callers = !nested_ && stage.dynamic == nullptr;
    (is_callers ? prepare_callers_outputs : prepare_outputs)(*plan, graph_, device_.get(), results);
    plan->run(operands, results, execution);
    if (stage.dynamic == nullptr) return;

    store(stage.output_registers, std::move(handed_on));
    bindings.insert(plan->bindings.begin(), plan->bindings.end());
    store(stage.dynamic_outputs, run_dynamic_node(*stage.dynamic, states_[index].subprograms,
                                                  gather(stage.dynamic_inputs), bindings, execution, device_));
    store(stage.released, std::vector<Tensor>(stage.released.size()));
  }
}

}  // namespace stretto
