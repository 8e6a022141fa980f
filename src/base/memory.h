// Shared ownership of raw memory: fresh allocations and mapped files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace stretto {

/// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

/// Uninitialised memory aligned to kAlignment. Throws a limit error where there is none.
std::shared_ptr<std::byte> allocate(int64_t bytes);

/// A range of read-only bytes that keeps its storage alive.
class Blob {
 public:
  Blob() = default;
  Blob(std::shared_ptr<const std::byte> data, size_t size) : data_(std::move(data)), size_(size) {}

  static Blob copy_of(std::span<const std::byte> bytes);
  /// Maps a regular file. The error for one that cannot be opened gives the reason, and leaves the path to the caller.
  static Blob map_file(const std::string& path);

  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }
  size_t size() const { return size_; }
  const std::shared_ptr<const std::byte>& data() const { return data_; }

  /// A part that shares this storage. Throws where it does not lie inside.
  Blob slice(size_t offset, size_t size) const;

  /// If the bytes lie in a mapped file, stops their pages counting as this process's memory until they are next read.
  void evict() const;

 private:
  std::shared_ptr<const std::byte> data_;
  size_t size_ = 0;
};

}  // namespace stretto
