// Whole files as strings of bytes, and tensors made of such bytes.
#include "cli/files/bytes.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "cli/elements.h"
#include "cli/failure.h"

namespace stretto::cli {
namespace {

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

[[noreturn]] void fail_to(std::string_view action) {
  fail("cannot {} it: {}", action, std::generic_category().message(errno));
}

}  // namespace

std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail_to("read");
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) bytes.append(block.data(), count);
  if (std::ferror(file.get())) fail_to("read");
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes) {
  File file(std::fopen(path.c_str(), "wb"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) fail_to("write");
  if (std::fclose(file.release()) != 0) fail_to("write");
}

Tensor tensor_from_bytes(DType dtype, const Shape& shape, std::string_view bytes) {
  const size_t count = element_count(shape);
  const size_t width = dtype_size(dtype);
  if (bytes.size() / width != count || bytes.size() % width != 0) {
    fail("{} [{}] takes {} elements of {} bytes, but there are {} bytes of data{}", dtype_name(dtype),
         fmt::join(shape, ", "), count, width, bytes.size(),
         bytes.size() / width < count ? ": the file is cut short" : "");
  }
  Tensor tensor = Tensor::zeros(dtype, shape);
  std::ranges::transform(bytes, static_cast<char*>(tensor.data()),
                         [dtype](char byte) { return dtype == DType::kBool ? static_cast<char>(byte != 0) : byte; });
  return tensor;
}

}  // namespace stretto::cli
