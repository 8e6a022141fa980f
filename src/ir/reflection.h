// Lets generic code walk an operator's attributes, so that printing, parsing and binding are each written once.
#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

/// Lists a struct's attributes.
#define STRETTO_FIELDS(...)                                 \
  static constexpr std::string_view kFields = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }           \
  auto fields() const { return std::tie(__VA_ARGS__); }

/// Gives an operator its name in the text form, and lists its attributes.
#define STRETTO_OP(text, ...)                     \
  static constexpr std::string_view kName = text; \
  STRETTO_FIELDS(__VA_ARGS__)

/// Declares an enumeration whose values can be printed and parsed.
#define STRETTO_ENUM(Name, ...)    \
  enum class Name { __VA_ARGS__ }; \
  constexpr std::string_view enumerators(Name) { return #__VA_ARGS__; }

namespace stretto {

template <typename T>
concept HasFields = requires { std::remove_cvref_t<T>::kFields; };

template <typename T>
concept NamedEnum = requires(T value) { enumerators(value); };

/// An item of a list such as "a, b, c"; empty past its end.
constexpr std::string_view list_item(std::string_view list, size_t index) {
  for (; index > 0; --index) {
    const size_t comma = list.find(',');
    if (comma == std::string_view::npos) return {};
    list.remove_prefix(comma + 2);
  }
  return list.substr(0, list.find(','));
}

/// "kHardSwish" becomes "hard_swish".
std::string enumerator_name(std::string_view enumerator);

/// Empty for a value past the last.
template <NamedEnum Enum>
std::string name(Enum value) {
  return enumerator_name(list_item(enumerators(value), static_cast<size_t>(value)));
}

/// Calls `visit(name, field)` for each attribute, in order.
template <HasFields Struct, typename Visit>
void for_each_field(Struct& object, const Visit& visit) {
  [[maybe_unused]] size_t index = 0;
  std::apply([&](auto&... field) { (visit(list_item(Struct::kFields, index++), field), ...); }, object.fields());
}

}  // namespace stretto
