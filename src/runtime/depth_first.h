// Chooses the runs of layers that go depth first, and runs them.
#pragma once

#include <array>
#include <chrono>
#include <span>
#include <vector>

#include "runtime/backend.h"

namespace stretto {

/// The most layers in one run. Their weights must share the cache with the lines.
inline constexpr size_t kMaxDepth = 8;

/// Cuts layers, each of which is the only reader of the one before, into runs. Returns their lengths, where 1 is a
/// layer that is better done whole.
std::vector<size_t> depth_first_runs(std::span<const Linewise* const> layers, int threads);

/// The memory that one thread needs for its window on a layer's input.
int64_t window_bytes(const Linewise& layer);

/// How far one thread has come in a run.
struct alignas(kAlignment) LineProgress {
  std::array<int64_t, kMaxDepth> next_line;
  std::array<std::chrono::steady_clock::duration, kMaxDepth> time;
};

/// Each frame but the last has a window for each thread as its output. `progress` has an entry for each thread, and
/// receives the time that it spent in each layer if the run is `timed`.
void run_depth_first(std::span<const Linewise* const> layers, std::span<const Frame> frames,
                     std::span<LineProgress> progress, bool timed);

}  // namespace stretto
