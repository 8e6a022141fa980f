// Takes a nested value apart into its structure and its leaves, and so tells which attributes a run has changed.
#pragma once

#include "formats/torch/script/module.h"

namespace stretto::torch::script {

struct Flat {
  Ints layout;   ///< The containers, with their strings, Nones and modules, and the type of each number.
  Items leaves;  ///< Tensors and numbers, and whatever has no place in the layout.
};

Flat flatten(Machine& m, const Item& value);
/// `next_leaf` is given the type of a number, and nothing for a tensor.
Item unflatten(Module& module, IntSpan layout, const std::function<Item(std::optional<DType>)>& next_leaf);

/// An attribute of one of the archive's objects.
struct Attribute {
  size_t instance;
  std::string name;

  auto operator<=>(const Attribute&) const = default;
  const Instance& owner(const Module& module) const { return *as_object<Instance>(module.instances()[instance]); }
};

/// What every attribute holds at one moment.
class Snapshot {
 public:
  explicit Snapshot(const Module& module);

  /// Those that are no longer the same. Writing to a tensor leaves it the same tensor.
  std::set<Attribute> changed() const;

 private:
  const Module& module_;
  std::map<Attribute, Flat> values_;
};

}  // namespace stretto::torch::script
