// Makes a plan: settles shapes and whatever follows from them, plans each kernel, and lays out the arena.
#include <algorithm>

#include "base/error.h"
#include "ir/shape_rules.h"
#include "runtime/arena_layout.h"
#include "runtime/plan.h"
#include "runtime/profile.h"

namespace stretto {
namespace {

using Address = Plan::Address;

// Position tables and small masks are kept with the plan. Larger ones are made on each run, so that a full plan cache
// stays small.
constexpr int64_t kMaxSettledBytes = int64_t{128} << 10;

Tensor type_only(DType dtype, Ints shape) { return Tensor::borrow(dtype, std::move(shape), nullptr); }

class Planner {
 public:
  Planner(const Stage& stage, std::span<const Tensor* const> inputs, Bindings bindings, int threads)
      : stage_(stage), bindings_(std::move(bindings)), threads_(threads), input_count_(std::ssize(inputs)) {
    for (const Tensor* input : inputs) {
      const Address address{Address::kFirstInput + std::ssize(slots_)};
      add_slot(type_only(input->dtype(), input->shape())).address = address;
    }
  }

  Plan finish() && {
    for (const Stage::Task& task : stage_.tasks) {
      try {
        add(task);
      } catch (const Error& error) {
        throw blame_inputs(error, *task.node);
      }
    }
    place_outputs();
    lay_out();
    return std::move(plan_);
  }

 private:
  struct Slot {
    Tensor tensor;  ///< With elements if `settled`.
    Type type;
    int64_t storage;  ///< The slot whose memory this one uses: itself, unless it is a reshape.
    bool settled = false;
    std::optional<Address> address;
    ArenaLayout::Block block;
    int64_t uses_left = 0;
  };

  Slot& add_slot(Tensor tensor, bool settled = false) {
    Type type = type_of(tensor);
    return slots_.emplace_back(Slot{std::move(tensor), std::move(type), std::ssize(slots_), settled});
  }

  void add(const Stage::Task& task) {
    if (task.constant) {
      add_slot(task.constant, true);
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

    if (task.kernel != nullptr) {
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
    settled = settled && (task.gives_sizes || bytes <= kMaxSettledBytes);

    if (bytes > 0) {
      Call call = task.kernel->plan({op, inputs, outputs, threads_});
      if (settled) {
        for (Tensor& output : outputs) output = Tensor(output.dtype(), output.shape());
        run_now(call, inputs, outputs);
      } else {
        Ints operands = task.inputs;
        for (int64_t i = 0; i < std::ssize(outputs); ++i) operands.push_back(std::ssize(slots_) + i);
        add_step({std::move(call), task.node, {}, inputs.size(), 0, count_flops(op, inputs, outputs)}, operands);
      }
    }
    for (Tensor& output : outputs) add_slot(std::move(output), settled || bytes == 0);
  }

  void run_now(const Call& call, std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
    const auto pointers = [](std::span<const Tensor> tensors) {
      std::vector<void*> list(tensors.size());
      std::ranges::transform(tensors, list.begin(), &Tensor::mutable_bytes);
      return list;
    };
    Team team(threads_);
    call.run({pointers(inputs), pointers(outputs), allocate(call.scratch_bytes).get(), team});
  }

  void add_step(Plan::Step step, Ints operands) {
    plan_.steps.push_back(std::move(step));
    step_operands_.push_back(std::move(operands));
  }

  /// A producer writes straight into the output. Only what lives elsewhere already is copied.
  void place_outputs() {
    for (const int64_t output : stage_.outputs) {
      const Address address{Address::kFirstInput + input_count_ + std::ssize(plan_.outputs)};
      const Tensor& tensor =
          plan_.outputs.emplace_back(type_only(slots_[output].type.dtype, slots_[output].tensor.shape()));
      Slot& storage = slots_[slots_[output].storage];
      if (!storage.address && !storage.settled) {
        storage.address = address;
      } else if (const int64_t bytes = tensor.byte_size(); bytes > 0) {
        const auto copy = [bytes](const Frame& frame) {
          std::copy_n(frame.input<std::byte>(0), bytes, frame.output<std::byte>());
        };
        add_step({{"copy", copy}, nullptr, {}, 1}, {output, std::ssize(slots_)});
        add_slot(tensor).address = address;
      }
    }
  }

  Address address_of(Slot& slot, ArenaLayout& arena) {
    if (slot.address) return *slot.address;
    if (slot.settled && slot.tensor.count() > 0) {
      plan_.settled.push_back(slot.tensor);
      return slot.address.emplace(Address{Address::kAbsolute, reinterpret_cast<uintptr_t>(slot.tensor.bytes())});
    }
    slot.block = arena.take(slot.tensor.byte_size());
    return slot.address.emplace(Address{Address::kArena, static_cast<uintptr_t>(slot.block.offset)});
  }

  void lay_out() {
    for (Ints& operands : step_operands_) {
      for (int64_t& operand : operands) {
        if (operand != Stage::kAbsent) ++slots_[operand = slots_[operand].storage].uses_left;
      }
    }
    ArenaLayout arena;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      Plan::Step& step = plan_.steps[i];
      for (const int64_t operand : step_operands_[i]) {
        step.operands.push_back(operand != Stage::kAbsent ? address_of(slots_[operand], arena) : Address{});
      }
      const ArenaLayout::Block scratch = arena.take(step.call.scratch_bytes);
      step.scratch_offset = scratch.offset;
      arena.give_back(scratch);
      for (const int64_t operand : step_operands_[i]) {
        if (operand != Stage::kAbsent && --slots_[operand].uses_left == 0) arena.give_back(slots_[operand].block);
      }
    }
    plan_.arena_bytes = arena.size();
  }

  const Stage& stage_;
  Bindings bindings_;
  int threads_;
  int64_t input_count_;
  std::vector<Slot> slots_;          ///< By the stage's value numbers.
  std::vector<Ints> step_operands_;  ///< The slots of each step.
  Plan plan_;
};

}  // namespace

Plan make_plan(const Stage& stage, std::span<const Tensor* const> inputs, const Bindings& bindings, int threads) {
  return Planner(stage, inputs, bindings, threads).finish();
}

}  // namespace stretto
