#include "formats/torch/export/higher_order.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "ir/composites/control_flow.h"

namespace stretto::torch::exported {
namespace {

const Argument& input(const Statement& statement, size_t index) {
  if (index >= statement.inputs.size()) throw invalid("input {} is missing", index);
  return statement.inputs[index].second;
}

const Function& graph(const Statement& statement, size_t index) {
  if (!input(statement, index).function) throw invalid("input {} is not a graph", index);
  return *input(statement, index).function;
}

/// The inputs from `first` to `last` - 1, with lists spread out.
Items operands(const Statement& statement, const Scope& scope, size_t first, size_t last = SIZE_MAX) {
  Items items;
  for (size_t i = first; i < std::min(last, statement.inputs.size()); ++i) {
    const Item item = look_up(input(statement, i), scope);
    const Items parts = item.elements() != nullptr ? *item.elements() : Items{item};
    items.insert(items.end(), parts.begin(), parts.end());
  }
  return items;
}

/// Numbers pass through branches and loops as scalars, and get their kind back from their declarations.
Values values_of(Memory& memory, const Items& items) {
  Values values;
  for (const Item& item : items) {
    const auto* tensor = item.as<TensorRef>();
    values.push_back(tensor != nullptr ? memory.read(*tensor)
                                       : to_scalar(memory, item, item.number_type().value_or(DType::kI64)));
  }
  return values;
}

/// The values as tensors, or as numbers where `models` has one in the same place, and then `rest`.
Items items_of(Memory& memory, const Values& values, const Items& models = {}, const Items& rest = {}) {
  Items items;
  for (Value* value : values) {
    const bool is_number = items.size() < models.size() && models[items.size()].number_type();
    items.push_back(is_number ? make_number(memory, value) : memory.create(value));
  }
  items.insert(items.end(), rest.begin(), rest.end());
  return items;
}

Values call_inside(Memory& inner, const Function& function, const Items& arguments, Context context) {
  context.is_conditional = true;
  Values results = values_of(inner, call_function(inner, function, arguments, context));
  if (!inner.written().empty()) throw unsupported("a branch or a loop cannot change its operands in place");
  return results;
}

Value* truth_of(Builder& b, const Values& results) {
  if (results.size() != 1) throw invalid("a condition has {} values", results.size());
  return b.reshape(b.cast(results[0], DType::kBool), {});
}

/// (condition, if true, if false, operands)
Items cond(Memory& memory, const Statement& statement, const Scope& scope, const Context& context) {
  const auto branch = [&](size_t index) {
    return [&, index](Builder& b, const Capture& capture) {
      Memory inner(memory, b, capture);
      return call_inside(inner, graph(statement, index), operands(statement, scope, 3), context);
    };
  };
  Value* condition = to_scalar(memory, look_up(input(statement, 0), scope), DType::kBool);
  return items_of(memory, conditional(memory.builder(), condition, branch(1), branch(2)));
}

/// (condition, body, carried, invariants)
Items while_loop(Memory& memory, const Statement& statement, const Scope& scope, const Context& context) {
  const Items initial = operands(statement, scope, 2, 3);
  const auto call = [&](Memory& in, size_t index, const Values& carried) {
    return call_inside(in, graph(statement, index), items_of(in, carried, initial, operands(statement, scope, 3)),
                       context);
  };
  const auto body = [&](Builder& b, const Capture& capture, Value* /*index*/, const Values& carried) {
    Memory inner(memory, b, capture);
    const Values next = call(inner, 1, carried);
    return Iteration{next, {}, truth_of(b, call(inner, 0, next))};
  };
  Builder& b = memory.builder();
  const Values first = values_of(memory, initial);
  Memory before(memory, b, {});
  return items_of(memory, loop(b, nullptr, truth_of(b, call(before, 0, first)), first, body).carried);
}

/// Runs the body on each row of the sequences. Its first results are carried, and the others stacked.
Items over_rows(Memory& memory, const Function& function, const Items& initial, const Items& sequences,
                const Items& invariants, const Context& context) {
  const Values wholes = values_of(memory, sequences);
  if (wholes.empty()) throw invalid("there is nothing to loop over");
  const auto body = [&](Builder& b, const Capture& capture, Value* index, const Values& carried) {
    Memory inner(memory, b, capture);
    Values inputs = carried;
    for (Value* whole : wholes) inputs.push_back(b.gather(capture(whole), index, 0));
    const Values results = call_inside(inner, function, items_of(inner, inputs, initial, invariants), context);
    const auto boundary = results.begin() + std::min(std::ssize(carried), std::ssize(results));
    return Iteration{{results.begin(), boundary}, {boundary, results.end()}};
  };
  Builder& b = memory.builder();
  const Iteration done = loop(b, b.size(wholes[0]->size(0)), nullptr, values_of(memory, initial), body);
  return items_of(memory, done.carried, {}, items_of(memory, done.items));
}

/// (body, sequences, invariants)
Items map(Memory& memory, const Statement& statement, const Scope& scope, const Context& context) {
  return over_rows(memory, graph(statement, 0), {}, operands(statement, scope, 1, 2), operands(statement, scope, 2),
                   context);
}

/// (body, carried, sequences, invariants)
Items scan(Memory& memory, const Statement& statement, const Scope& scope, const Context& context) {
  return over_rows(memory, graph(statement, 0), operands(statement, scope, 1, 2), operands(statement, scope, 2, 3),
                   operands(statement, scope, 3), context);
}

/// (whether gradients are kept, body, operands...)
Items with_gradients(Memory& memory, const Statement& statement, const Scope& scope, const Context& context) {
  return call_function(memory, graph(statement, 1), operands(statement, scope, 2), context);
}

/// (device, type, whether it is enabled, whether it caches, body, operands...)
Items with_autocast(Memory& memory, const Statement& statement, const Scope& scope, const Context& context) {
  constexpr size_t kBody = 4;
  Context inside = context;
  const auto* is_enabled = input(statement, 2).literal.as<bool>();
  inside.is_autocast = is_enabled == nullptr || *is_enabled;
  return call_function(memory, graph(statement, kBody), operands(statement, scope, kBody + 1), inside);
}

}  // namespace

HigherOrder find_higher_order(std::string_view target) {
  constexpr auto kOperators = std::to_array<std::pair<std::string_view, HigherOrder>>({
      {"higher_order::cond", cond},
      {"higher_order::while_loop", while_loop},
      {"higher_order::map_impl", map},
      {"higher_order::scan", scan},
      {"higher_order::wrap_with_set_grad_enabled", with_gradients},
      {"higher_order::wrap_with_autocast", with_autocast},
  });
  const auto* found = std::ranges::find(kOperators, target, &std::pair<std::string_view, HigherOrder>::first);
  return found != kOperators.end() ? found->second : nullptr;
}

}  // namespace stretto::torch::exported
