#include "formats/side_files.h"

#include <filesystem>

#include "base/error.h"
#include "formats/foreign.h"

namespace stretto {

const Blob& SideFiles::open(const std::string& name) {
  if (model_path_.empty()) throw invalid("a model given as bytes has no files beside it; open it by its path");
  const std::filesystem::path relative = std::filesystem::path(name).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." || name.find('\0') != std::string::npos) {
    throw invalid("it lies outside the model's folder");
  }
  const std::string path = (std::filesystem::path(model_path_).parent_path() / relative).string();
  if (const auto found = mapped_.find(path); found != mapped_.end()) return found->second;
  Blob content = Blob::map_file(path);
  if (is_git_lfs_pointer(content)) throw explain_foreign_file(content);
  return mapped_[path] = std::move(content);
}

}  // namespace stretto
