// Paddle's C interface has no statuses, so a failure goes to standard error and the caller gets NULL, FALSE or 0.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <span>
#include <stdexcept>
#include <utility>

namespace stretto::paddle_c {

template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> format, Values&&... values) {
  throw std::runtime_error(fmt::format(format, std::forward<Values>(values)...));
}

inline void print(const char* level, const char* function, const char* message) noexcept {
  std::fprintf(stderr, "stretto %s: %s: %s\n", level, function, message);
}

/// Keeps exceptions from crossing the interface. `function` is the caller's name.
template <class Body>
auto guarded(const Body& body, const char* function = __builtin_FUNCTION()) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    print("error", function, "out of memory");
  } catch (const std::exception& error) {
    print("error", function, error.what());
  }
  return decltype(body())();
}

/// The pointer, unless it is null.
template <class T>
T* required(T* pointer, const char* what) {
  if (pointer == nullptr) fail("{} is NULL", what);
  return pointer;
}

/// A C array, which may be null only if it is empty.
template <class T>
std::span<T> elements(T* first, size_t count, const char* what) {
  return count == 0 ? std::span<T>() : std::span(required(first, what), count);
}

}  // namespace stretto::paddle_c
