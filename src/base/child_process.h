// Runs another program on bytes in memory, for work that may crash or hang.
#pragma once

#include <chrono>
#include <span>
#include <string>

#include "base/memory.h"

namespace stretto {

struct ChildLimits {
  std::chrono::milliseconds time;
  size_t output_bytes;  ///< A write past this fails.
};

struct ChildResult {
  Blob output;  ///< Whatever it wrote, however it ended.
  bool timed_out = false;
  /// The signal that ended it. 0 if none did, and also where the host reaps its children itself or ignores SIGCHLD.
  int signal = 0;
};

/// Runs the program at `path` to its end, or kills it at the time limit. Its standard input and output are files in
/// memory, and it inherits nothing else but LD_LIBRARY_PATH. Throws an unsupported error if it cannot be started.
ChildResult run_child(const std::string& path, std::span<const std::byte> input, const ChildLimits& limits);

}  // namespace stretto
