// Reads, writes and converts the elements of a tensor of any type.
#pragma once

#include <functional>
#include <stretto/stretto.hpp>
#include <string>
#include <vector>

namespace stretto::cli {

bool is_float(DType dtype);
bool is_integer(DType dtype);

std::vector<double> to_doubles(const Tensor& tensor);
// Integers are exact; floats show the digits that matter to a reader.
std::string element_text(const Tensor& tensor, size_t index);

// A tensor of value_at(0), value_at(1), ..., each of which the type must be able to hold.
Tensor generate(DType dtype, const Shape& shape, const std::function<double(size_t)>& value_at);

// Converts floats to floats, or integers to integers. A value out of the new type's range is an error.
Tensor convert(const Tensor& tensor, DType dtype);

// How many elements a shape from a file has. A negative size or an overflow is an error.
size_t element_count(const Shape& shape);

}  // namespace stretto::cli
