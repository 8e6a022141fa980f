#include "cuda/stand_in/cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace stand_in {
namespace {

// A kernel's ".nv.info" section is a list of records: a byte of format, a byte of attribute, and 16 bits that are
// either its value or the length of its value.
constexpr uint8_t kSizedFormat = 4;
constexpr uint8_t kMostThreads = 0x05;  // Three sizes of 32 bits.
constexpr uint8_t kParameter = 0x17;    // 32 bits, a position and an offset of 16, and 32 that end with the size.
constexpr int kParameterSizeShift = 18;

template <typename T>
T read(const char* bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

Signature read_signature(const char* records, size_t size) {
  Signature signature;
  for (size_t at = 0; at < size;) {
    const auto attribute = read<uint8_t>(records, at + 1);
    if (attribute == kMostThreads) signature.most_threads = read<uint32_t>(records, at + 4);
    if (attribute == kParameter) {
      const size_t position = read<uint16_t>(records, at + 8);
      signature.parameter_bytes.resize(std::max(signature.parameter_bytes.size(), position + 1));
      signature.parameter_bytes[position] = read<uint32_t>(records, at + 12) >> kParameterSizeShift;
    }
    at += 4 + (read<uint8_t>(records, at) == kSizedFormat ? read<uint16_t>(records, at + 2) : 0);
  }
  return signature;
}

}  // namespace

std::string copy_cubin(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (std::strncmp(bytes, ELFMAG, SELFMAG) != 0) return {};
  const auto header = read<Elf64_Ehdr>(bytes, 0);
  return {bytes, header.e_shoff + (header.e_shnum * sizeof(Elf64_Shdr))};
}

std::optional<Signature> find_kernel(const std::string& cubin, const std::string& name) {
  const char* bytes = cubin.data();
  const auto header = read<Elf64_Ehdr>(bytes, 0);
  const auto section = [&](size_t i) { return read<Elf64_Shdr>(bytes, header.e_shoff + (i * sizeof(Elf64_Shdr))); };
  const char* names = bytes + section(header.e_shstrndx).sh_offset;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr found = section(i);
    if (names + found.sh_name == ".nv.info." + name) return read_signature(bytes + found.sh_offset, found.sh_size);
  }
  return std::nullopt;
}

}  // namespace stand_in
