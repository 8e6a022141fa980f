// The parts of a TorchScript archive, read and parsed.
#pragma once

#include "formats/torch/pickle.h"
#include "formats/torch/script/syntax.h"

namespace stretto::torch::script {

struct Archive {
  /// `zip` is seen from the folder that holds data.pkl.
  explicit Archive(const ZipArchive& zip);

  /// The class of the saved module.
  const Class& root_class() const;
  /// The arguments that a method was traced with. Null where the file does not have them.
  const Pickled* example_for(std::string_view method) const;

  /// Of the file format. It goes up when an operator changes its meaning.
  int64_t version;
  Library library;
  Pickle data;
  Pickle constants;
  std::optional<Pickle> examples;
};

}  // namespace stretto::torch::script
