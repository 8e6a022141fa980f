// Opens the .pt2 archives of torch.export.save.
#pragma once

#include "formats/model.h"

namespace stretto {
class ZipArchive;
}

namespace stretto::torch {

bool is_exported_program(const ZipArchive& archive);
std::unique_ptr<Model> open_exported_program(const ZipArchive& archive, const ImportOptions& options);

}  // namespace stretto::torch
