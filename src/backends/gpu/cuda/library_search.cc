#include "backends/gpu/cuda/library_search.h"

#include <cuda.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

#include "base/error.h"

namespace stretto::gpu::cuda {
namespace {

using Path = std::filesystem::path;
using Paths = std::vector<Path>;

void add_new(Paths& paths, const Path& path) {
  if (std::ranges::find(paths, path) == paths.end()) paths.push_back(path);
}

bool is_present(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// The absolute paths in an environment variable that is a list like PATH.
Paths paths_in(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): Stretto sets none.
  std::istringstream list(value != nullptr ? value : "");
  Paths paths;
  for (std::string path; std::getline(list, path, ':');) {
    if (path.starts_with('/')) paths.emplace_back(path);
  }
  return paths;
}

Paths entries_starting_with(const Path& folder, std::string_view start) {
  Paths entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(start)) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

/// The files of the program and its libraries, with symbolic links resolved.
Paths loaded_files() {
  Paths files;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {  // "range permissions offset device inode /path"
    const size_t path = line.find('/');
    if (path != std::string::npos && line.find(" r-xp ") < path) files.emplace_back(line.substr(path));
  }
  return files;
}

std::optional<Path> loaded_file(const std::string& soname) {
  for (const Path& file : loaded_files()) {
    if ((file.filename().string() + '.').starts_with(soname + '.')) return file;
  }
  return std::nullopt;
}

/// Where the Python that runs this process has its packages. NumPy's extension, if no other, gives that away.
Paths running_python_packages() {
  Paths folders{Path(own_folder()).parent_path()};
  for (Path path : loaded_files()) {
    for (; path.has_relative_path(); path = path.parent_path()) {
      if (path.filename() == "site-packages" || path.filename() == "dist-packages") add_new(folders, path);
    }
  }
  return folders;
}

/// The same for each Python that the shell could start.
Paths other_python_packages() {
  Paths prefixes = paths_in("VIRTUAL_ENV");
  for (const Path& programs : paths_in("PATH")) add_new(prefixes, (programs / "..").lexically_normal());
  for (const Path& home : paths_in("HOME")) add_new(prefixes, home / ".local");

  Paths folders = paths_in("PYTHONPATH");
  for (const Path& prefix : prefixes) {
    for (const Path& version : entries_starting_with(prefix / "lib", "python3")) {
      folders.insert(folders.end(), {version / "site-packages", version / "dist-packages"});
    }
  }
  return folders;
}

/// What to try, in order. A bare name is left to the loader.
Paths candidates(const LibraryName& name) {
  Paths files;
  const auto look_in = [&](const Path& folder) {
    if (is_present(folder / name.soname)) add_new(files, folder / name.soname);
  };
  const auto look_in_packages = [&](const Paths& folders) {
    for (const Path& packages : folders) {
      look_in(packages / "nvidia" / fmt::format("cu{}", CUDA_VERSION / 1000) / "lib");
      look_in(packages / "nvidia" / name.pip_folder / "lib");
    }
  };

  if (loaded_file(name.soname)) return {name.soname};
  if (name.pip_folder.empty()) {
    files.emplace_back(name.soname);
    for (const char* mount : {"/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"}) look_in(mount);
    return files;
  }
  // A process gets one library of each name, so a PyTorch that is imported later must find its own version loaded.
  look_in_packages(running_python_packages());
  files.emplace_back(name.soname);
  Paths toolkits = paths_in("CUDA_HOME");
  for (const Path& toolkit : paths_in("CUDA_PATH")) toolkits.push_back(toolkit);
  toolkits.emplace_back("/usr/local/cuda");
  for (const Path& toolkit : toolkits) {
    for (const char* folder : {"lib64", "lib"}) look_in(toolkit / folder);
  }
  look_in_packages(other_python_packages());
  return files;
}

void load_companions(const LibraryName& name) {
  const std::optional<Path> file = loaded_file(name.soname);
  if (!file) return;
  for (const std::string& start : name.companions) {
    for (const Path& companion : entries_starting_with(file->parent_path(), start)) {
      try {
        [[maybe_unused]] const DynamicLibrary loaded(companion);
      } catch (const Error&) {  // The library says so itself if it turns out to need this one.
      }
    }
  }
}

}  // namespace

DynamicLibrary find_library(const LibraryName& name) {
  std::string reasons;
  for (const Path& file : candidates(name)) {
    try {
      const DynamicLibrary library(file);
      load_companions(name);
      return library;
    } catch (const Error& error) {
      reasons += fmt::format("{}{}", reasons.empty() ? "" : "; ", error.what());
    }
  }
  throw unsupported("{} cannot be loaded ({}); {}", name.title, reasons, name.advice);
}

}  // namespace stretto::gpu::cuda
