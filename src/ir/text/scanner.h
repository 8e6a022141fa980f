// Reads the small parts of the graph's text form: words, numbers, sizes, types and tensors.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/tensor.h"
#include "ir/type.h"

namespace stretto {

/// A position in a text. Space and `#` comments are skipped. A copy serves to look ahead.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) { advance(0); }

  bool at_end() const { return position_ == text_.size(); }
  /// The next character, or NUL at the end.
  char peek() const { return at_end() ? '\0' : text_[position_]; }
  /// The line of what was read last or, once `expected` has been called, of what was found instead.
  int64_t line() const;
  Error expected(std::string_view what);

  bool accept(char symbol);
  void expect(char symbol);
  /// Calls `read_item` for each of the comma-separated items before `close`, and reads that too.
  void list(char close, const std::function<void()>& read_item);
  /// Calls `read` one level deeper. The depth is limited, so that no text can overflow the stack.
  void nest(const std::function<void()>& read);

  /// The letters, digits, underscores and percent signs that come next. May be empty.
  std::string_view peek_word() const;
  bool accept_word(std::string_view word);
  /// A word or a quoted string.
  std::string name();
  /// The character after the next word.
  char peek_past_word() const;

  bool at_number() const;
  /// T is float, double, int64_t or uint64_t. `true` and `false` are 1 and 0.
  template <typename T>
  T number();

  Dim dim();
  /// The element type that the next word names, if any.
  std::optional<DType> peek_dtype() const;
  DType dtype();
  Type type();
  /// A type, then its elements in braces, one element for them all, or `random`.
  Tensor tensor();
  /// One number, as a tensor of rank 0.
  Tensor scalar(DType dtype);

 private:
  void advance(size_t count);
  std::string quoted();
  Dim factor();
  Tensor random(DType dtype, Ints shape);

  std::string_view text_;
  size_t position_ = 0;
  size_t reported_ = 0;
  int depth_ = 0;
  uint64_t random_tensors_ = 0;
};

}  // namespace stretto
