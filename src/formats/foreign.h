// Says what a file is, when it is no model that can be opened.
#pragma once

#include "base/error.h"
#include "base/memory.h"

namespace stretto {

/// The error for content that no format recognises.
Error explain_foreign_file(const Blob& content);

/// Whether this is the note that Git LFS leaves in place of a file that it has not fetched.
bool is_git_lfs_pointer(const Blob& content);

}  // namespace stretto
