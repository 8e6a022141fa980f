// Imports the operations of one body in order, keeping their results and the variables' current values.
#pragma once

#include <set>

#include "formats/tensorflow/call.h"
#include "ir/custom_operator.h"

namespace stretto::tensorflow {

/// What all the scopes of one build share.
struct Import {
  const std::map<std::string, Stored, std::less<>>& resources;
  const CustomFactories& custom_operators;
  const std::string& missing_operators;  ///< The message that lists them, for a build that meets one.
  Budget budget;
  std::set<std::string> flags;  ///< The model's inputs that have steered a branch.
};

class Scope {
 public:
  /// `state` has the value of each variable that a run may assign.
  Scope(Import& import, const Body& body, Builder& builder, Values state)
      : import_(import), body_(body), builder_(builder), state_(std::move(state)) {}

  /// Returns the results, of which those that nothing needs are opaque.
  Items run(const Items& arguments);

  Import& import() const { return import_; }
  const Body& body() const { return body_; }
  Values& state() { return state_; }

  /// The item along an edge whose operation has been imported.
  Item find(Edge edge) const;
  Value* read(const Handle& variable);
  void write(const Handle& variable, Value* value);

 private:
  Item without_reference(Item item);
  Items convert(size_t index);

  Import& import_;
  const Body& body_;
  Builder& builder_;
  Values state_;
  std::vector<Items> items_;
};

}  // namespace stretto::tensorflow
