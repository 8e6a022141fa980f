// The part of the Interpreter that evaluates expressions and calls functions.
#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "formats/torch/script/builtins.h"
#include "formats/torch/script/copy_cost.h"
#include "formats/torch/script/interpreter.h"

namespace stretto::torch::script {
namespace {

using Kind = Expression::Kind;

/// "a.b.c" as "a.b" and "c".
std::pair<std::string_view, std::string_view> split_last(std::string_view name) {
  const size_t dot = name.rfind('.');
  return {name.substr(0, dot), name.substr(dot + 1)};
}

bool has_plain_type(const Item& value, std::string_view type) {
  if (const std::optional<DType> number = value.number_type()) {
    if (*number == DType::kBool) return type == "bool";
    return type == "number" || type == "Scalar" || type == (is_float(*number) ? "float" : "int");
  }
  if (value.is<None>()) return type.empty() || type == "NoneType";
  if (value.is<TensorRef>() || value.is<Complex>()) return type == "Tensor";
  if (value.is<Device>()) return type == "Device";
  if (value.is<std::string>() || as_object<Message>(value) != nullptr) return type == "str";
  if (const auto* instance = as_object<Instance>(value)) return type == instance->type.name;
  if (const auto* member = as_object<Global>(value)) return type == split_last(member->name).first;
  // A named tuple does not keep its class.
  const auto* tuple = value.as<Tuple>();
  return type == describe(value) || (tuple != nullptr && tuple->fields && type.starts_with("__torch__"));
}

bool has_type(Machine& m, const Item& value, const Expression& type) {
  const Machine::Descent descent(m);
  if (as_object<Unknown>(value) != nullptr || as_object<Hidden>(value) != nullptr) m.settle(value, "a value's type");
  const auto fits = [&](const Item& item, const Expression& part) { return has_type(m, item, part); };
  const std::string_view name = type.type_name();
  const auto inner = std::span(type.parts).subspan(type.kind == Kind::kSubscript ? 1 : 0);
  if (name == "Any" || (name == "Optional" && value.is<None>())) return true;
  if (name == "Optional" || name == "Union" || type.kind == Kind::kTuple) {
    return std::ranges::any_of(inner, [&](const Expression& part) { return fits(value, part); });
  }
  if (type.kind != Kind::kSubscript) return has_plain_type(value, name);
  if (name == "Tuple") return value.is<Tuple>() && std::ranges::equal(*value.elements(), inner, fits);
  if (name == "List" && value.is<List>()) {
    return std::ranges::all_of(elements(m, value), [&](const Item& item) { return fits(item, inner[0]); });
  }
  return name == "Dict" && value.is<Dict>() && std::ranges::all_of(entries(m, value), [&](const auto& entry) {
           return fits(entry.first, inner.front()) && fits(entry.second, inner.back());
         });
}

bool is_integral(const Item& item) {
  const auto* tensor = item.as<TensorRef>();
  return !is_float(tensor != nullptr ? tensor->dtype() : item.number_type().value_or(DType::kF64));
}

bool has_keyword(const Arguments& arguments, std::string_view name) {
  return std::ranges::any_of(arguments.keywords, [&](const auto& keyword) {
    return keyword.first == name && !keyword.second.template is<None>();
  });
}

}  // namespace

Item make_named_tuple(const Class& type, Items items) {
  if (items.size() != type.fields.size()) throw invalid("{} has {} fields", quote(type.name), type.fields.size());
  auto fields = std::make_shared<std::vector<std::string>>();
  for (const auto& [name, field_type] : type.fields) fields->push_back(name);
  return Tuple{std::make_shared<const Items>(std::move(items)), std::move(fields)};
}

Item is_instance(Machine& m, const Item& value, const Expression& type) {
  try {
    return has_type(m, value, type);
  } catch (const Undecided&) {
    return make_object<Unknown>(Unknown::Traits{.may_be_none = false, .is_data = false});
  }
}

void upgrade(std::string_view name, Arguments& arguments, int64_t version) {
  Items& in = arguments.positional;
  if (in.size() < 2) return;
  if (version < 4 && (name == "aten::div" || name == "aten::div_") && in[0].is<TensorRef>() && is_integral(in[0]) &&
      is_integral(in[1]) && !has_keyword(arguments, "rounding_mode")) {
    arguments.keywords.emplace_back("rounding_mode", std::string("trunc"));
  }
  if (version < 5 && name == "aten::full" && !has_keyword(arguments, "dtype") && !has_keyword(arguments, "out")) {
    std::erase_if(arguments.keywords, [](const auto& keyword) { return keyword.first == "dtype"; });
    arguments.keywords.emplace_back("dtype", dtype_code(DType::kF32));
  }
  if ((version < 8 && name == "aten::linspace") || (version < 9 && name == "aten::logspace")) {
    constexpr int kDefaultSteps = 100;
    if (in.size() == 2) in.emplace_back();
    if (in[2].is<None>()) in[2] = kDefaultSteps;
  }
}

Item Interpreter::evaluate(const Expression& expression) {
  Frame frame;
  return evaluate(expression, frame);
}

Item Interpreter::evaluate(const Expression& expression, Frame& frame) {
  const Machine::Descent descent(m_);
  const std::vector<Expression>& parts = expression.parts;
  switch (expression.kind) {
    case Kind::kLiteral: return expression.literal;
    case Kind::kLocal: return frame.locals[expression.slot];
    case Kind::kGlobal: return global(expression.name);
    case Kind::kAttribute: return attribute(evaluate(parts[0], frame), expression.name);
    case Kind::kSubscript: return call_operator("aten::__getitem__", parts, frame);
    case Kind::kOperator: return call_operator(expression.name, parts, frame);
    case Kind::kCall: return call_expression(expression, frame);
    case Kind::kIsInstance: return is_instance(m_, evaluate(parts[0], frame), parts[1]);
    case Kind::kTuple: return m_.heap().adopt(make_tuple(evaluate_all(parts, frame).positional));
    case Kind::kList: return m_.heap().adopt(make_list(evaluate_all(parts, frame).positional));
    case Kind::kDict: break;
  }
  return make_dict(evaluate_all(parts, frame).positional);
}

Arguments Interpreter::evaluate_all(std::span<const Expression> expressions, Frame& frame) {
  Arguments arguments;
  for (const Expression& expression : expressions) {
    Item value = evaluate(expression, frame);
    m_.spend(copy_cost(value));
    if (expression.keyword.empty()) {
      arguments.positional.push_back(std::move(value));
    } else {
      arguments.keywords.emplace_back(expression.keyword, std::move(value));
    }
  }
  return arguments;
}

Item Interpreter::make_dict(const Items& keys_and_values) {
  Item dict = m_.heap().make_dict();
  for (size_t i = 0; i < keys_and_values.size(); i += 2) {
    m_.call("aten::_set_item", {dict, keys_and_values[i], keys_and_values[i + 1]});
  }
  return dict;
}

Item Interpreter::global(const std::string& name) const {
  const auto [owner, last] = split_last(name);
  if (owner == "CONSTANTS" && last.starts_with('c')) {
    size_t index = SIZE_MAX;
    std::from_chars(last.data() + 1, last.data() + last.size(), index);
    if (index < constants_.size()) return constants_[index];
  }
  const Class* type = library_.find_class(owner);
  if (library_.functions.contains(name) || (type != nullptr && type->constants.contains(last))) {
    return make_object<Global>(name);
  }
  throw invalid("the model's code uses {}, which the archive lacks", quote(name));
}

Item Interpreter::attribute(const Item& object, const std::string& name) {
  if (as_object<Unknown>(object) != nullptr) return m_.call("aten::__getitem__", {object, name});
  if (const auto* instance = as_object<Instance>(object)) {
    if (const Item* value = find_entry(m_, instance->attributes, name)) return *value;
    const auto constant = instance->type.constants.find(name);
    if (constant != instance->type.constants.end()) return evaluate(constant->second);
  } else if (const auto* member = as_object<Global>(object)) {
    const auto [owner, last] = split_last(member->name);
    const Class* type = library_.find_class(owner);
    if (name == "name") return std::string(last);
    if (name == "value" && type != nullptr && type->constants.contains(last)) {
      return evaluate(type->constants.find(last)->second);
    }
  } else if (const auto* tuple = object.as<Tuple>(); tuple != nullptr && tuple->fields) {
    const auto field = std::ranges::find(*tuple->fields, name);
    if (field != tuple->fields->end()) return tuple->items->at(field - tuple->fields->begin());
  }
  throw invalid("the model's code reads the attribute {} of a value that has none of that name", quote(name));
}

Item Interpreter::call_operator(std::string_view name, std::span<const Expression> operands, Frame& frame) {
  Arguments arguments = evaluate_all(operands, frame);
  upgrade(name, arguments, version_);
  m_.set_place(frame.place);
  return m_.invoke(name, std::move(arguments));
}

Item Interpreter::call_expression(const Expression& expression, Frame& frame) {
  const Expression& callee = expression.parts[0];
  const auto arguments = [&] {
    Arguments values = evaluate_all(std::span(expression.parts).subspan(1), frame);
    m_.set_place(frame.place);
    return values;
  };
  if (callee.kind == Kind::kAttribute) {
    const Item object = evaluate(callee.parts[0], frame);
    return call_method(object, callee.name, arguments());
  }
  if (callee.kind == Kind::kGlobal) {
    if (const Class* type = library_.find_class(callee.name)) {
      return m_.heap().adopt(make_named_tuple(*type, arguments().positional));
    }
    if (const auto [owner, last] = split_last(callee.name); last == "__new__") {
      if (const Class* type = library_.find_class(owner)) return make_object<Instance>(*type, m_.heap().make_dict());
      return make_object<Opaque>("an object of the C++ class " + quote(owner));
    }
  }
  const Item value = evaluate(callee, frame);
  const auto* name = as_object<Global>(value);
  const auto function = name != nullptr ? library_.functions.find(name->name) : library_.functions.end();
  if (function == library_.functions.end()) throw invalid("the model's code calls a value that is no function");
  return call(function->second, arguments());
}

Item Interpreter::call_method(const Item& object, std::string_view method, Arguments arguments) {
  if (as_object<Unknown>(object) != nullptr) return make_object<Unknown>();
  if (const auto* opaque = as_object<Opaque>(object)) throw unsupported("{} is not supported", opaque->what);
  const auto* instance = as_object<Instance>(object);
  const Function* function = instance != nullptr ? instance->type.find_method(method) : nullptr;
  if (function == nullptr)
    throw invalid("the model's code calls the method {}, which the archive lacks", quote(method));
  if (instance->number) m_.set_place(instance->path);
  arguments.positional.insert(arguments.positional.begin(), object);
  return call(*function, std::move(arguments));
}

Item Interpreter::call(const Function& function, Arguments arguments) {
  Frame frame{std::move(arguments.positional), m_.place()};
  for (size_t i = frame.locals.size(); i < function.parameters.size(); ++i) {
    const Function::Parameter& parameter = function.parameters[i];
    const auto given = std::ranges::find(arguments.keywords, parameter.name, &std::pair<std::string, Item>::first);
    if (given != arguments.keywords.end()) {
      frame.locals.push_back(std::move(given->second));
      arguments.keywords.erase(given);
    } else if (parameter.default_value) {
      frame.locals.push_back(evaluate(*parameter.default_value));
    }
  }
  if (frame.locals.size() != function.parameters.size() || !arguments.keywords.empty()) {
    throw invalid("the model's code calls {} with the wrong arguments", quote(function.name));
  }
  m_.spend(function.slots / 8);
  frame.locals.resize(function.slots);
  execute(function.body, frame);
  return evaluate(function.result, frame);
}

}  // namespace stretto::torch::script
