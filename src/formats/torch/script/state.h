// The variables that carry a module's changes from one run to the next.
#pragma once

#include "formats/torch/script/graph_machine.h"
#include "formats/torch/script/survey.h"

namespace stretto::torch::script {

/// A saved tensor that is written in place is one variable. So is an attribute that holds a tensor or a number. Any
/// other attribute has one for its layout, which a graph assumes, and a fixed number for the tensors and numbers in it.
class State {
 public:
  State(const Archive& archive, const Survey& survey, const Resources& resources);

  const std::vector<Variable>& variables() const { return variables_; }

  /// Loads the module with the variables' values in their places, and calls `run` on it. Returns their new values.
  Values thread_through(GraphMachine& m, const Values& values, const std::function<void(Module&)>& run) const;

 private:
  struct Holder {
    Attribute attribute;
    std::string name;
    std::optional<Ints> fixed_layout;
    size_t capacity;  ///< For leaves.
  };

  void add_weight(const Survey& survey, const Survey::Weight& weight, const Resources& resources);
  void add_holder(GraphMachine& m, Module& module, const Attribute& attribute);

  const Archive& archive_;
  std::vector<const Pickled*> weights_;
  std::vector<Holder> holders_;
  std::vector<Variable> variables_;
};

}  // namespace stretto::torch::script
