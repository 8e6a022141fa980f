// Makes a plan: settles shapes and whatever follows from them, plans each kernel, and brings operands to its side.
#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/limits.h"
#include "ir/shape_rules.h"
#include "runtime/device_constants.h"
#include "runtime/plan.h"
#include "runtime/profile.h"
#include "runtime/step_list.h"

namespace stretto {
namespace {

using Address = Plan::Address;

// Position tables and small masks are kept with the plan. Larger ones are made on each run, so that a full plan cache
// stays small.
constexpr int64_t kMaxSettledBytes = int64_t{128} << 10;

Tensor type_only(DType dtype, Ints shape, bool on_device = false) {
  return on_device ? Tensor::on_device(dtype, std::move(shape), nullptr)
                   : Tensor::borrow(dtype, std::move(shape), nullptr);
}

class Planner {
 public:
  Planner(const Stage& stage, const PlanRequest& request)
      : stage_(stage), request_(request), bindings_(request.bindings) {
    for (const Tensor* input : request.inputs) {
      const Address address{Address::kFirstInput + std::ssize(slots_)};
      add_slot(type_only(input->dtype(), input->shape())).buffer(input->is_on_device()) =
          steps_.add_buffer(input->byte_size(), input->is_on_device(), address);
    }
  }

  Plan finish() && {
    for (const Stage::Task& task : stage_.tasks) {
      check_interrupt();
      try {
        add(task);
      } catch (const Error& error) {
        throw blame_inputs(error, *task.node);
      }
    }
    for (size_t i = 0; i < stage_.outputs.size(); ++i) {
      place_output(slots_[stage_.outputs[i]], request_.device ? request_.outputs[i] : Side::kHost);
    }
    if (!request_.whole_values) steps_.go_depth_first(request_.threads);
    std::move(steps_).finish(plan_);
    if (std::ranges::any_of(plan_.steps, [](const Plan::Step& step) { return step.worker != Plan::Worker::kHost; })) {
      static std::atomic<int64_t> plans_made = 0;
      plan_.device = request_.device;
      plan_.serial = ++plans_made;
    }
    return std::move(plan_);
  }

 private:
  /// One of the stage's values.
  struct Slot {
    Tensor tensor;  ///< With elements if `settled`.
    Type type;
    int64_t storage;  ///< The slot whose memory this one uses: itself, unless it is a reshape.
    bool settled = false;
    bool constant = false;
    bool priors = false;  ///< Kept with the plan, whatever their size.
    int64_t on_host = StepList::kNone;
    int64_t on_device = StepList::kNone;

    int64_t& buffer(bool device) { return device ? on_device : on_host; }
  };

  Slot& add_slot(Tensor tensor, bool settled = false) {
    Type type = type_of(tensor);
    return slots_.emplace_back(Slot{std::move(tensor), std::move(type), std::ssize(slots_), settled});
  }

  void add(const Stage::Task& task) {
    if (task.constant) {
      add_slot(task.constant, true).constant = true;
      return;
    }
    if (const auto* read = task.node->as<op::ReadSizes>()) {
      bind_sizes(*read, slots_[task.inputs[0]].tensor, bindings_);
      for (const std::string& symbol : read->symbols) plan_.bindings[symbol] = bindings_[symbol];
      return;
    }
    const Op op = stretto::bind(task.node->op(), bindings_);
    std::vector<const Type*> types;
    for (const int64_t input : task.inputs) types.push_back(input != Stage::kAbsent ? &slots_[input].type : nullptr);
    std::vector<Tensor> outputs;
    for (const Type& type : infer_types(op, types)) outputs.push_back(type_only(type.dtype, to_ints(type.shape)));

    if (task.lowered != nullptr) {
      add_call(task, op, std::move(outputs));
    } else {
      const Slot& source = slots_[task.inputs[0]];
      const int64_t storage = source.storage;
      add_slot(source.tensor.reshaped(outputs[0].shape()), source.settled).storage = storage;
    }
  }

