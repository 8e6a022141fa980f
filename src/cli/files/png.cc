// Decodes PNG with libpng.
#include <png.h>

#include "cli/failure.h"
#include "cli/files/picture.h"

namespace stretto::cli {
namespace {

// libpng reports an error by longjmp, which runs no destructors, so all that needs one is a member here.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes) : rest_(bytes) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {});
    info_ = png_create_info_struct(png_);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture decode() {
    if (!info_) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) fail("cannot decode the PNG: {}", reason_);
    read();
    return make_upright(std::move(picture_), exif());
  }

 private:
  static void on_error(png_structp png, png_const_charp reason) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->reason_ = reason;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep target, size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (rest.size() < count) png_error(png, "the file is cut short");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(target), count));
  }

  void read() {
    png_set_read_fn(png_, this, on_read);
    png_read_info(png_, info_);
    png_set_expand_16(png_);  // palettes and samples of every depth
    png_set_gray_to_rgb(png_);
    png_set_strip_alpha(png_);
    png_set_swap(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);

    picture_ = Picture::blank(png_get_image_width(png_, info_), png_get_image_height(png_, info_));
    const size_t row_size = picture_.width * Picture::kChannels;
    if (png_get_rowbytes(png_, info_) != row_size * sizeof(uint16_t)) png_error(png_, "it does not convert to RGB");
    for (int pass = 0; pass < passes; ++pass) {
      for (size_t row = 0; row < picture_.height; ++row) {
        png_read_row(png_, reinterpret_cast<png_bytep>(&picture_.samples[row * row_size]), nullptr);
      }
    }
  }

  std::string_view exif() const {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &data) == 0) return {};
    return {reinterpret_cast<const char*>(data), size};
  }

  std::string_view rest_;
  std::string reason_;
  Picture picture_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }

Picture decode_png(std::string_view bytes) { return PngDecoder(bytes).decode(); }

}  // namespace stretto::cli
