// A rule: one named way to improve a graph.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/builder.h"
#include "passes/pattern.h"

namespace stretto::passes {

class Rule {
 public:
  using Guard = std::function<bool(const Match&)>;
  /// Builds a value equal to the match's root, or returns null to leave it alone. A value whose type is not the
  /// root's is dropped too, so a rule need not ask whether a constant that it absorbs was broadcasting.
  using Replacement = std::function<Value*(Builder&, const Match&)>;
  /// Goes over one graph, not its subgraphs, and returns the number of changes.
  using Sweep = std::function<int64_t(Graph&)>;

  Rule(std::string name, Pattern pattern, Replacement replacement);
  Rule(std::string name, Pattern pattern, Guard guard, Replacement replacement);
  /// For a rule that must see more than a pattern does.
  Rule(std::string name, Sweep sweep) : name_(std::move(name)), sweep_(std::move(sweep)) {}

  const std::string& name() const { return name_; }
  /// Visits each node once, and none that it adds.
  int64_t apply(Graph& graph) const { return sweep_(graph); }

 private:
  std::string name_;
  Sweep sweep_;
};

using Rules = std::vector<Rule>;

/// Calls `rewrite` on each node in order, and counts those for which it returns true. It may add and erase nodes up
/// to the one that it is given.
int64_t rewrite_nodes(Graph& graph, const std::function<bool(Node&)>& rewrite);

/// Puts `values` in the place of the node's outputs. Erases the node, and whatever only it was using.
void replace_node(Graph& graph, Node& node, const Values& values);

bool is_used(const Node& node);

/// The value of a uniform floating-point constant, if a `float` attribute can hold it exactly.
std::optional<float> float_attribute(const Value* x);

}  // namespace stretto::passes
