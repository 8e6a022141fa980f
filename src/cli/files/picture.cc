// The size limit and the orientation of pictures.
#include "cli/files/picture.h"

#include <algorithm>

#include "cli/failure.h"

namespace stretto::cli {
namespace {

// Exif's number for how the stored rows and columns lie: 1 where they are upright, or where it does not say.
size_t read_orientation(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x0112;
  constexpr size_t kEntrySize = 12;
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](size_t at, size_t width) {
    size_t value = 0;
    for (size_t i = 0; i < width && at + width <= exif.size(); ++i) {
      value = value << 8 | static_cast<unsigned char>(exif[at + (big_endian ? i : width - 1 - i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0, count = number(directory, 2); i < count; ++i) {
    const size_t entry = directory + 2 + i * kEntrySize;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 1;
}

}  // namespace

Picture Picture::blank(size_t width, size_t height) {
  constexpr size_t kMostPixels = size_t{1} << 28;  // beyond the largest cameras, and 1.5 GiB of samples
  if (width * height > kMostPixels) fail("the picture has {}x{} pixels; the limit is {}", width, height, kMostPixels);
  return {width, height, std::vector<uint16_t>(width * height * kChannels)};
}

Picture make_upright(Picture picture, std::string_view exif) {
  const size_t orientation = read_orientation(exif);
  if (orientation < 2 || orientation > 8) return picture;
  const bool transposed = orientation >= 5;
  const bool flip_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool flip_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  Picture upright =
      transposed ? Picture::blank(picture.height, picture.width) : Picture::blank(picture.width, picture.height);
  for (size_t row = 0; row < picture.height; ++row) {
    for (size_t column = 0; column < picture.width; ++column) {
      size_t x = flip_columns ? picture.width - 1 - column : column;
      size_t y = flip_rows ? picture.height - 1 - row : row;
      if (transposed) std::swap(x, y);
      std::copy_n(&picture.samples[(row * picture.width + column) * Picture::kChannels], Picture::kChannels,
                  &upright.samples[(y * upright.width + x) * Picture::kChannels]);
    }
  }
  return upright;
}

}  // namespace stretto::cli
