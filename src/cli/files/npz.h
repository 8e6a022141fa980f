// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/files/bytes.h"

namespace stretto::cli {

bool is_npz(std::string_view bytes);
std::vector<NamedTensor> decode_npz(std::string_view bytes);
std::string encode_npz(const std::vector<NamedTensor>& arrays);

}  // namespace stretto::cli
