// The values that TorchScript has beyond those that operators take.
#pragma once

#include <set>

#include "formats/torch/aten/item.h"

namespace stretto::torch {
struct Pickled;
}

namespace stretto::torch::script {

struct Class;
struct Function;

/// A module, or an object of another scripted class.
struct Instance : Object {
  Instance(const Class& of, Dict values) : type(of), attributes(std::move(values)) {}

  const Class& type;
  Dict attributes;
  /// For one that the archive holds: its position among those, and its path, such as "layer1.0.conv1".
  std::optional<size_t> number;
  std::string path;
};

/// A function or an enum's member, by its qualified name.
struct Global : Object {
  explicit Global(std::string qualified) : name(std::move(qualified)) {}

  std::string name;
};

/// What a variable holds on the paths that never read it.
struct Uninitialized : Object {};

/// Something that a model may carry along, but that nothing here can use.
struct Opaque : Object {
  explicit Opaque(std::string description) : what(std::move(description)) {}

  std::string what;
};

/// A string that shows sizes or data. Most only explain an error, so they are spelled out no sooner than needed.
struct Message : Object {
  explicit Message(Items parts) : pieces(std::move(parts)) {}

  Items pieces;  ///< Strings, and single values.
};

/// A value that cannot be told without the model's inputs. Only a survey of the code has these.
struct Unknown : Object {
  struct Traits {
    std::set<const Pickled*> weights;  ///< The saved tensors that it may be a view of.
    bool may_be_none = true;
    bool is_data = true;  ///< It may depend on elements of tensors, and not only on their types and sizes.

    bool operator==(const Traits&) const = default;
  };

  Unknown() = default;
  explicit Unknown(Traits known) : traits(std::move(known)) {}

  Traits traits;
};

/// As the first element of a list, or the first key of a dict: stands for any number that cannot be seen.
struct Hidden : Object {};

/// As the first element of a list: stands for the slices of these tensors along their first axes.
struct Slices : Object {
  explicit Slices(Items tensors) : stacks(std::move(tensors)) {}

  Items stacks;
};

template <typename T, typename... Arguments>
Item make_object(Arguments&&... arguments) {
  return ObjectRef(std::make_shared<T>(std::forward<Arguments>(arguments)...));
}

/// Null unless the item is an object of that type.
template <typename T>
const T* as_object(const Item& item) {
  const auto* object = item.as<ObjectRef>();
  return object != nullptr ? dynamic_cast<const T*>(object->get()) : nullptr;
}

}  // namespace stretto::torch::script
