#include "base/dynamic_library.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/error.h"

namespace stretto {
namespace {

std::string find_own_folder() {
  Dl_info info{};
  link_map* object = nullptr;
  const bool found = dladdr1(reinterpret_cast<void*>(&find_own_folder), &info, reinterpret_cast<void**>(&object),
                             RTLD_DL_LINKMAP) != 0;
  // The loader gives the program itself no name.
  const char* file = found && *object->l_name != '\0' ? object->l_name : "/proc/self/exe";
  std::error_code ignored;
  return std::filesystem::canonical(file, ignored).parent_path();
}

// The loader's path may be relative to the working directory, so it is read before the program can change that.
// NOLINTNEXTLINE(readability-identifier-naming): a constant, though a reference.
[[maybe_unused]] const std::string& kFolderAtLoad = own_folder();

}  // namespace

DynamicLibrary::DynamicLibrary(const std::string& path)
    : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) {
  if (handle_ == nullptr) throw unsupported("{}", dlerror());  // NOLINT(concurrency-mt-unsafe): glibc's is safe.
}

void* DynamicLibrary::address_of(const char* name) const { return dlsym(handle_, name); }

const std::string& own_folder() {
  static const std::string kFolder = find_own_folder();
  return kFolder;
}

}  // namespace stretto
