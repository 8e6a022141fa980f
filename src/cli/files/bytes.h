// Whole files as strings of bytes, and tensors made of such bytes.
#pragma once

#include <stretto/stretto.hpp>
#include <string>
#include <string_view>

namespace stretto::cli {

// Both work on pipes and devices too. Their errors give the reason and leave naming the file to the caller.
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view bytes);

// A tensor that holds a copy of the bytes, whose count must suit the shape.
Tensor tensor_from_bytes(DType dtype, const Shape& shape, std::string_view bytes);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace stretto::cli
