#include "formats/torch/script/module.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/torch/script/builtins.h"

namespace stretto::torch::script {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kPreHooks = "__forward_pre_hooks__";
constexpr std::string_view kHooks = "__forward_hooks__";

/// Only the root's are found here. A call of a submodule is saved with its hooks spelled out.
std::vector<const Function*> hooks_of(const Class& type, const Function& method, std::string_view kind) {
  std::vector<const Function*> hooks;
  const auto names = type.constants.find(kind);
  if (method.name != "forward" || names == type.constants.end()) return hooks;
  for (const Expression& name : names->second.parts) {
    hooks.push_back(name.literal.is<std::string>() ? type.find_method(*name.literal.as<std::string>()) : nullptr);
    if (hooks.back() == nullptr) throw invalid("the archive lacks the code of a hook");
  }
  return hooks;
}

}  // namespace

std::string join_path(std::string_view path, std::string_view name) {
  return fmt::format("{}{}{}", path, path.empty() ? "" : ".", name);
}

const Expression& result_type(const Class& type, const Function& method) {
  const Expression* result = &method.result_type;
  for (const Function* hook : hooks_of(type, method, kHooks)) {
    const std::string_view name = hook->result_type.type_name();
    if (!name.empty() && name != "NoneType") result = &hook->result_type;
  }
  return *result;
}

Module::Module(Machine& machine, const Archive& archive)
    : m_(machine), archive_(archive), interpreter_(machine, archive.library, archive.version) {
  for (size_t i = 0; const Pickled* constant : archive.constants.root().items) {
    interpreter_.add_constant(load(*constant, fmt::format("CONSTANTS.c{}", i++)));
  }
  root_ = load(archive.data.root(), "");
}

Item Module::call(const Function& method, Items arguments) {
  const Class& type = archive_.root_class();
  for (const Function* hook : hooks_of(type, method, kPreHooks)) {
    const Item changed = interpreter_.call_method(root_, hook->name, {{make_tuple(arguments)}});
    if (!changed.is<None>()) arguments = changed.is<Tuple>() ? *changed.elements() : Items{changed};
  }
  Item result = interpreter_.call_method(root_, method.name, {arguments});
  for (const Function* hook : hooks_of(type, method, kHooks)) {
    const Item changed = interpreter_.call_method(root_, hook->name, {{make_tuple(arguments), result}});
    if (!changed.is<None>()) result = changed;
  }
  return result;
}

Item Module::load(const Pickled& value, const std::string& path) {
  const Machine::Descent descent(m_);
  m_.spend((path.size() + value.text.size()) / 64);
  if (const auto found = loaded_.find(&value); found != loaded_.end()) return found->second;
  Item item = m_.heap().adopt(convert(value, path));
  return loaded_[&value] = std::move(item);
}

Item Module::convert(const Pickled& value, const std::string& path) {
  switch (value.kind) {
    case Kind::kNone: return None();
    case Kind::kBool: return value.integer != 0;
    case Kind::kInt: return value.integer;
    case Kind::kFloat: return value.real;
    case Kind::kString: return value.text;
    case Kind::kTuple: return make_tuple(load_all(value.items, path));
    case Kind::kList: return make_list(load_all(value.items, path));
    case Kind::kDict: return load_dict(value, path);
    case Kind::kTensor: return m_.weight(value, path);
    case Kind::kObject: return load_object(value, path);
    case Kind::kGlobal:
    case Kind::kStorage: break;
  }
  return make_object<Opaque>("the value of " + quote(path));
}

Items Module::load_all(const std::vector<const Pickled*>& values, const std::string& path) {
  Items items;
  for (const Pickled* value : values) items.push_back(load(*value, join_path(path, std::to_string(items.size()))));
  return items;
}

Item Module::load_dict(const Pickled& value, const std::string& path) {
  Dict dict = m_.heap().make_dict();
  for (size_t i = 0; i < value.items.size(); i += 2) {
    const Item key = load(*value.items[i], path);
    dict.entries->emplace_back(key, load(*value.items[i + 1], join_path(path, display(m_, key))));
  }
  return dict;
}

Item Module::load_object(const Pickled& value, const std::string& path) {
  if (value.text == "torch.device") return Device();
  const Class* type = archive_.library.find_class(value.text);
  if (type == nullptr) {
    const bool is_tensor = value.text.starts_with("torch._utils._rebuild") && !value.items.empty();
    return make_object<Opaque>(
        fmt::format("{}, which is saved as {},", quote(path), escape(is_tensor ? value.items[0]->text : value.text)));
  }
  if (type->base == "NamedTuple") return make_named_tuple(*type, load_all(value.items, path));
  if (type->base == "Enum" && value.items.size() == 1) return load_enum(*type, load(*value.items[0], path));
  return load_instance(*type, value.state, path);
}

Item Module::load_enum(const Class& type, const Item& value) {
  for (const auto& [name, member] : type.constants) {
    if (identical(equal(m_, interpreter_.evaluate(member), value), true)) {
      return make_object<Global>(join_path(type.name, name));
    }
  }
  throw invalid("the enum {} has no member {}", quote(type.name), escape(display(m_, value)));
}

Item Module::load_instance(const Class& type, const Pickled* state, const std::string& path) {
  const auto instance = std::make_shared<Instance>(type, m_.heap().make_dict());
  instance->number = instances_.size();
  instance->path = path;
  Item object = instances_.emplace_back(ObjectRef(instance));
  const Item values = state != nullptr ? load(*state, path) : None();
  if (type.find_method("__setstate__") != nullptr) {
    interpreter_.call_method(object, "__setstate__", {{values}});
  } else if (values.is<Dict>()) {
    m_.heap().assign(instance->attributes, values);
  } else {
    throw invalid("the attributes of {} are missing", quote(path.empty() ? type.name : path));
  }
  return object;
}

}  // namespace stretto::torch::script
