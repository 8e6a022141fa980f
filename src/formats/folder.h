// Models that are saved as a folder.
#pragma once

#include <string>

namespace stretto {

/// The file that an importer starts from: `path` itself, a folder's saved_model.pb or config.json, or the Paddle
/// program that a folder holds or a path stands for. The error for any other folder says what it holds, and leaves the
/// path to the caller.
std::string find_model_file(const std::string& path);

}  // namespace stretto
