// Opens the modules that lie beside the library. Whoever includes this defines STRETTO_VERSION.
#pragma once

#include <filesystem>
#include <string_view>

#include "base/dynamic_library.h"
#include "base/error.h"
#include "base/text.h"

namespace stretto {

/// What the one function that a module exports points to. Its first member is the module's `version`.
template <typename Module>
const Module& open_module(std::string_view name, const char* entry_point) {
  const std::string path = fmt::format("{}/libstretto_{}.so", own_folder(), name);
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    throw unsupported("this Stretto was built without it: there is no {}", quote(path));
  }
  const auto entry = DynamicLibrary(path).find<const Module*()>(entry_point);
  if (entry == nullptr) throw unsupported("{} is not a module of Stretto", quote(path));
  const Module& module = *entry();
  if (std::string_view(module.version) != STRETTO_VERSION) {
    throw unsupported("{} belongs to Stretto {}, and this is {}", quote(path), module.version, STRETTO_VERSION);
  }
  return module;
}

}  // namespace stretto
