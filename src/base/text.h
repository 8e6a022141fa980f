// Small helpers for messages and reports.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace stretto {

/// The text with backslashes and control characters escaped, so that a name from a model cannot steer a terminal.
std::string escape(std::string_view text);
/// The escaped text in double quotes.
std::string quote(std::string_view text);
/// `"a", "b"`.
std::string quote_all(std::span<const std::string> texts);
/// "1 input", "2 inputs".
std::string plural(int64_t count, std::string_view noun);
/// Letters, digits and underscores, and no digit first.
bool is_identifier(std::string_view text);

}  // namespace stretto
