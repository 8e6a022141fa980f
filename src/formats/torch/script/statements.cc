// The part of the Interpreter that runs statements.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/torch/script/builtins.h"
#include "formats/torch/script/copy_cost.h"
#include "formats/torch/script/interpreter.h"

namespace stretto::torch::script {
namespace {

using Kind = Statement::Kind;

// Past this many operators, a loop of known length is better kept as a loop.
constexpr int64_t kMaxUnrolledWork = 2048;
// The first iteration often turns None into a tensor or settles a shape, after which the machine can take the rest.
constexpr int kHandOverAttempts = 2;

constexpr auto kLightOperators =
    std::to_array<std::string_view>({"aten::__and__", "aten::__contains__", "aten::__not__", "aten::__or__",
                                     "aten::add", "aten::dim", "aten::eq", "aten::ge", "aten::gt", "aten::le",
                                     "aten::len", "aten::lt", "aten::ne", "aten::numel", "aten::size", "aten::sub"});

bool is_light(const Expression& expression) {
  using enum Expression::Kind;
  const std::vector<Expression>& parts = expression.parts;
  // The condition may be all that keeps a divisor from being 0.
  const bool is_safe_remainder = expression.name == "aten::remainder" && parts.size() == 2 && parts[1].kind == kLiteral;
  if (expression.kind == kOperator && !is_safe_remainder && std::ranges::count(kLightOperators, expression.name) == 0) {
    return false;
  }
  return expression.kind != kCall && std::ranges::all_of(parts, is_light);
}

bool is_light_block(const Block& block) {
  return std::ranges::all_of(block, [](const Statement& statement) {
    return (statement.kind == Kind::kAssign || statement.kind == Kind::kIf) && is_light(statement.value) &&
           is_light_block(statement.body) && is_light_block(statement.otherwise);
  });
}

bool raises(const Block& block) {
  return std::ranges::any_of(block, [](const Statement& line) { return line.value.name == "prim::RaiseException"; });
}

/// The side of a branch that is known to run, or else what the machine makes of it.
std::variant<Items, bool> decide(Machine& m, const OpenBranch& open) {
  if (const auto* known = open.condition.as<bool>()) return *known;
  return m.branch(open);
}

}  // namespace

Items Interpreter::Frame::gather(const std::vector<size_t>& slots) const {
  Items values;
  for (const size_t slot : slots) values.push_back(locals[slot]);
  return values;
}

void Interpreter::Frame::scatter(const std::vector<size_t>& slots, const Items& values) {
  for (size_t i = 0; i < slots.size(); ++i) locals[slots[i]] = values[i];
}

void Interpreter::execute(const Block& block, Frame& frame) {
  const Machine::Descent descent(m_);
  for (const Statement& statement : block) {
    switch (statement.kind) {
      case Kind::kIf: branch(statement, frame); break;
      case Kind::kFor:
      case Kind::kWhile: loop(statement, frame); break;
      case Kind::kWith: with(statement, frame); break;
      case Kind::kAssign: {
        const Item value = evaluate(statement.value, frame);
        if (statement.target) assign(*statement.target, value, frame);
      }
    }
  }
}

void Interpreter::assign(const Expression& target, const Item& value, Frame& frame) {
  if (target.kind == Expression::Kind::kTuple) return unpack(target.parts, value, frame);
  if (target.kind == Expression::Kind::kLocal) {
    m_.spend(copy_cost(value));
    frame.locals[target.slot] = value;
    return;
  }
  const Item object = evaluate(target.parts[0], frame);
  if (const auto* instance = as_object<Instance>(object))
    return set_entry(m_, instance->attributes, target.name, value);
  if (as_object<Unknown>(object) == nullptr) throw invalid("{} has no attributes", describe(object));
}

void Interpreter::unpack(const std::vector<Expression>& targets, const Item& value, Frame& frame) {
  const Item length = m_.call("aten::len", {value});
  const auto fail = [&]() -> Items {
    throw invalid("the model expects {} values to unpack, but there are {}", targets.size(), display(m_, length));
  };
  const Item fits =
      is_constant_number(length) ? identical(length, std::ssize(targets)) : equal(m_, length, std::ssize(targets));
  const auto taken = decide(m_, {fits, {[] { return Items(); }, false}, {fail, true}, false});
  if (std::holds_alternative<bool>(taken) && !std::get<bool>(taken)) fail();
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    assign(targets[i], m_.call("aten::__getitem__", {value, i}), frame);
  }
}

