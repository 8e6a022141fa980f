#include "base/log.h"

#include <strings.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "base/text.h"

namespace stretto {
namespace {

constexpr std::array kLevelNames{"off", "error", "warning", "info", "debug"};

/// One write for each line keeps the lines of several threads apart.
void print(LogLevel level, const std::string& message) {
  std::fputs(fmt::format("stretto {}: {}\n", kLevelNames.at(static_cast<size_t>(level)), message).c_str(), stderr);
}

LogLevel level_from_environment() {
  const char* given = std::getenv("STRETTO_LOG");
  if (given == nullptr || *given == '\0') return LogLevel::kOff;
  for (size_t i = 0; i < kLevelNames.size(); ++i) {
    if (strcasecmp(given, kLevelNames[i]) == 0) return static_cast<LogLevel>(i);
  }
  print(LogLevel::kWarning, fmt::format("STRETTO_LOG is {}; use off, error, warning, info or debug", quote(given)));
  return LogLevel::kWarning;
}

struct Log {
  std::atomic<LogLevel> level = level_from_environment();
  std::mutex mutex;
  std::shared_ptr<const LogSink> sink;
};

/// Never destroyed, since other threads may still write while the process ends.
Log& the_log() {
  static Log& made = *new Log;
  return made;
}

}  // namespace

LogLevel log_level() { return the_log().level; }

void set_log_level(LogLevel level) { the_log().level = level; }

void set_log_sink(LogSink sink) {
  std::shared_ptr<const LogSink> other = sink ? std::make_shared<const LogSink>(std::move(sink)) : nullptr;
  const std::lock_guard lock(the_log().mutex);
  the_log().sink.swap(other);
}

void write_log(LogLevel level, const std::string& message) {
  std::unique_lock lock(the_log().mutex);
  const std::shared_ptr<const LogSink> sink = the_log().sink;
  lock.unlock();
  sink ? (*sink)(level, message) : print(level, message);
}

}  // namespace stretto
