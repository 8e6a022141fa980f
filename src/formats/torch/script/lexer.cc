#include "formats/torch/script/lexer.h"

#include <algorithm>

#include "base/error.h"

namespace stretto::torch::script {
namespace {

using Kind = Token::Kind;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) read_line();
    set_indent(0);
    add(Kind::kEnd);
    return std::move(tokens_);
  }

 private:
  char peek() const { return rest_.empty() ? '\n' : rest_[0]; }
  char take() {
    const char c = peek();
    rest_.remove_prefix(rest_.empty() ? 0 : 1);
    return c;
  }
  void add(Kind kind, std::string text = {}) { tokens_.push_back({kind, std::move(text), line_}); }

  size_t skip_blanks() {
    const size_t count = std::min(rest_.find_first_not_of(" \t\r"), rest_.size());
    rest_.remove_prefix(count);
    if (peek() == '#') rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    return count;
  }

  void set_indent(size_t width) {
    if (width > indents_.back()) {
      indents_.push_back(width);
      add(Kind::kIndent);
    }
    for (; width < indents_.back(); indents_.pop_back()) add(Kind::kDedent);
    if (width != indents_.back()) throw invalid("line {}: the indentation matches no outer block", line_);
  }

  // A line goes on while a bracket is open.
  void read_line() {
    const size_t width = skip_blanks();
    if (peek() != '\n' && brackets_ <= 0) set_indent(width);
    const size_t before = tokens_.size();
    for (; peek() != '\n'; skip_blanks()) read_token();
    if (tokens_.size() > before && brackets_ <= 0) add(Kind::kNewline);
    take();
    ++line_;
  }

  void read_token() {
    std::string text(1, take());
    const char first = text[0];
    if (first == '"' || first == '\'') return add(Kind::kString, read_string(first));
    if (is_letter(first)) {
      while (is_letter(peek()) || is_digit(peek())) text += take();
      return add(Kind::kName, std::move(text));
    }
    if (is_digit(first)) {
      const auto is_exponent_sign = [&] { return text.back() == 'e' && (peek() == '-' || peek() == '+'); };
      while (is_digit(peek()) || is_letter(peek()) || peek() == '.' || is_exponent_sign()) text += take();
      return add(Kind::kNumber, std::move(text));
    }
    if (first == '-' && peek() == '>') text += take();
    if (first == '(' || first == '[' || first == '{') ++brackets_;
    if (first == ')' || first == ']' || first == '}') --brackets_;
    add(Kind::kSymbol, std::move(text));
  }

  std::string read_string(char quote) {
    std::string text;
    for (char c = take(); c != quote; c = take()) {
      if (c == '\n') throw invalid("line {}: a string does not end", line_);
      text += c == '\\' ? read_escape() : c;
    }
    return text;
  }

  char read_escape() {
    if (!is_digit(peek())) {
      const char c = take();
      const size_t position = std::string_view("abfnrtv").find(c);
      return position != std::string_view::npos ? "\a\b\f\n\r\t\v"[position] : c;
    }
    int code = 0;
    for (int i = 0; i < 3 && is_digit(peek()); ++i) code = (code * 8) + (take() - '0');
    return static_cast<char>(code);
  }

  std::string_view rest_;
  std::vector<Token> tokens_;
  std::vector<size_t> indents_{0};
  int64_t brackets_ = 0;
  int64_t line_ = 1;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) { return Lexer(source).run(); }

}  // namespace stretto::torch::script
