// The library's log. It is silent until STRETTO_LOG or the caller sets a level.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <string>
#include <utility>

namespace stretto {

/// In the order of `stretto_log_level`. Each level includes those before it.
enum class LogLevel { kOff, kError, kWarning, kInfo, kDebug };

/// May be called from several threads at once, and must not throw.
using LogSink = std::function<void(LogLevel, const std::string&)>;

LogLevel log_level();
void set_log_level(LogLevel level);
/// An empty sink stands for standard error.
void set_log_sink(LogSink sink);

void write_log(LogLevel level, const std::string& message);

/// Formats the message only if it is wanted.
template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (level <= log_level()) write_log(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace stretto
