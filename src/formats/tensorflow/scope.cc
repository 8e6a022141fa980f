#include "formats/tensorflow/scope.h"

#include <algorithm>

#include "base/text.h"
#include "formats/tensorflow/operators.h"
#include "formats/tensorflow/resources.h"

namespace stretto::tensorflow {
namespace {

/// One more than the last output that something uses.
size_t used_outputs(const Body& body, size_t index) {
  size_t count = 1;
  const auto note = [&](const Edges& edges) {
    for (const Edge edge : edges) count = edge.operation == index ? std::max(count, edge.output + 1) : count;
  };
  for (const Operation& operation : body.operations) note(operation.inputs);
  note(body.results);
  return count;
}

}  // namespace

Items Scope::run(const Items& arguments) {
  import_.budget.spend(body_.operations.size());
  items_.assign(body_.operations.size(), Items());
  for (size_t i = 0; i < std::min(arguments.size(), body_.arguments.size()); ++i) {
    if (body_.arguments[i] != kNone) items_[body_.arguments[i]].push_back(arguments[i]);
  }
  const Origin outer = builder_.origin();
  for (size_t index = 0; index < items_.size(); ++index) {
    const Operation& operation = body_.operations[index];
    if (operation.kind == kArgument) continue;
    const Origin origin{operation.name, operation.kind};
    try {
      builder_.set_origin(origin);
      items_[index] = convert(index);
      // Each part of a split is a node of its own.
      if (items_[index].size() > 1) import_.budget.spend(items_[index].size() - 1);
    } catch (const Error& error) {
      throw error.within(describe(origin));
    }
  }
  builder_.set_origin(outer);

  Items results;
  for (const Edge edge : body_.results) results.push_back(without_reference(find(edge)));
  return results;
}

Item Scope::find(Edge edge) const {
  if (!edge) return Opaque();
  const Items& outputs = items_[edge.operation];
  if (edge.output >= outputs.size())
    throw invalid("the node {} has no output {}", quote(body_[edge].name), edge.output);
  return outputs[edge.output];
}

Value* Scope::read(const Handle& variable) {
  const Stored& stored = *variable.stored;
  return stored.slot != kNone ? state_[stored.slot] : builder_.constant(stored.value);
}

void Scope::write(const Handle& variable, Value* value) {
  const Stored& stored = *variable.stored;
  if (stored.slot == kNone) throw unsupported("cannot assign {}, which a branch or loop chose", quote(stored.name));
  const Type type = type_of(stored.value);
  if (value->dtype() != type.dtype || (stored.fixed_shape && provably_different(value->shape(), type.shape))) {
    throw invalid("cannot assign {} to {}, which is {}", describe(value->type()), quote(stored.name), describe(type));
  }
  state_[stored.slot] = stored.fixed_shape ? builder_.reshape(value, type.shape) : value;
}

Item Scope::without_reference(Item item) {
  const auto* variable = std::get_if<Handle>(&item);
  return variable != nullptr && variable->is_reference ? read(*variable) : std::move(item);
}

Items Scope::convert(size_t index) {
  const Operation& operation = body_.operations[index];
  Items inputs;
  for (const Edge edge : operation.inputs) {
    const bool keeps_reference = !operation.bodies.empty() || (inputs.empty() && has_effects(operation));
    inputs.push_back(keeps_reference ? find(edge) : without_reference(find(edge)));
  }
  const Call call(builder_, operation, std::move(inputs), this);
  if (const auto custom = import_.custom_operators.find(operation.kind); custom != import_.custom_operators.end()) {
    return convert_custom(builder_, call, custom->second, used_outputs(body_, index));
  }
  const Converter converter = find_converter(operation.kind);
  if (converter == nullptr) throw unsupported("{}", import_.missing_operators);
  const auto is_complex = [](const Item& item) { return std::holds_alternative<Complex>(item); };
  return std::ranges::any_of(call.items(), is_complex) ? convert_complex(builder_, call, converter)
                                                       : converter(builder_, call);
}

}  // namespace stretto::tensorflow
