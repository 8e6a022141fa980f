// Decodes JPEG with libjpeg.
#include <array>
#include <csetjmp>
#include <cstdio>

// These need <cstdio>, and each other, in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "cli/failure.h"
#include "cli/files/picture.h"

namespace stretto::cli {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

// libjpeg reports an error by longjmp, which runs no destructors, so all that needs one is a member here.
class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  Picture decode(std::string_view bytes) {
    if (setjmp(on_failure_) != 0) fail("cannot decode the JPEG: {}", reason_.data());
    read(bytes);
    return make_upright(std::move(picture_), exif());
  }

 private:
  [[noreturn]] static void on_error(j_common_ptr jpeg) {
    auto* self = static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, self->reason_.data());
    std::longjmp(self->on_failure_, 1);
  }

  // libjpeg only warns of missing pixels, and goes on with grey ones.
  static void on_message(j_common_ptr jpeg, int /*level*/) {
    if (jpeg->err->msg_code == JWRN_JPEG_EOF || jpeg->err->msg_code == JWRN_HIT_MARKER) on_error(jpeg);
  }

  void read(std::string_view bytes) {
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, kExifMarker, 0xffff);
    jpeg_read_header(&jpeg_, TRUE);
    if (jpeg_.num_components == 4) fail("it is a CMYK JPEG; save it as RGB");
    picture_ = Picture::blank(jpeg_.image_width, jpeg_.image_height);
    row_.resize(picture_.width * Picture::kChannels);

    jpeg_.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg_);
    uint16_t* target = picture_.samples.data();
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = row_.data();
      jpeg_read_scanlines(&jpeg_, &row, 1);
      for (const JSAMPLE sample : row_) *target++ = sample * (Picture::kWhite / MAXJSAMPLE);
    }
  }

  std::string_view exif() const {
    constexpr std::string_view kSignature("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kSignature)) return data.substr(kSignature.size());
    }
    return {};
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf on_failure_;
  std::array<char, JMSG_LENGTH_MAX> reason_{};
  std::vector<JSAMPLE> row_;
  Picture picture_;
};

}  // namespace

bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8\xff"); }

Picture decode_jpeg(std::string_view bytes) { return JpegDecoder().decode(bytes); }

}  // namespace stretto::cli
