// A recipe as a file that people can read and edit, and TensorRT's calibration caches as recipes.
#pragma once

#include <string>
#include <string_view>

#include "passes/quantization/options.h"

namespace stretto::quantization {

/// JSON, with a line for each value or layer. Reading it gives the same recipe, to the bit.
std::string to_text(const Recipe& recipe);
/// The content tells the format.
Recipe parse_ranges(std::string_view text);

/// Errors name the file.
Recipe read_ranges(const std::string& path);
void write_ranges(const Recipe& recipe, const std::string& path);

}  // namespace stretto::quantization
