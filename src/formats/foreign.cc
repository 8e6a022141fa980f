#include "formats/foreign.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace stretto {
namespace {

using namespace std::string_view_literals;

// Enough for the name of an archive's first entry, or the first tag of a page.
constexpr size_t kHeadSize = 512;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view what;
};

constexpr std::array kSignatures{
    Signature{0, "\x89PNG", "a PNG image"},
    Signature{0, "\xff\xd8\xff", "a JPEG image"},
    Signature{0, "GIF8", "a GIF image"},
    Signature{8, "WEBP", "a WebP image"},
    Signature{0, "%PDF", "a PDF document"},
    Signature{0, "\x93NUMPY", "a NumPy array"},
    Signature{0, "\177ELF", "a program or a shared library"},
    Signature{0, "\x1f\x8b", "a gzip archive, which must be unpacked first"},
    Signature{257, "ustar", "a tar archive, which must be unpacked first"},
    Signature{0, "\x89HDF\r\n", "an HDF5 file, such as Keras writes"},
    Signature{0, "GGUF", "a GGUF file, which holds weights but no graph"},
    Signature{4, "TFL3", "a TensorFlow Lite model"},
    Signature{4, "ORTM", "a model in ONNX Runtime's private format"},
    Signature{0, "\x80\x02\x8a\x0a", "a PyTorch checkpoint, which holds weights but no graph"},
    Signature{0, "\x80\x04\x95", "a Python pickle"},
    Signature{0, "\x80\x05\x95", "a Python pickle"},
};

std::string_view head_of(const Blob& content) {
  return {reinterpret_cast<const char*>(content.bytes().data()), std::min(content.size(), kHeadSize)};
}

bool has_at(std::string_view head, size_t offset, std::string_view magic) {
  return offset <= head.size() && head.substr(offset).starts_with(magic);
}

bool is_text(std::string_view head) {
  return std::ranges::none_of(head, [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; });
}

bool is_html(std::string_view head) {
  std::string lower(head);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower.find("<!doctype html") != std::string::npos || lower.find("<html") != std::string::npos;
}

std::string_view identify(std::string_view head) {
  for (const Signature& signature : kSignatures) {
    if (has_at(head, signature.offset, signature.magic)) return signature.what;
  }
  if (head.starts_with("PK\x03\x04")) {
    return head.find("data.pkl") != std::string_view::npos
               ? "a PyTorch checkpoint (a zip archive written by torch.save)"
               : "a zip archive";
  }
  // The length of a JSON header, in eight bytes, and then the header.
  if (has_at(head, 4, "\0\0\0\0{"sv)) return "a safetensors file, which holds weights but no graph";
  return is_text(head) ? "text" : "";
}

}  // namespace

bool is_git_lfs_pointer(const Blob& content) { return head_of(content).starts_with("version https://git-lfs"); }

Error explain_foreign_file(const Blob& content) {
  const std::string_view head = head_of(content);
  if (head.empty()) return invalid("the file is empty");
  if (is_git_lfs_pointer(content)) return invalid("this is a Git LFS pointer, not the model; run `git lfs pull`");
  if (is_text(head) && is_html(head)) {
    return invalid("this is an HTML page, not a model; download the file that it links to");
  }
  const std::string_view what = identify(head);
  if (what.empty()) return invalid("this is not a model in any format that Stretto reads");
  return invalid("this is {}, not a model that Stretto reads", what);
}

}  // namespace stretto
