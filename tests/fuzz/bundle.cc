#include "fuzz/bundle.h"

#include <algorithm>
#include <cstdint>

namespace stretto::fuzz {
namespace {

constexpr std::string_view kBefore = "\n==> ";
constexpr std::string_view kAfter = " <==\n";

bool stays_inside(std::string_view name) {
  constexpr size_t kLongest = 200;
  return !name.empty() && name.size() < kLongest && name[0] != '/' && name.find("..") == std::string_view::npos &&
         name.find('\0') == std::string_view::npos;
}

std::string little_endian(uint64_t value, size_t bytes) {
  std::string text(bytes, '\0');
  for (size_t i = 0; i < std::min(bytes, sizeof value); ++i) text[i] = static_cast<char>(value >> (8 * i));
  return text;
}

}  // namespace

Bundle split(std::string_view input) {
  Bundle bundle;
  while (input.starts_with(kBefore)) {
    input.remove_prefix(kBefore.size());
    const std::string_view part = input.substr(0, input.find(kBefore));
    input.remove_prefix(part.size());
    const size_t end = part.find(kAfter);
    if (end == std::string_view::npos || !stays_inside(part.substr(0, end))) continue;
    bundle.push_back({std::string(part.substr(0, end)), std::string(part.substr(end + kAfter.size()))});
  }
  return bundle;
}

std::string join(const Bundle& bundle) {
  std::string input;
  for (const auto& [name, content] : bundle) input.append(kBefore).append(name).append(kAfter).append(content);
  return input;
}

std::string zipped(const Bundle& bundle) {
  std::string entries;
  std::string directory;
  for (const auto& [name, content] : bundle) {
    const std::string size = little_endian(content.size(), 4);
    std::string header = little_endian(0, 14);  // The version, flags, method, time and checksum.
    header.append(size).append(size).append(little_endian(name.size(), 4));
    directory.append("PK\1\2").append(little_endian(0, 2)).append(header).append(little_endian(0, 10));
    directory.append(little_endian(entries.size(), 4)).append(name);
    entries.append("PK\3\4").append(header).append(name).append(content);
  }
  const std::string count = little_endian(bundle.size(), 2);
  return entries + directory + "PK\5\6" + little_endian(0, 4) + count + count + little_endian(directory.size(), 4) +
         little_endian(entries.size(), 6);
}

}  // namespace stretto::fuzz
