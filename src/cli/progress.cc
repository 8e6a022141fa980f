#include "cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>

namespace stretto::cli {
namespace {

bool has_terminal() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  const std::string log = variable("STRETTO_LOG");
  return isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb" && (log.empty() || log == "off");
}

void rewrite_line(std::string_view text) { std::fputs(fmt::format("\r{}\x1b[K", text).c_str(), stderr); }

}  // namespace

Progress::Progress(std::string activity, int64_t total_runs) : activity_(std::move(activity)), total_runs_(total_runs) {
  if (has_terminal()) painter_ = std::jthread([this](const std::stop_token& stop) { show(stop); });
}

void Progress::show(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  const auto start = std::chrono::steady_clock::now();
  int64_t seconds = 1;
  for (; !sleeper.wait_until(lock, stop, start + std::chrono::seconds(seconds), [&] { return stop.stop_requested(); });
       ++seconds) {
    const int64_t runs = runs_.load(std::memory_order_relaxed);
    const std::string count = total_runs_ > 0 ? fmt::format(", run {} of {}", runs, total_runs_)
                              : runs > 0      ? fmt::format(", run {}", runs)
                                              : "";
    rewrite_line(fmt::format("{}: {} s{}", activity_, seconds, count));
  }
  if (seconds > 1) rewrite_line("");
}

Engine load_engine(const std::string& path, const Options& options) {
  return with_progress("loading", [&] { return Engine::load(path, options); });
}

}  // namespace stretto::cli