void Interpreter::branch(const Statement& statement, Frame& frame) {
  const Item condition = evaluate(statement.value, frame);
  if (const auto* known = condition.as<bool>()) return execute(*known ? statement.body : statement.otherwise, frame);
  const Items before = frame.gather(statement.results);
  const auto side = [&](const Block& block) {
    const auto run = [&] {
      frame.scatter(statement.results, before);
      execute(block, frame);
      return frame.gather(statement.results);
    };
    return OpenBranch::Side{run, raises(block)};
  };
  const OpenBranch open{condition, side(statement.body), side(statement.otherwise),
                        is_light_block(statement.body) && is_light_block(statement.otherwise)};
  const std::variant<Items, bool> outcome = m_.branch(open);
  if (const auto* taken = std::get_if<bool>(&outcome)) {
    (*taken ? open.if_true : open.if_false).run();
  } else {
    frame.scatter(statement.results, std::get<Items>(outcome));
  }
}

void Interpreter::loop(const Statement& statement, Frame& frame) {
  const bool is_counted = statement.kind == Kind::kFor;
  Item count = is_counted ? evaluate(statement.value, frame) : None();
  const auto condition = [&](int64_t index) -> Item {
    if (!is_counted) return evaluate(statement.value, frame);
    if (is_constant_number(count)) return index < m_.integer(count, "the length of a loop");
    return m_.call("aten::lt", {index, count});
  };
  const int64_t work_before = m_.work();
  for (int64_t index = 0, attempts = 0;; ++index) {
    const Item go_on = condition(index);
    if (identical(go_on, false)) return;
    if (attempts < kHandOverAttempts && (!go_on.is<bool>() || m_.work() - work_before > kMaxUnrolledWork)) {
      if (hand_over(statement, count, index, frame)) return;
      if (++attempts == kHandOverAttempts && is_counted) count = m_.integer(count, "the length of a loop");
    }
    if (!m_.truth(go_on, "the length of a loop")) return;
    if (is_counted) assign(*statement.target, index, frame);
    execute(statement.body, frame);
  }
}

bool Interpreter::hand_over(const Statement& statement, const Item& count, int64_t first, Frame& frame) {
  const bool is_counted = statement.kind == Kind::kFor;
  const auto condition = [&] { return is_counted ? None() : evaluate(statement.value, frame); };
  const auto body = [&](const Item& index, const Items& carried) {
    frame.scatter(statement.results, carried);
    if (is_counted) assign(*statement.target, first == 0 ? index : m_.call("aten::add", {index, first}), frame);
    execute(statement.body, frame);
    Items next = frame.gather(statement.results);
    next.push_back(condition());
    return next;
  };
  const OpenLoop open{is_counted ? m_.call("aten::sub", {count, first}) : None(), condition(),
                      frame.gather(statement.results), body};
  const std::optional<Items> results = m_.loop(open);
  frame.scatter(statement.results, results.value_or(open.initial));
  return results.has_value();
}

void Interpreter::with(const Statement& statement, Frame& frame) {
  const Item manager = evaluate(statement.value, frame);
  const Item entered = call_method(manager, "__enter__", {});
  if (statement.target) assign(*statement.target, entered, frame);
  execute(statement.body, frame);
  call_method(manager, "__exit__", {Items(3)});
}

}  // namespace stretto::torch::script
