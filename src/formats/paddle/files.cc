#include "formats/paddle/files.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "formats/foreign.h"
#include "formats/paddle/paddle.h"

namespace stretto::paddle {
namespace {

namespace fs = std::filesystem;

/// Other files are called "model" or end in .json too.
bool holds_program(const std::string& path) {
  try {
    const Blob content = Blob::map_file(path);
    return recognizes(content) || (is_git_lfs_pointer(content) && fs::path(path).stem() == "inference");
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool is_file(const std::string& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

std::string program_named_by(const std::string& path) {
  const bool names_parameters = path.ends_with(".pdiparams");
  if (is_file(path) != names_parameters) return path;
  const std::string prefix = names_parameters ? fs::path(path).replace_extension().native() : path;
  if (holds_program(prefix + ".json")) return prefix + ".json";
  return is_file(prefix + ".pdmodel") ? prefix + ".pdmodel" : path;
}

std::vector<std::string> programs_among(const std::string& folder, std::span<const std::string> names) {
  std::vector<std::string> programs;
  for (const fs::path name : names) {
    const fs::path path = folder / name;
    const bool is_legacy = name.extension() == ".pdmodel" || name == "__model__";
    if (is_legacy ? !holds_program(fs::path(path).replace_extension(".json"))
                  : (name.extension() == ".json" || name == "model") && holds_program(path)) {
      programs.push_back(name);
    }
  }
  return programs;
}

std::vector<std::string> parameter_file_names(const std::string& program) {
  const std::string stem = fs::path(program).stem();
  std::vector<std::string> names{stem + ".pdiparams", stem + ".params", "__params__", "__param__", "params"};
  for (const char* other : {"inference", "model", "params"}) {
    if (stem != other) names.push_back(std::string(other) + ".pdiparams");
  }
  names.push_back(stem + ".pdparams");
  return names;
}

}  // namespace stretto::paddle
