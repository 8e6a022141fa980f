// Tells this build of the library from every other.
#pragma once

#include <string>

namespace stretto {

/// The linker's hash of the library, in hexadecimal. Empty if it was linked without one.
std::string build_id();

}  // namespace stretto
