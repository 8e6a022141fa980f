// The saved module, brought to life on a machine.
#pragma once

#include "formats/torch/script/archive.h"
#include "formats/torch/script/interpreter.h"

namespace stretto::torch::script {

class Module {
 public:
  /// Rebuilds the archive's constants and objects, running each `__setstate__`.
  Module(Machine& machine, const Archive& archive);

  Machine& machine() const { return m_; }
  const Library& library() const { return archive_.library; }
  Interpreter& interpreter() { return interpreter_; }
  /// The archive's objects, by their numbers.
  const Items& instances() const { return instances_; }

  /// Calls a method of the root as Python does, which for `forward` includes its hooks.
  Item call(const Function& method, Items arguments);

 private:
  Item load(const Pickled& value, const std::string& path);
  Item convert(const Pickled& value, const std::string& path);
  Items load_all(const std::vector<const Pickled*>& values, const std::string& path);
  Item load_dict(const Pickled& value, const std::string& path);
  Item load_object(const Pickled& value, const std::string& path);
  Item load_enum(const Class& type, const Item& value);
  Item load_instance(const Class& type, const Pickled* state, const std::string& path);

  Machine& m_;
  const Archive& archive_;
  Interpreter interpreter_;
  std::unordered_map<const Pickled*, Item> loaded_;
  Items instances_;
  Item root_;
};

/// The type of what `Module::call` gives.
const Expression& result_type(const Class& type, const Function& method);

/// "a.b", or "b" where the path is empty.
std::string join_path(std::string_view path, std::string_view name);

}  // namespace stretto::torch::script
