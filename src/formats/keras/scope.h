// One build of a model: calls its layers, and keeps track of their states.
#pragma once

#include "formats/keras/network.h"
#include "ir/builder.h"

namespace stretto::keras {

class Scope {
 public:
  Scope(Graph& graph, const SavedFile& file) : graph_(graph), file_(file) {}

  const SavedFile& file() const { return file_; }
  /// Whether the model calls the current layer, or one around it, with training=True.
  bool is_training() const { return is_training_; }

  /// The network's outputs.
  Flows run(Builder& b, const Network& network, const Flows& inputs);
  Flows apply(Builder& b, const Layer& layer, const Item::List& positional, const Item& keywords = {});

  /// The current value of one of a stateful layer's states, for the caller to replace. It starts as a new input of the
  /// graph, of this type.
  Value*& state(const Layer& layer, size_t index, const Type& type);
  /// Their last values, in the order of those inputs.
  Values states() const { return {states_.begin(), states_.end()}; }

 private:
  Flows run_step(Builder& b, const Step& step, const std::map<Reference, Flow>& known);

  Graph& graph_;
  const SavedFile& file_;
  std::list<Value*> states_;
  std::map<std::pair<const Layer*, size_t>, Value**> owners_;
  bool is_training_ = false;
  int64_t calls_ = 0;
};

}  // namespace stretto::keras
