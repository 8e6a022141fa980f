// Runs a model's code without its inputs, to learn what must be known when it is opened.
//
// The survey follows constants, so it never enters the code for training or for options that the model does not use.
// Where it guesses, a build finds out and says so.
#pragma once

#include "formats/torch/script/flat.h"
#include "formats/torch/script/signature.h"

namespace stretto::torch::script {

struct Survey {
  struct Weight {
    const Pickled* tensor;
    std::string path;
    bool is_written = false;
  };

  std::vector<Input> inputs;
  /// None where their number depends on the inputs.
  std::optional<std::vector<Port>> outputs;
  std::vector<Weight> weights;
  /// The attributes that a run may assign.
  std::set<Attribute> assigned;
  /// Operators that are not supported, but that only some ranks, types or sizes of the inputs may lead to.
  std::set<std::string> missing;
};

/// Throws the error that lists the missing operators, if a run is likely to meet one.
Survey survey(const Archive& archive, const Function& method, const ImportOptions& options);

}  // namespace stretto::torch::script