  void add_call(const Stage::Task& task, const Op& op, std::vector<Tensor> outputs) {
    std::vector<Tensor> inputs;
    bool settled = !task.needs_data;
    for (const int64_t input : task.inputs) {
      inputs.push_back(input != Stage::kAbsent ? slots_[input].tensor : Tensor());
      settled = settled && (input == Stage::kAbsent || slots_[input].settled);
    }
    int64_t bytes = 0;
    for (const Tensor& output : outputs) bytes = checked_add(bytes, output.byte_size());
    // A kernel's plan may grow with its result, so one that could never be held is refused first.
    const std::shared_ptr<Allowance>& allowance = current_allowance();
    if (allowance && !task.lowered->on_host && bytes > allowance->limits().memory) allowance->refuse(bytes);
    const bool priors = settled && makes_priors(task);
    settled = bytes == 0 || (settled && (task.gives_sizes || priors || bytes <= kMaxSettledBytes));

    if (!settled) return add_step(task, op, inputs, std::move(outputs));
    if (bytes > 0) {
      const Lowered& lowered = *task.lowered;
      const Site site{op, inputs, outputs, request_.threads};
      const Call call = (lowered.on_host ? *lowered.on_host : lowered.kernel).plan(site);
      for (Tensor& output : outputs) output = Tensor(output.dtype(), output.shape());
      run_now(call, inputs, outputs);
    }
    for (Tensor& output : outputs) add_slot(std::move(output), true).priors = priors;
  }

  bool makes_priors(const Stage::Task& task) const {
    const auto holds_priors = [&](int64_t input) { return slots_[slots_[input].storage].priors; };
    return task.node->is_any<op::PriorBoxes>() ||
           (task.node->is_any<op::Concat>() && std::ranges::any_of(task.inputs, holds_priors));
  }

  void run_now(const Call& call, std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
    const auto pointers = [](std::span<const Tensor> tensors) {
      std::vector<void*> list(tensors.size());
      std::ranges::transform(tensors, list.begin(), &Tensor::mutable_bytes);
      return list;
    };
    Team team(request_.threads);
    call.run({pointers(inputs), pointers(outputs), allocate(call.scratch_bytes).get(), team});
  }

  void add_step(const Stage::Task& task, const Op& op, std::span<const Tensor> inputs, std::vector<Tensor> outputs) {
    const Site site{op, inputs, outputs, request_.threads};
    const Kernel& kernel = task.lowered->kernel;
    const bool device = task.lowered->on_host.has_value();
    Plan::Step step{.call = kernel.plan(site),
                    .node = task.node,
                    .worker = device ? Plan::Worker::kDevice : Plan::Worker::kHost,
                    .input_count = site.inputs.size(),
                    .flops = count_flops(site.op, site.inputs, site.outputs)};
    Ints buffers;
    for (const int64_t input : task.inputs) {
      const bool unread = input == Stage::kAbsent || contains(kernel.packed, std::ssize(buffers));
      buffers.push_back(unread ? StepList::kNone : buffer_of(slots_[input], device));
    }
    for (const Tensor& output : site.outputs) {
      buffers.push_back(add_slot(output).buffer(device) = steps_.add_buffer(output.byte_size(), device));
    }
    step.results = std::move(outputs);
    steps_.add(std::move(step), std::move(buffers));
  }

  /// The value's buffer on one side. It crosses over at most once.
  int64_t buffer_of(const Slot& value, bool device) {
    Slot& slot = slots_[value.storage];
    int64_t& buffer = slot.buffer(device);
    if (buffer != StepList::kNone) return buffer;
    const int64_t bytes = slot.tensor.byte_size();
    if (slot.settled && bytes > 0) return buffer = steps_.add_buffer(bytes, device, hold(slot, device));
    buffer = steps_.add_buffer(bytes, device);
    if (bytes > 0) steps_.copy(slot.buffer(!device), buffer);
    return buffer;
  }

  Address hold(const Slot& slot, bool device) {
    const Tensor& held =
        plan_.settled.emplace_back(!device         ? slot.tensor
                                   : slot.constant ? request_.constants->get(slot.tensor, *request_.context)
                                                   : request_.context->to_device(slot.tensor));
    return {Address::kAbsolute, reinterpret_cast<uintptr_t>(held.bytes())};
  }

  /// A producer or a transfer writes straight into the output. Only what lives elsewhere already is copied.
  void place_output(const Slot& slot, Side side) {
    const bool device = side == Side::kEither ? slots_[slot.storage].on_host == StepList::kNone && !slot.settled
                                              : side == Side::kDevice;
    const Address address{Address::kFirstInput + std::ssize(request_.inputs) + std::ssize(plan_.outputs)};
    plan_.outputs.push_back(type_only(slot.type.dtype, slot.tensor.shape(), device));
    const int64_t buffer = buffer_of(slot, device);
    if (!steps_.place(buffer, address))
      steps_.copy(buffer, steps_.add_buffer(slot.tensor.byte_size(), device, address));
  }

  const Stage& stage_;
  const PlanRequest& request_;
  Bindings bindings_;
  std::vector<Slot> slots_;  ///< By the stage's value numbers.
  StepList steps_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Stage& stage, const PlanRequest& request) { return Planner(stage, request).finish(); }

}  // namespace stretto
