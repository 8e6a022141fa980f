// Writes a file so that its path always holds either all of the old content or all of the new.
#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace stretto {

/// Writes the pieces end to end into a new file, and renames that onto `path`, or onto what a link there leads to.
/// Whoever has the old file open keeps its content. The error gives the reason, and leaves the path to the caller.
void write_atomically(const std::string& path, std::span<const std::span<const std::byte>> pieces);

}  // namespace stretto
