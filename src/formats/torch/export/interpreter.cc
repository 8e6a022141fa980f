#include "formats/torch/export/interpreter.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "formats/torch/export/higher_order.h"
#include "formats/torch/export/sizes.h"
#include "ir/composites/control_flow.h"

namespace stretto::torch::exported {
namespace {

constexpr std::string_view kAssertion = "aten::_assert_scalar";

/// The table's names for Python's arithmetic on sizes.
constexpr auto kArithmetic = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"_operator::add", "aten::add"},
    {"_operator::sub", "aten::sub"},
    {"_operator::mul", "aten::mul"},
    {"_operator::truediv", "aten::div"},
    {"_operator::floordiv", "aten::floordiv"},
    {"_operator::mod", "aten::remainder"},
    {"_operator::pow", "aten::pow"},
    {"_operator::neg", "aten::neg"},
    {"_operator::eq", "aten::eq"},
    {"_operator::ne", "aten::ne"},
    {"_operator::lt", "aten::lt"},
    {"_operator::le", "aten::le"},
    {"_operator::gt", "aten::gt"},
    {"_operator::ge", "aten::ge"},
    {"_operator::and_", "aten::__and__"},
    {"_operator::or_", "aten::__or__"},
    {"_operator::lshift", "aten::__lshift__"},
    {"_operator::rshift", "aten::__rshift__"},
    {"math::trunc", "aten::Int"},
    {"math::floor", "aten::floor"},
    {"math::ceil", "aten::ceil"},
    {"torch::sym_int", "aten::Int"},
    {"torch::sym_float", "aten::Float"},
    {"torch::sym_not", "aten::__not__"},
    {"torch::sym_min", "prim::min"},
    {"torch::sym_max", "prim::max"},
    {"torch::sym_sqrt", "aten::sqrt"},
    {"torch::_sym_sqrt", "aten::sqrt"},
    {"_operator::pos", "aten::Float"},
});

std::string_view table_name(std::string_view target) {
  const auto* found = std::ranges::find(kArithmetic, target, &std::pair<std::string_view, std::string_view>::first);
  return found != kArithmetic.end() ? found->second : target;
}

void add_leaves(const Argument& argument, std::vector<const Argument*>& leaves) {
  if (!argument.list) return leaves.push_back(&argument);
  for (const Argument& element : *argument.list) add_leaves(element, leaves);
}

class Interpreter {
 public:
  Interpreter(Memory& memory, const Function& function, Scope& scope, const Context& context)
      : memory_(memory), b_(memory.builder()), function_(function), scope_(scope), context_(context) {}

  void run() {
    for (const Statement& statement : function_.statements) {
      b_.set_origin(statement.origin);
      try {
        execute(statement);
      } catch (const Error& error) {
        throw error.within(describe(statement.origin));
      }
    }
    check_assertions();
  }

 private:
  struct Assertion {
    Item condition;
    std::string message;
  };

  void execute(const Statement& statement) {
    if (statement.target == kAssertion) return note_assertion(statement);
    std::vector<const Argument*> targets;
    for (const Argument& output : statement.outputs) add_leaves(output, targets);
    const HigherOrder higher_order = find_higher_order(statement.target);
    const Item result = higher_order != nullptr ? make_tuple(higher_order(memory_, statement, scope_, context_))
                                                : call(statement, targets);
    if (targets.empty()) return;
    const Items results = result.elements() != nullptr ? *result.elements() : Items{result};
    if (results.size() != targets.size()) {
      throw invalid("there are {} results, but the program was exported for {}", results.size(), targets.size());
    }
    for (size_t i = 0; i < targets.size(); ++i) {
      const std::string& name = targets[i]->name;
      if (!name.empty()) scope_.emplace(name, as_declared(statement, name, results[i]));
    }
  }

  Item call(const Statement& statement, const std::vector<const Argument*>& targets) {
    Arguments arguments{.results = targets.size()};
    for (const auto& [keyword, argument] : statement.inputs) {
      Item item = look_up(argument, scope_);
      if (context_.is_autocast && !targets.empty()) item = autocast(item, targets[0]->name);
      if (keyword.empty()) {
        arguments.positional.push_back(std::move(item));
      } else {
        arguments.keywords.emplace_back(keyword, std::move(item));
      }
    }
    return call_operator(memory_, table_name(statement.target), arguments, context_.custom);
  }

  const Declaration* declaration_of(const std::string& name) const {
    const auto found = function_.declarations.find(name);
    return found != function_.declarations.end() ? &found->second : nullptr;
  }

