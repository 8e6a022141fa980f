#include "backends/gpu/kernel_files.h"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

namespace stretto::gpu {
namespace {

std::string digest(std::string_view bytes) { return fmt::format("{:016x}", std::hash<std::string_view>()(bytes)); }

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the library never sets one.
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace

std::string KernelFiles::default_folder() {
  if (const auto named = variable("STRETTO_CACHE_DIR")) return named->empty() ? "" : *named + "/kernels";
  if (const auto cache = variable("XDG_CACHE_HOME"); cache && !cache->empty()) return *cache + "/stretto/kernels";
  const auto home = variable("HOME");
  return home && !home->empty() ? *home + "/.cache/stretto/kernels" : "";
}

std::string KernelFiles::path_of(const std::string& key) const { return folder_ + '/' + digest(key); }

// The layout is the key, the binary's digest and the binary.
std::optional<std::string> KernelFiles::read(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::ostringstream content;
  content << std::ifstream(path_of(key), std::ios::binary).rdbuf();
  const std::string_view file = content.view();
  const size_t header = key.size() + digest("").size();
  if (file.size() < header || !file.starts_with(key + digest(file.substr(header)))) return std::nullopt;
  return std::string(file.substr(header));
}

void KernelFiles::write(const std::string& key, const std::string& binary) const {
  if (folder_.empty()) return;
  const std::string path = path_of(key);
  const std::string partial = fmt::format("{}.{:08x}", path, std::random_device()());
  std::error_code failure;
  std::filesystem::create_directories(folder_, failure);
  const bool written =
      static_cast<bool>(std::ofstream(partial, std::ios::binary) << key << digest(binary) << binary << std::flush);
  if (written) std::filesystem::rename(partial, path, failure);
  if (!written || failure) std::filesystem::remove(partial, failure);
}

}  // namespace stretto::gpu
