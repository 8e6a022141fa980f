// Imports the operations of one block, and keeps what its variables hold.
#pragma once

#include <unordered_map>

#include "formats/paddle/item.h"
#include "formats/paddle/parameters.h"
#include "formats/paddle/program.h"
#include "ir/custom_operator.h"

namespace stretto::paddle {

/// What all the scopes of one build share.
struct Import {
  const Program& program;
  const Parameters& parameters;
  const CustomFactories& custom_operators;
  int64_t operations_imported = 0;
};

class Scope {
 public:
  /// For the main block.
  Scope(Import& import, Builder& builder) : import_(import), builder_(builder) {}
  /// For an inner block, which reads the variables of `parent` and assigns its own. Without `capture` it is inlined.
  Scope(Scope& parent, Builder& builder, Capture capture)
      : import_(parent.import_), builder_(builder), parent_(&parent), capture_(std::move(capture)) {}

  const Program& program() const { return import_.program; }
  Builder& builder() const { return builder_; }

  Item find(const std::string& name);
  Items find_all(const Names& names);
  void assign(const std::string& name, Item item) { items_[name] = std::move(item); }
  /// Throws unless there is an item for each name.
  void assign_all(const Names& names, std::span<const Item> items);

  /// Imports the block's operations. Its arguments have been assigned.
  void run(const Block& block);

 private:
  void import_operation(const Operation& operation);
  Items convert(const Operation& operation);
  void store(const Slot& slot, const Item& result);

  Import& import_;
  Builder& builder_;
  Scope* parent_ = nullptr;
  Capture capture_;
  std::unordered_map<std::string, Item> items_;
};

}  // namespace stretto::paddle
