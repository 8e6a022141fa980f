// Chooses a model's inputs and outputs, and cuts its graph there.
#pragma once

#include "formats/model.h"
#include "formats/tensorflow/saved_model.h"

namespace stretto::tensorflow {

/// An input or output, as the file declares it.
struct End {
  std::string name;
  int64_t type_code = 0;
  DeclaredShape shape;
  bool is_declared = false;  ///< Otherwise the type is a guess from the attributes of the node that makes the value.
};

struct Cut {
  Body body;  ///< Prepared. Its arguments are the inputs, and its results the outputs.
  std::vector<End> inputs;
  std::vector<End> outputs;
};

/// The ends are those that the options name, or else the signature's, which may be null, or else the graph's own.
Cut cut_model(const SavedModel& model, const Signature* signature, const ImportOptions& options);

/// "x" for "x:0", which means the same.
std::string_view plain_name(std::string_view name);

}  // namespace stretto::tensorflow
