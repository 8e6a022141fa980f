#include "formats/torch/script/machine.h"

#include <bit>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/limits.h"
#include "base/overloaded.h"
#include "formats/torch/script/builtins.h"

namespace stretto::torch::script {
namespace {

// A scripted detector, among the longest of real programs, then takes a hundredth of the default limit on inlining.
constexpr size_t kStepsPerNode = 8;
// A node costs the passes far more than a step costs the interpreter.
constexpr size_t kStepsPerOperator = 32;
// A call of a submodule passes through about this many statements and expressions.
constexpr int64_t kDescentsPerLevel = 6;

}  // namespace

Machine::Descent::Descent(Machine& machine) : machine_(machine) {
  machine.spend(1);
  check_nesting(machine.depth_ / kDescentsPerLevel, "the model's calls or containers");
  ++machine.depth_;
}

void Machine::spend(size_t steps) {
  check_interrupt();
  const size_t most = limits().inlining * kStepsPerNode;
  if (steps > most - std::min(steps_, most)) {
    throw over_limit(R"(the model's code does not end within {} steps, at {} for each node of the limit "inlining")",
                     most, kStepsPerNode);
  }
  steps_ += steps;
}

void Machine::count_work() {
  spend(kStepsPerOperator);
  ++work_;
}

Item Machine::invoke(std::string_view name, Arguments arguments) {
  const Descent descent(*this);
  const Builtin* builtin = find_builtin(name, arguments.positional);
  return heap_.adopt(builtin != nullptr ? run(*builtin, arguments.positional) : apply(name, arguments));
}

Item Machine::run(const Builtin& builtin, const Items& arguments) { return builtin.function(*this, arguments); }

int64_t Machine::integer(const Item& number, std::string_view what) {
  const Item known = is_constant_number(number) ? number : settle(number, what);
  if (const auto* flag = known.as<bool>()) return *flag ? 1 : 0;
  if (const auto* value = known.as<Dim>()) return value->value();
  throw invalid("{} must be an int, not {}", what, describe(known));
}

bool is_constant_number(const Item& item) {
  return item.is<bool>() || item.is<double>() || (item.is<Dim>() && item.as<Dim>()->is_constant());
}

bool identical(const Item& a, const Item& b) {
  if (a.variant().index() != b.variant().index()) return false;
  const Overloaded same{
      [](const None&) { return true; },
      [](const Device&) { return true; },
      [&](const bool& flag) { return flag == *b.as<bool>(); },
      [&](const Dim& integer) { return integer == *b.as<Dim>(); },
      [&](const double& real) { return std::bit_cast<uint64_t>(real) == std::bit_cast<uint64_t>(*b.as<double>()); },
      [&](const Deferred& number) { return number.value == b.as<Deferred>()->value; },
      [&](const std::string& text) { return text == *b.as<std::string>(); },
      [&](const TensorRef& tensor) { return tensor == *b.as<TensorRef>(); },
      [&](const Complex& tensor) { return tensor.parts == b.as<Complex>()->parts; },
      [&](const ObjectRef& object) {
        const auto* x = as_object<Global>(a);
        const auto* y = as_object<Global>(b);
        return x != nullptr && y != nullptr ? x->name == y->name : object == *b.as<ObjectRef>();
      },
      [&](const auto& /*container*/) { return identity(a) == identity(b); }};
  return std::visit(same, a.variant());
}

const Item* written_argument(std::string_view name, const Arguments& arguments) {
  for (const auto& [keyword, value] : arguments.keywords) {
    if (keyword == "out") return &value;
  }
  return writes_in_place(name) && !arguments.positional.empty() ? arguments.positional.data() : nullptr;
}

}  // namespace stretto::torch::script
