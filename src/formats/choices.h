// An operator's option that a file gives as a word.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

namespace stretto {

template <typename T>
using Choices = std::initializer_list<std::pair<std::string_view, T>>;

/// What the word stands for. Throws what `refusal()` gives if it is none of the choices.
template <typename T, typename Refusal>
T meaning_of(std::string_view word, Choices<T> choices, const Refusal& refusal) {
  for (const auto& [spelling, meaning] : choices) {
    if (spelling == word) return meaning;
  }
  throw refusal();
}

}  // namespace stretto
