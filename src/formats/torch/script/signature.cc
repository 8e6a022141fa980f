#include "formats/torch/script/signature.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "formats/torch/script/builtins.h"

namespace stretto::torch::script {
namespace {

using Kind = Expression::Kind;
using Keys = std::vector<std::string>;

/// The type in brackets: 0 for the T of List[T]. Where there is none, a type that says nothing.
const Expression& inner_type(const Expression& type, size_t index) {
  static const Expression any{Kind::kGlobal, "Any"};
  return type.kind == Kind::kSubscript && index + 1 < type.parts.size() ? type.parts[index + 1] : any;
}

bool is_none_type(const Expression& type) { return type.kind == Kind::kLiteral || type.name == "NoneType"; }

/// The types of a tuple's elements, with their names.
std::optional<std::vector<std::pair<std::string, const Expression*>>> tuple_fields(const Library& library,
                                                                                   const Expression& type) {
  std::vector<std::pair<std::string, const Expression*>> fields;
  if (const Class* named = library.find_class(type.name); named != nullptr && named->base == "NamedTuple") {
    for (const auto& [name, field] : named->fields) fields.emplace_back(name, &field);
    return fields;
  }
  if (type.type_name() != "Tuple") return std::nullopt;
  for (size_t i = 1; i < type.parts.size() && type.parts[i].kind != Kind::kTuple; ++i) {
    fields.emplace_back(std::to_string(i - 1), &type.parts[i]);
  }
  return fields;
}

void add_key(Keys& keys, const std::string& key) {
  if (std::ranges::count(keys, key) == 0) keys.push_back(key);
}

void find_subscripts(const Expression& expression, size_t slot, Keys& keys) {
  const std::vector<Expression>& parts = expression.parts;
  if (expression.kind == Kind::kSubscript && parts[0].kind == Kind::kLocal && parts[0].slot == slot) {
    if (const auto* key = parts[1].literal.as<std::string>()) add_key(keys, *key);
    if (const auto* index = parts[1].literal.as<Dim>()) add_key(keys, to_string(*index));
  }
  for (const Expression& part : parts) find_subscripts(part, slot, keys);
}

/// The constant keys and indices that the code applies to a variable, by subscript or by unpacking it.
void find_uses(const Block& block, size_t slot, Keys& keys) {
  for (const Statement& line : block) {
    if (line.target && line.target->kind == Kind::kTuple && line.value.kind == Kind::kLocal &&
        line.value.slot == slot) {
      add_key(keys, std::to_string(line.target->parts.size() - 1));
    }
    find_subscripts(line.value, slot, keys);
    find_uses(line.body, slot, keys);
    find_uses(line.otherwise, slot, keys);
  }
}

class ArgumentMaker {
 public:
  ArgumentMaker(Module& module, const ImportOptions& options, const std::function<Item(const Input&)>& make)
      : module_(module), m_(module.machine()), make_(make), named_(options.inputs), is_exact_(!named_.empty()) {
    for (const auto& [name, shape] : options.shapes) named_.push_back(name);
  }

  Item parameter(const Function& method, size_t slot, const Pickled* example) {
    const Function::Parameter& parameter = method.parameters[slot];
    if (parameter.default_value && !is_named(parameter.name)) {
      return module_.interpreter().evaluate(*parameter.default_value);
    }
    Keys uses;
    find_uses(method.body, slot, uses);
    find_subscripts(method.result, slot, uses);
    return make(parameter.type, parameter.name, example, uses);
  }

 private:
  Item make(const Expression& type, const std::string& name, const Pickled* example, const Keys& uses = {}) {
    const Machine::Descent descent(m_);
    m_.spend(name.size() + named_.size());
    const std::string_view kind = type.type_name();
    if (is_none_type(type) || (kind == "Optional" && is_exact_ && !is_named(name))) return None();
    if (kind == "Optional" || kind == "Union") return make(inner_type(type, 0), name, example, uses);
    if (kind == "Device") return Device();
    if (kind == "Tensor" || kind == "Any") {
      return make_(
          {name, Input::Kind::kTensor, example != nullptr && example->tensor ? example->tensor->dtype : DType::kF32});
    }
    if (const std::optional<DType> number = number_type_of(type)) {
      return make_({name, kind == "List" ? Input::Kind::kNumbers : Input::Kind::kNumber, *number});
    }
    if (kind == "List") return list_of(inner_type(type, 0), name, example, uses);
    if (kind == "Dict") return dict_of(type, name, example, uses);
    const auto fields = tuple_fields(module_.library(), type);
    if (!fields)
      throw unsupported("the argument {} is a {}, which cannot be given as an array", quote(name), escape(kind));
    Items items;
    for (const auto& [key, field] : *fields)
      items.push_back(make(*field, join_path(name, key), part(example, items.size())));
    const Class* named = module_.library().find_class(type.name);
    return m_.heap().adopt(named != nullptr ? make_named_tuple(*named, std::move(items))
                                            : make_tuple(std::move(items)));
  }

  Item list_of(const Expression& element, const std::string& name, const Pickled* example, const Keys& uses) {
    Keys keys = named_keys(name, false);
    int64_t count = 1;
    if (!is_exact_ && example != nullptr) count = std::ssize(example->items);
    if (!is_exact_ && example == nullptr) keys.insert(keys.end(), uses.begin(), uses.end());
    for (const std::string& key : keys) count = std::max(count, checked_add(to_integer(name, key), 1));
    Items items;
    while (std::ssize(items) < count) {
      items.push_back(make(element, join_path(name, std::to_string(items.size())), part(example, items.size())));
    }
    return m_.heap().adopt(make_list(std::move(items)));
  }

