// NumPy's .npy format.
#include "cli/files/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "cli/elements.h"
#include "cli/failure.h"
#include "cli/files/bytes.h"

namespace stretto::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr std::array<TypeCode, 12> kTypeCodes = {{
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUInt8},
    {"u2", DType::kUInt16},
    {"u4", DType::kUInt32},
    {"u8", DType::kUInt64},
    {"b1", DType::kBool},
}};

std::string_view take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) fail("the .npy header is cut short");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

// Removes the header, a Python dict such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
std::string_view take_header(std::string_view& bytes) {
  const char major_version = take(bytes, kMagic.size() + 2)[kMagic.size()];
  if (major_version < 1 || major_version > 3) fail("version {} of .npy is unknown", static_cast<int>(major_version));
  const std::string_view field = take(bytes, major_version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  return take(bytes, length);
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header from the start of a key's value.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) fail("the .npy header has no '{}'", key);
  return skip(header.substr(at + key.size()), "'\": (");
}

DType parse_dtype(std::string_view descr) {
  if (descr.starts_with('[')) fail("it holds a structured array; save one plain array for each input");
  const std::string_view code = skip(descr, "<>|=");
  if (code == "O") fail("it holds pickled Python objects; save a plain array of numbers");
  const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (found == kTypeCodes.end()) fail("its NumPy type '{}' is neither a real number nor a boolean", descr);
  return found->dtype;
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  while (!text.starts_with(')')) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) fail("the .npy header has a malformed shape");
    text = skip(text.substr(end - text.data()), "L, ");  // Python 2 wrote 3L
  }
  return shape;
}

void swap_bytes(const Tensor& tensor) {
  auto* bytes = static_cast<char*>(tensor.data());
  const size_t width = dtype_size(tensor.dtype());
  for (size_t at = 0, end = tensor.byte_size(); at < end; at += width) std::reverse(bytes + at, bytes + at + width);
}

Tensor to_row_major(const Tensor& column_major) {
  const Shape shape = column_major.shape();
  Tensor result = Tensor::zeros(column_major.dtype(), shape);
  const size_t width = dtype_size(result.dtype());
  const auto* from = static_cast<const char*>(column_major.data());
  auto* to = static_cast<char*>(result.data());
  for (size_t source = 0, count = result.size(); source < count; ++source) {
    size_t rest = source;
    size_t target = 0;
    for (const int64_t size : shape) {
      target = target * size + rest % size;
      rest /= size;
    }
    std::memcpy(to + target * width, from + source * width, width);
  }
  return result;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor decode_npy(std::string_view bytes) {
  if (!is_npy(bytes)) fail("it is not a .npy array");
  const std::string_view header = take_header(bytes);
  std::string_view descr = value_of(header, "descr");
  descr = descr.substr(0, descr.find_first_of("'\""));
  const Tensor tensor = tensor_from_bytes(parse_dtype(descr), parse_shape(value_of(header, "shape")), bytes);
  if (descr.starts_with('>')) swap_bytes(tensor);
  return value_of(header, "fortran_order").starts_with("True") ? to_row_major(tensor) : tensor;
}

std::string encode_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kBFloat16) return encode_npy(convert(tensor, DType::kFloat32));
  const Shape shape = tensor.shape();
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::dtype)->code,
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  constexpr size_t kPreamble = kMagic.size() + 4;
  constexpr size_t kDataAlignment = 64;
  header.append(kDataAlignment - 1 - (kPreamble + header.size()) % kDataAlignment, ' ').push_back('\n');

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  bytes += header;
  return bytes += std::string_view(static_cast<const char*>(tensor.data()), tensor.byte_size());
}

}  // namespace stretto::cli
