// NumPy's .npy format.
#pragma once

#include <stretto/stretto.hpp>
#include <string>
#include <string_view>

namespace stretto::cli {

bool is_npy(std::string_view bytes);
// Takes either byte order, and C or Fortran order.
Tensor decode_npy(std::string_view bytes);
// The format has no bfloat16, which is widened to float32.
std::string encode_npy(const Tensor& tensor);

}  // namespace stretto::cli