  /// The exporter knows which numbers are ints, and what sizes a custom operator's results have.
  Item as_declared(const Statement& statement, const std::string& name, const Item& result) {
    const Declaration* declared = declaration_of(name);
    const auto* tensor = result.as<TensorRef>();
    if (declared == nullptr) return result;
    if (declared->is_number) {
      const DType dtype = dtype_from_code(declared->dtype);
      return result.number_type() == dtype ? result : make_number(memory_, to_scalar(memory_, result, dtype));
    }
    if (tensor == nullptr || is_built_in(statement.target) || is_supported(statement.target, {}) ||
        tensor->rank() != std::ssize(declared->sizes)) {
      return result;
    }
    Shape shape = tensor->shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = read_formula(declared->sizes[axis], context_.sizes).value_or(shape[axis]);
    }
    return shape == tensor->shape() ? result : memory_.create(b_.reshape(memory_.read(*tensor), shape));
  }

  /// Under autocast, an operator's floats take the type that its result is declared with.
  Item autocast(const Item& item, const std::string& result) {
    const Declaration* declared = declaration_of(result);
    const auto* tensor = item.as<TensorRef>();
    if (declared == nullptr || declared->is_number || tensor == nullptr || !is_float(tensor->dtype())) return item;
    const DType dtype = dtype_from_code(declared->dtype);
    return is_float(dtype) && dtype != tensor->dtype() ? memory_.create(b_.cast(memory_.read(*tensor), dtype)) : item;
  }

  void note_assertion(const Statement& statement) {
    if (statement.inputs.size() != 2) throw invalid("expected a condition and a message");
    const auto* text = statement.inputs[1].second.literal.as<std::string>();
    Assertion assertion{look_up(statement.inputs[0].second, scope_), text != nullptr ? escape(*text) : ""};
    const std::optional<Shape> formula = known_sizes(to_scalar(memory_, assertion.condition, DType::kBool));
    if (formula == Shape{1}) return;
    SymbolSet symbols;
    if (formula) formula->at(0).collect_symbols(symbols);
    const auto is_from_data = [](const std::string& symbol) { return symbol.starts_with('.'); };
    if (formula && !context_.is_conditional && std::ranges::none_of(symbols, is_from_data)) {
      return require_of_inputs(b_, formula->at(0), assertion.message);
    }
    assertions_.push_back(std::move(assertion));
  }

  /// All at once, since each check on data ends a stage. Only a run that fails finds out which it was.
  void check_assertions() {
    if (assertions_.empty()) return;
    Value* all = b_.scalar(DType::kBool, 1);
    for (const Assertion& assertion : assertions_)
      all = b_.min(all, to_scalar(memory_, assertion.condition, DType::kBool));
    const Branch pass = [](Builder&, const Capture&) { return Values(); };
    b_.set_origin({"", std::string(kAssertion)});
    conditional(b_, all, pass, [&](Builder& b, const Capture& capture) {
      Memory inner(memory_, b, capture);
      for (const Assertion& assertion : assertions_) {
        const Branch fail = [&](Builder&, const Capture&) -> Values { throw invalid("{}", assertion.message); };
        conditional(b, to_scalar(inner, assertion.condition, DType::kBool), pass, fail);
      }
      return Values();
    });
  }

  Memory& memory_;
  Builder& b_;
  const Function& function_;
  Scope& scope_;
  const Context& context_;
  std::vector<Assertion> assertions_;
};

}  // namespace

void run_statements(Memory& memory, const Function& function, Scope& scope, const Context& context) {
  Interpreter(memory, function, scope, context).run();
}

Items call_function(Memory& memory, const Function& function, const Items& arguments, const Context& context) {
  if (arguments.size() != function.inputs.size()) {
    throw invalid("a graph takes {} inputs, and is given {}", function.inputs.size(), arguments.size());
  }
  Scope scope;
  for (size_t i = 0; i < arguments.size(); ++i) scope.emplace(function.inputs[i].name, arguments[i]);
  run_statements(memory, function, scope, context);
  Items outputs;
  for (const Argument& output : function.outputs) outputs.push_back(look_up(output, scope));
  return outputs;
}

Item look_up(const Argument& argument, const Scope& scope) {
  if (argument.function) throw unsupported("a graph cannot be passed to this operator");
  if (argument.list) {
    Items items;
    for (const Argument& element : *argument.list) items.push_back(look_up(element, scope));
    return make_list(std::move(items));
  }
  if (argument.name.empty()) return argument.literal;
  const auto found = scope.find(argument.name);
  if (found == scope.end()) throw invalid("the value {} is used before it is made", quote(argument.name));
  if (found->second.is<None>()) throw unsupported("the value {} is one that only training needs", quote(argument.name));
  return found->second;
}

bool is_built_in(std::string_view target) {
  return target == kAssertion || table_name(target) != target || find_higher_order(target) != nullptr;
}

}  // namespace stretto::torch::exported
