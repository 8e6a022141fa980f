// Compiled kernels on disk, so that only the first process to need one pays for the compiler.
#pragma once

#include <optional>
#include <string>

namespace stretto::gpu {

/// A file holds its whole key and a checksum, so one that is damaged or is another's is only a miss. Any number of
/// processes may share the folder. Where it cannot be written, nothing is kept.
class KernelFiles {
 public:
  /// An empty path keeps nothing.
  explicit KernelFiles(std::string folder) : folder_(std::move(folder)) {}

  /// "kernels" in STRETTO_CACHE_DIR, or else in the user's cache folder. Empty if that variable is set and empty.
  static std::string default_folder();

  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, const std::string& binary) const;

 private:
  std::string path_of(const std::string& key) const;

  std::string folder_;
};

}  // namespace stretto::gpu
