// Says what a file is, when it is no model that can be opened.
#pragma once

#include <string_view>

#include "base/error.h"
#include "base/memory.h"

namespace stretto {

inline constexpr std::string_view kCheckpointAdvice =
    "it has weights but no graph to run, so restore it in TensorFlow and export a SavedModel";

inline constexpr std::string_view kPaddleAdvice =
    "they need their program (a .pdmodel, .json or __model__ file), which paddle.jit.save writes";

/// The error for content that no format recognises. The path names what has no mark of its own.
Error explain_foreign_file(const Blob& content, std::string_view path = {});

/// The error for PyTorch's weights without their model, which shows how to export one. `what` is "a state dict", say.
Error holds_no_graph(std::string_view what);

/// Whether this is certainly a file of weights. Its first bytes can be any, and so may pass for a protobuf message's.
bool holds_only_weights(const Blob& content);

/// Whether this is the note that Git LFS leaves in place of a file that it has not fetched.
bool is_git_lfs_pointer(const Blob& content);

}  // namespace stretto
