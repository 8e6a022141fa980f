#include "formats/torch/script/graph_machine.h"

#include <algorithm>

#include "formats/torch/script/builtins.h"

namespace stretto::torch::script {
namespace {

// This keeps a graph, with the dead nodes of arithmetic on constants, under a gigabyte.
constexpr size_t kStepsPerNode = 8;

}  // namespace

Type type_of_leaf(const Item& item) {
  if (const auto* tensor = item.as<TensorRef>()) return tensor->type();
  if (const std::optional<DType> number = item.number_type()) return {*number, {}};
  if (const auto* opaque = as_object<Opaque>(item)) throw unsupported("{} is not supported", opaque->what);
  throw unsupported("it is a value of the type {}, but only tensors and numbers can be passed on here", describe(item));
}

Value* placeholder(Builder& b, Type type) { return b.full(type.dtype, std::move(type.shape), 0); }

Value* GraphMachine::read(const Item& item) {
  const auto* tensor = item.as<TensorRef>();
  if (tensor == nullptr) return to_scalar(memory(), item, type_of_leaf(item).dtype);
  aliases_.check_read(tensor->storage());
  return memory().read(*tensor);
}

Value* GraphMachine::take_numbers(Value* input) {
  Builder& b = builder();
  if (strategy_ != Strategy::kGeneral || b.specialization()->assumptions.inputs.contains(input->name())) {
    return b.constant(b.assume_constant(input, "the way through the model's code"));
  }
  open_numbers_.push_back(input->name());
  return input;
}

TensorRef GraphMachine::replace_weight(const Pickled& tensor, Value* variable) {
  return replaced_.emplace(&tensor, root_.create(variable)).first->second;
}

Item GraphMachine::weight(const Pickled& tensor, const std::string& path) {
  if (const auto found = replaced_.find(&tensor); found != replaced_.end()) return found->second;
  root_.builder().set_origin({path});
  return root_.create(root_.builder().constant(resources_.weights.at(&tensor)));
}

Item GraphMachine::settle(const Item& number, std::string_view what) {
  if (!number.number_type()) throw unsupported("{} cannot be told while the graph is built", what);
  if (const auto* size = number.as<Dim>()) return builder().assume_constant(*size, what);
  return make_number(memory(), builder().constant(builder().assume_constant(read(number), what)));
}

void GraphMachine::prepare(Item& argument) {
  const Descent descent(*this);
  if (const auto* tensor = argument.as<TensorRef>()) return aliases_.check_read(tensor->storage());
  if (const auto* opaque = as_object<Opaque>(argument)) throw unsupported("{} is not supported", opaque->what);
  if (as_object<Message>(argument) != nullptr) argument = text(*this, argument);
  if (argument.elements() == nullptr) return;
  Items items = elements(*this, argument);
  for (Item& item : items) prepare(item);
  argument = argument.is<List>() ? make_list(std::move(items)) : make_tuple(std::move(items));
}

std::optional<Item> GraphMachine::apply_to_slices(std::string_view name, const Arguments& arguments) {
  const Items& in = arguments.positional;
  if (in.empty() || !arguments.keywords.empty() || strategy_ == Strategy::kTraced) return std::nullopt;
  const auto axis = [&] { return in.size() > 1 ? integer(in[1], "an axis") : 0; };
  if (name == "aten::unbind" && in[0].is<TensorRef>() && !in[0].as<TensorRef>()->size(axis()).is_constant()) {
    has_left_open_ = true;
    return make_list({make_object<Slices>(Items{call("aten::movedim", {in[0], axis(), 0})})});
  }
  const auto* slices = leading<Slices>(in[0]);
  if (slices == nullptr || (name != "aten::stack" && name != "aten::cat")) return std::nullopt;
  Items parts = slices->stacks;
  for (const Item& single : std::span(*in[0].elements()).subspan(1))
    parts.push_back(call("aten::unsqueeze", {single, 0}));
  if (name == "aten::stack") {
    return call("aten::contiguous", {call("aten::movedim", {call("aten::cat", {make_list(parts), 0}), 0, axis()})});
  }
  for (Item& part : parts) {
    const int64_t along = normalize_axis(axis(), type_of_leaf(part).rank() - 1);
    part = call("aten::flatten", {call("aten::movedim", {part, 0, along}), along, along + 1});
  }
  return call("aten::cat", {make_list(parts), axis()});
}

Item GraphMachine::apply(std::string_view name, Arguments& arguments) {
  if (!is_supported(name, resources_.custom)) {
    std::set<std::string> missing = resources_.missing;
    missing.emplace(name);
    try {
      require_operators(missing, resources_.custom);
    } catch (const Error& error) {
      throw MissingOperator(error);
    }
  }
  if (std::optional<Item> result = apply_to_slices(name, arguments)) return std::move(*result);
  const Origin origin{std::string(place()), std::string(name)};
  try {
    for (Item& argument : arguments.positional) prepare(argument);
    for (auto& [keyword, argument] : arguments.keywords) prepare(argument);
    builder().set_origin(origin);
    const size_t nodes_before = builder().graph().nodes().size();
    Item result = call_operator(memory(), name, arguments, resources_.custom);
    spend(kStepsPerNode * (builder().graph().nodes().size() - nodes_before));
    if (!is_constant_number(result) && !result.is<Dim>()) count_work();
    if (const Item* written = written_argument(name, arguments); written != nullptr && written->is<TensorRef>()) {
      spend(aliases_.size());
      aliases_.note_write(written->as<TensorRef>()->storage());
    }
    return result;
  } catch (const Error& error) {
    throw error.within(describe(origin));
  }
}

}  // namespace stretto::torch::script