  Item dict_of(const Expression& type, const std::string& name, const Pickled* example, const Keys& uses) {
    std::map<std::string, const Pickled*> examples;
    Keys keys = is_exact_ || example != nullptr ? Keys() : uses;
    for (size_t i = 0; part(example, i + 1) != nullptr; i += 2) {
      const Pickled& key = *example->items[i];
      const std::string spelled = key.kind == Pickled::Kind::kInt ? std::to_string(key.integer) : key.text;
      if (examples.emplace(spelled, example->items[i + 1]).second && !is_exact_) keys.push_back(spelled);
    }
    for (const std::string& key : named_keys(name, inner_type(type, 1).name == "Tensor")) add_key(keys, key);
    if (keys.empty()) {
      throw invalid_argument("the file does not tell the keys of the dict {}; give them as inputs, such as {}",
                             quote(name), quote(name + ".image"));
    }
    Item dict = m_.heap().make_dict();
    for (const std::string& key : keys) {
      set_entry(m_, dict, inner_type(type, 0).name == "int" ? Item(to_integer(name, key)) : key,
                make(inner_type(type, 1), join_path(name, key), examples[key]));
    }
    return dict;
  }

  static const Pickled* part(const Pickled* example, size_t index) {
    return example != nullptr && index < example->items.size() ? example->items[index] : nullptr;
  }

  int64_t to_integer(const std::string& name, const std::string& key) {
    try {
      return m_.integer(m_.call("aten::Int", {key}), "an index");
    } catch (const Error& error) {
      throw invalid_argument("input {}: {}", quote(join_path(name, key)), error.what());
    }
  }

  bool is_named(const std::string& name) const {
    return std::ranges::count(named_, name) > 0 || !named_keys(name, true).empty();
  }

  /// What follows `name` in the options' names, up to the next dot or as a whole.
  Keys named_keys(const std::string& name, bool whole) const {
    Keys keys;
    for (const std::string& given : named_) {
      if (!given.starts_with(name + ".")) continue;
      const std::string rest = given.substr(name.size() + 1);
      add_key(keys, whole ? rest : rest.substr(0, rest.find('.')));
    }
    return keys;
  }

  Module& module_;
  Machine& m_;
  const std::function<Item(const Input&)>& make_;
  Keys named_;
  bool is_exact_;  ///< The options list all the inputs.
};

class ResultFlattener {
 public:
  explicit ResultFlattener(Module& module) : module_(module), m_(module.machine()) {}

  /// `path` is empty for the whole result.
  void add(const Item& value, const Expression& type, const std::string& path) {
    const Machine::Descent descent(m_);
    m_.spend(path.size());
    const std::string_view kind = type.type_name();
    const std::string name = path.empty() ? "output" : path;
    if (value.is<None>() || is_none_type(type)) return;
    if (kind == "Optional") return add(value, inner_type(type, 0), path);
    if (const auto fields = tuple_fields(module_.library(), type)) {
      for (int64_t i = 0; const auto& [key, field] : *fields) {
        add(m_.call("aten::__getitem__", {value, i++}), *field, join_path(kind == "Tuple" ? name : path, key));
      }
    } else if ((kind == "List" || value.elements() != nullptr) && !number_type_of(type)) {
      for (size_t i = 0; const Item& item : elements(m_, value)) {
        add(item, inner_type(type, 0), join_path(name, std::to_string(i++)));
      }
    } else if (kind == "Dict" || value.is<Dict>()) {
      for (const auto& [key, item] : entries(m_, value))
        add(item, inner_type(type, 1), join_path(path, display(m_, key)));
    } else if (const Class* object = module_.library().find_class(type.name)) {
      for (const auto& [key, field] : object->fields) add(attribute(value, key), field, join_path(path, key));
    } else {
      outputs.push_back({name, value, &type});
    }
  }

  std::vector<Output> outputs;

 private:
  Item attribute(const Item& object, const std::string& name) {
    const auto* instance = as_object<Instance>(object);
    return m_.call("aten::__getitem__", {instance != nullptr ? instance->attributes : object, name});
  }

  Module& module_;
  Machine& m_;
};

}  // namespace

Items make_arguments(Module& module, const Archive& archive, const Function& method, const ImportOptions& options,
                     const std::function<Item(const Input&)>& make) {
  const Pickled* example = archive.example_for(method.name);
  if (example != nullptr && example->items.size() + 1 != method.parameters.size()) example = nullptr;
  ArgumentMaker maker(module, options, make);
  Items arguments;
  for (size_t slot = 1; slot < method.parameters.size(); ++slot) {
    arguments.push_back(maker.parameter(method, slot, example != nullptr ? example->items[slot - 1] : nullptr));
  }
  return arguments;
}

std::vector<Output> flatten_result(Module& module, const Item& result, const Expression& type) {
  ResultFlattener flattener(module);
  flattener.add(result, type, "");
  return std::move(flattener.outputs);
}

std::optional<DType> number_type_of(const Expression& type) {
  const std::string& name = (type.type_name() == "List" ? inner_type(type, 0) : type).name;
  if (name == "int") return DType::kI64;
  if (name == "bool") return DType::kBool;
  return name == "float" || name == "number" || name == "Scalar" ? std::optional(DType::kF64) : std::nullopt;
}

}  // namespace stretto::torch::script
