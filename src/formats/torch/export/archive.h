// Finds the program and its weights in each layout that torch.export.save has written.
//
//   PyTorch 2.1 to 2.7   serialized_exported_program.json, and pickles beside it
//   2.8                  models/NAME.json, and pickles in data/weights and data/constants
//   2.9 and later        the same, with each tensor's bytes in a file of their own
#pragma once

#include "formats/model.h"
#include "formats/torch/export/program.h"
#include "formats/zip.h"

namespace stretto::torch::exported {

struct StoredWeight {
  Tensor value;
  bool is_complex = false;  ///< The last axis of `value` holds the two parts.
};

struct Contents {
  Program program;
  std::map<std::string, StoredWeight, std::less<>> weights;  ///< By the names of the program's inputs.
  Metadata metadata;
};

/// The folder that the layout starts in, if the archive is a .pt2.
std::optional<std::string> find_root(const ZipArchive& zip);
/// `zip` is seen from that folder.
Contents read_contents(const ZipArchive& zip);

}  // namespace stretto::torch::exported
