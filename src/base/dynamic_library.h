// Shared libraries that are opened at run time.
#pragma once

#include <string>

namespace stretto {

/// A library stays loaded for the life of the process, since drivers leave threads and exit handlers behind.
class DynamicLibrary {
 public:
  /// `path` without a slash is searched for as the loader does. An unsupported error gives the loader's reason.
  explicit DynamicLibrary(const std::string& path);

  /// Null if the library has no such function.
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  void* handle_;
};

/// The absolute path of the folder that holds the library or program that this code is linked into.
const std::string& own_folder();

}  // namespace stretto
