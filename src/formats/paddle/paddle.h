// The Paddle formats' entries for the table of formats.
#pragma once

#include "formats/model.h"

namespace stretto::paddle {

bool recognizes(const Blob& content);
std::unique_ptr<Model> open(const Blob& content, const std::string& path, const ImportOptions& options);

}  // namespace stretto::paddle
