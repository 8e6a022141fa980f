// The one exception type of the library, and makers for each of its kinds.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace stretto {

/// Mirrors `stretto_status`, which documents each kind.
enum class ErrorKind { kInvalidArgument = 1, kInvalidModel, kUnsupported, kBadInput, kLimit, kInternal };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

  /// The same error, with the place where it arose in front.
  Error within(std::string_view place) const {
    return place.empty() ? *this : Error(kind_, fmt::format("{}: {}", place, what()));
  }

 private:
  ErrorKind kind_;
};

/// Used through the constants below: `throw invalid("the rank is {}", rank)`.
struct ErrorMaker {
  ErrorKind kind;

  template <typename... Args>
  [[nodiscard]] Error operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return {kind, fmt::format(format, std::forward<Args>(args)...)};
  }
};

// NOLINTBEGIN(readability-identifier-naming): these are called like functions.
inline constexpr ErrorMaker invalid_argument{ErrorKind::kInvalidArgument};
inline constexpr ErrorMaker invalid{ErrorKind::kInvalidModel};
inline constexpr ErrorMaker unsupported{ErrorKind::kUnsupported};
inline constexpr ErrorMaker bad_input{ErrorKind::kBadInput};
inline constexpr ErrorMaker over_limit{ErrorKind::kLimit};
inline constexpr ErrorMaker internal_error{ErrorKind::kInternal};
// NOLINTEND(readability-identifier-naming)

}  // namespace stretto
