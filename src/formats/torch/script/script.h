// Opens the TorchScript archives of torch.jit.save.
#pragma once

#include "formats/model.h"
#include "formats/zip.h"

namespace stretto::torch::script {

/// `zip` is seen from the folder that holds data.pkl.
std::unique_ptr<Model> open(const ZipArchive& zip, const ImportOptions& options);

}  // namespace stretto::torch::script
