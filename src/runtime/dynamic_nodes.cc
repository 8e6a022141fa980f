#include "runtime/dynamic_nodes.h"

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/limits.h"
#include "base/overloaded.h"
#include "ir/custom_operator.h"
#include "ir/evaluate.h"
#include "runtime/observer.h"

namespace stretto {
namespace {

using Inputs = std::span<const Tensor* const>;
using Tensors = std::vector<Tensor>;

/// Brings the host the few values that it must see. Others stay where they were computed.
struct HostView {
  const Execution& execution;
  const std::shared_ptr<Device>& device;

  Tensor operator()(const Tensor& x) const {
    return x.is_on_device() ? execution.context.on(device).to_host(x, execution.stream) : x;
  }
  int64_t scalar(const Tensor& x) const { return (*this)(x).to_vector<int64_t>().at(0); }
};

Tensors run_subgraph(const Program& program, Inputs inputs, const Bindings& bindings, const Execution& execution) {
  Tensors outputs(program.graph().outputs().size());
  program.run(inputs, outputs, execution, bindings);
  return outputs;
}

/// What a loop that never ran has stacked: nothing, with 0 for every size that only an iteration could have told.
Tensor empty_stack(const Type& type, Bindings bindings) {
  for (const Dim& dim : type.shape) {
    if (const std::string* symbol = dim.symbol_name()) bindings.try_emplace(*symbol, 0);
  }
  Ints shape = evaluate(type.shape, bindings);
  shape[0] = 0;
  return {type.dtype, std::move(shape)};
}

Tensor stack(Tensors items) {
  for (Tensor& item : items) {
    Ints shape = item.shape();
    shape.insert(shape.begin(), 1);
    item = item.reshaped(std::move(shape));
  }
  return evaluate(op::Concat{0}, items)[0];
}

Tensors run_loop(const op::Loop& loop, const Program& body, Inputs inputs, const Bindings& bindings,
                 const HostView& host) {
  const Tensor iteration(DType::kI64, {});
  std::vector<const Tensor*> arguments(inputs.begin() + 1, inputs.end());
  arguments[0] = &iteration;
  Tensors results;
  results.reserve(loop.results.types.size());  // The arguments point into it.
  for (int64_t i = 1; i <= loop.carried; ++i) arguments[i] = &results.emplace_back(*arguments[i]);

  std::vector<Tensors> items(loop.results.types.size() - loop.carried);
  const int64_t limit = host.scalar(*inputs[0]);
  bool go_on = host.scalar(*inputs[1]) != 0;
  for (int64_t i = 0; i < limit && go_on; ++i) {
    check_interrupt();
    count_loop_iteration();
    iteration.assign(Ints{i});
    Tensors outputs = run_subgraph(body, arguments, bindings, host.execution);
    auto output = std::make_move_iterator(outputs.begin());
    go_on = host.scalar(*output++) != 0;
    for (Tensor& carried : results) carried = *output++;
    for (Tensors& list : items) list.push_back(host(*output++));
  }
  for (Tensors& list : items) {
    results.push_back(list.empty() ? empty_stack(loop.results.types[results.size()], bindings)
                                   : stack(std::move(list)));
  }
  return results;
}

Tensors run_custom(const Node& node, const CustomOperator& kernel, Inputs inputs, const HostView& host) {
  const auto start = Observer::Clock::now();
  Tensors arguments;
  for (const Tensor* input : inputs) arguments.push_back(input != nullptr ? host(*input) : Tensor());
  Tensors outputs;
  for (const Type& type : kernel.infer(arguments)) outputs.push_back(Tensor::zeros(type.dtype, to_ints(type.shape)));
  kernel.run(arguments, outputs);
  if (Observer* observer = host.execution.observer) {
    observer->after_node({node, "custom", 0, start, Observer::Clock::now(), outputs});
  }
  return outputs;
}

void bind_results(const op::Results& results, const Tensors& outputs, Bindings& bindings) {
  if (outputs.size() != results.types.size()) throw internal_error("the node gave {} outputs", outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Type& type = results.types[i];
    if (outputs[i].dtype() != type.dtype || !match_shape(type.shape, outputs[i].shape(), bindings)) {
      throw bad_input("output {} is {}, where the model was built for {}", i, describe(outputs[i]), describe(type));
    }
  }
}

}  // namespace

std::vector<Tensor> run_dynamic_node(const Node& node, std::span<const std::unique_ptr<Program>> subprograms,
                                     std::span<const Tensor* const> inputs, Bindings& bindings,
                                     const Execution& execution, const std::shared_ptr<Device>& device) {
  const HostView host{execution, device};
  const Overloaded run{
      [&](const op::ReadSizes& read) {
        bind_sizes(read, host(*inputs[0]), bindings);
        return Tensors();
      },
      [&](const op::If&) {
        return run_subgraph(*subprograms[host.scalar(*inputs[0]) != 0 ? 0 : 1], inputs.subspan(1), bindings, execution);
      },
      [&](const op::Loop& loop) { return run_loop(loop, *subprograms[0], inputs, bindings, host); },
      [&](const op::Custom& custom) { return run_custom(node, *custom.kernel, inputs, host); },
      [&](const op::Fail& fail) -> Tensors { throw bad_input("{}", fail.message); },
      [&](const auto&) -> Tensors { throw internal_error("{} is not a dynamic operator", name(node.op())); }};
  try {
    Tensors outputs = std::visit(run, node.op());
    if (const op::Results* results = results_of(node.op())) bind_results(*results, outputs, bindings);
    return outputs;
  } catch (const Error& error) {
    throw blame_inputs(error, node);
  }
}

}  // namespace stretto
