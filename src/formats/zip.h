// Reads zip archives in place.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"

namespace stretto {

/// Whether the content starts as a zip archive does. It may still be damaged or cut short.
bool is_zip(const Blob& content);

/// The names in the entries' own headers, as far as they can be followed from the start. It never throws, and so tells
/// what kind of archive a damaged one was.
std::vector<std::string> leading_zip_names(const Blob& content);

class ZipArchive {
 public:
  /// Reads the directory. Throws an invalid-model error for an archive that is damaged or cut short.
  explicit ZipArchive(Blob content);

  /// The files, sorted. Folders and the "__MACOSX" litter of a repacked archive are left out; separators are '/'.
  std::vector<std::string> names() const;
  bool contains(std::string_view name) const { return entries_.contains(name); }
  /// A stored entry shares the archive's memory, and may be misaligned. A compressed one is inflated and checked.
  Blob read(std::string_view name) const;

  /// The same archive as seen from inside a folder, such as "model/".
  ZipArchive within(std::string_view folder) const;
  /// The shallowest folder that holds `name`, as a prefix: "model/", or "" for the top. Null if there is none.
  std::optional<std::string> folder_of(std::string_view name) const;

 private:
  struct Entry {
    uint64_t flags, method, checksum, packed_size, size, header_offset;
  };

  ZipArchive() = default;

  Blob content_;
  std::map<std::string, Entry, std::less<>> entries_;
};

/// The bytes as characters.
std::string_view text_of(const Blob& blob);

}  // namespace stretto
