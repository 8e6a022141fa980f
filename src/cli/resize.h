// Resizes pictures.
#pragma once

#include <vector>

#include "cli/files/picture.h"

namespace stretto::cli {

// The picture's samples at a new size, on the same scale. The filter is bilinear, and widens when it shrinks so that
// every source pixel counts, as in Pillow and torchvision.
std::vector<float> resize(const Picture& picture, size_t width, size_t height);

}  // namespace stretto::cli
