// Builds branches and loops from functions that build their insides.
//
// A subgraph is closed: what it uses from outside goes through `Capture`. The functions may be called several times,
// for graphs that are then thrown away, so they must keep no value from one call for another.
#pragma once

#include <functional>

#include "ir/builder.h"

namespace stretto {

/// Gives the value inside a subgraph that stands for one of the graph around it.
using Capture = std::function<Value*(Value*)>;

class Subgraph {
 public:
  explicit Subgraph(const Builder& outer);

  Builder& builder() { return builder_; }
  const std::shared_ptr<Graph>& graph() const { return graph_; }

  /// Constants and sizes are made anew inside, where weights can be packed and shapes can fold. Anything else becomes
  /// the next input.
  Value* capture(Value* outer) { return capture(outer, 0); }
  /// The same as a function, which must not outlive this object.
  Capture capturer() {
    return [this](Value* outer) { return capture(outer); };
  }
  /// The outer values that became inputs, in order.
  const Values& arguments() const { return arguments_; }

 private:
  Value* capture(Value* outer, int depth);

  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Builder builder_;
  Values arguments_;
  std::map<Value*, Value*> captured_;
};

/// Returns the branch's results, any of which may be null. Where the branch is inlined, it is given the outer builder
/// and an empty `capture`.
using Branch = std::function<Values(Builder& b, const Capture& capture)>;

/// The results of the branch that the bool scalar picks. That branch is inlined where the condition is a constant, and
/// also where the results differ in rank or type, by assuming the condition. A branch that is invalid fails when a run
/// takes it.
Values conditional(Builder& b, Value* condition, const Branch& if_true, const Branch& if_false);

struct Iteration {
  Values carried;          ///< For the next iteration. Their sizes may change, but not their ranks.
  Values items;            ///< To be stacked along a new first axis.
  Value* go_on = nullptr;  ///< A bool scalar. Null never ends the loop.
};

using LoopBody = std::function<Iteration(Builder& b, const Capture& capture, Value* index, const Values& carried)>;

/// Runs the body up to `limit` times, an int64 scalar, if the bool scalar `go_on` lets it start. Either may be null.
/// Returns the last carried values and the stacked items.
Iteration loop(Builder& b, Value* limit, Value* go_on, const Values& initial, const LoopBody& body);

}  // namespace stretto
