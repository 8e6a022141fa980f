// Decoded PNG and JPEG pictures.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace stretto::cli {

// Rows of red, green and blue samples from 0 to kWhite, as stored: no gamma or colour profile is applied, and alpha is
// dropped, as in the pipelines that models are trained with.
struct Picture {
  static constexpr size_t kChannels = 3;
  static constexpr uint16_t kWhite = 0xffff;

  // A black picture. A size that only a damaged or hostile header would claim is an error.
  static Picture blank(size_t width, size_t height);

  size_t width = 0;
  size_t height = 0;
  std::vector<uint16_t> samples;
};

bool is_png(std::string_view bytes);
Picture decode_png(std::string_view bytes);

bool is_jpeg(std::string_view bytes);
// The picture comes upright, as its Exif orientation asks.
Picture decode_jpeg(std::string_view bytes);

// Turns a picture upright by the orientation in `exif`, which is a TIFF structure. Without one it stays as it is.
Picture make_upright(Picture picture, std::string_view exif);

}  // namespace stretto::cli
