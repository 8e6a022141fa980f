// The command's two kinds of error, which differ in their exit status.
#pragma once

#include <fmt/format.h>

#include <stretto/stretto.hpp>

namespace stretto::cli {

// The work cannot be done: exit status 1.
template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> format, Values&&... values) {
  throw Error(ErrorKind::kBadInput, fmt::format(format, std::forward<Values>(values)...));
}

// The command was called wrongly: exit status 2.
template <class... Values>
[[noreturn]] void fail_usage(fmt::format_string<Values...> format, Values&&... values) {
  throw Error(ErrorKind::kInvalidArgument, fmt::format(format, std::forward<Values>(values)...));
}

// Calls `function`, and starts the message of any error with `subject`.
template <class Function>
auto concerning(std::string_view subject, Function function) {
  try {
    return function();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", subject, error.what()));
  }
}

}  // namespace stretto::cli
