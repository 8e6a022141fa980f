// Shows on a terminal that long work is going on.
#pragma once

#include <atomic>
#include <stretto/stretto.hpp>
#include <string>
#include <thread>

namespace stretto::cli {

// Once it has lived for a second, it keeps a line up to date on standard error, and wipes that at its end. It shows
// nothing unless that is a terminal which the log is not using.
class Progress {
 public:
  // `total_runs` is 0 where it is not known.
  explicit Progress(std::string activity, int64_t total_runs = 0);

  void count_run() { runs_.fetch_add(1, std::memory_order_relaxed); }

 private:
  void show(const std::stop_token& stop) const;

  std::string activity_;
  int64_t total_runs_;
  std::atomic<int64_t> runs_ = 0;
  std::jthread painter_;
};

// Calls `work` while a Progress lives.
template <class Work>
auto with_progress(std::string activity, Work work) {
  const Progress progress(std::move(activity));
  return work();
}

// Engine::load, with progress.
Engine load_engine(const std::string& path, const Options& options);

}  // namespace stretto::cli
