#include "ir/text/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstring>
#include <random>

#include "base/text.h"

namespace stretto {
namespace {

constexpr int kMaxDepth = 200;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '%'; }

}  // namespace

void Scanner::advance(size_t count) {
  reported_ = position_;
  position_ += count;
  while (peek() == '#' || std::isspace(static_cast<unsigned char>(peek())) != 0) {
    position_ = peek() == '#' ? std::min(text_.find('\n', position_), text_.size()) : position_ + 1;
  }
}

int64_t Scanner::line() const { return 1 + std::ranges::count(text_.substr(0, reported_), '\n'); }

Error Scanner::expected(std::string_view what) {
  if (at_end()) return invalid("expected {}, but the text ends", what);
  reported_ = position_;
  return invalid("expected {}, got {}", what, quote(text_.substr(position_, std::max<size_t>(peek_word().size(), 1))));
}

bool Scanner::accept(char symbol) {
  if (peek() != symbol) return false;
  advance(1);
  return true;
}

void Scanner::expect(char symbol) {
  if (!accept(symbol)) throw expected(quote({&symbol, 1}));
}

void Scanner::list(char close, const std::function<void()>& read_item) {
  if (accept(close)) return;
  do {
    nest(read_item);
  } while (accept(','));
  expect(close);
}

void Scanner::nest(const std::function<void()>& read) {
  if (++depth_ > kMaxDepth) throw over_limit("the text is nested more than {} deep", kMaxDepth);
  read();
  --depth_;
}

std::string_view Scanner::peek_word() const {
  const std::string_view rest = text_.substr(position_);
  return {rest.begin(), std::ranges::find_if_not(rest, is_word_character)};
}

bool Scanner::accept_word(std::string_view word) {
  if (peek_word() != word) return false;
  advance(word.size());
  return true;
}

char Scanner::peek_past_word() const {
  Scanner ahead = *this;
  ahead.advance(peek_word().size());
  return ahead.peek();
}

std::string Scanner::name() {
  if (peek() == '"') return quoted();
  const std::string_view word = peek_word();
  if (word.empty() || is_digit(word[0])) throw expected("a name");
  advance(word.size());
  return std::string(word);
}

std::string Scanner::quoted() {
  std::string result;
  for (size_t i = position_ + 1; i < text_.size(); ++i) {
    if (text_[i] == '"') {
      advance(i + 1 - position_);
      return result;
    }
    if (text_.substr(i, 2) == "\\x" && i + 4 <= text_.size()) {
      uint8_t byte = 0;
      if (std::from_chars(&text_[i + 2], text_.data() + i + 4, byte, 16).ptr != text_.data() + i + 4) break;
      result += static_cast<char>(byte);
      i += 3;
    } else {
      if (text_[i] == '\\' && i + 1 < text_.size()) ++i;
      result += text_[i];
    }
  }
  throw expected("a whole string");
}

bool Scanner::at_number() const {
  const std::string_view word = peek_word();
  return is_digit(peek()) || peek() == '-' || word == "inf" || word == "nan" || word == "true" || word == "false";
}

template <typename T>
T Scanner::number() {
  if (accept_word("true")) return 1;
  if (accept_word("false")) return 0;
  T value{};
  const char* first = text_.data() + position_;
  const auto [end, error] = std::from_chars(first, text_.data() + text_.size(), value);
  if (error != std::errc()) throw expected(std::is_integral_v<T> ? "an integer" : "a number");
  advance(end - first);
  return value;
}

template float Scanner::number();
template double Scanner::number();
template int64_t Scanner::number();
template uint64_t Scanner::number();

Dim Scanner::dim() {
  Dim sum;
  do {
    Dim term = accept('-') ? -1 : 1;
    // The least integer has no positive counterpart, so a coefficient is read together with its sign.
    if (term == -1 && accept_word("9223372036854775808")) {
      term = INT64_MIN;
    } else {
      term = term * factor();
    }
    while (accept('*')) term = term * factor();
    sum = sum + term;
  } while (accept('+') || peek() == '-');
  return sum;
}

Dim Scanner::factor() {
  if (is_digit(peek())) return number<int64_t>();
  const std::string word = name();
  if (!accept('(')) return Dim::symbol(word);
  Shape in;
  list(')', [&] { in.push_back(word == "int" ? Dim::integer(name()) : dim()); });
  if (word == "int" && in.size() == 1) return in[0];
  if (word == "floor_div" && in.size() == 2) return floor_div(in[0], in[1]);
  if (word == "min" && in.size() == 2) return min(in[0], in[1]);
  if (word == "max" && in.size() == 2) return max(in[0], in[1]);
  if (word == "broadcast" && in.size() == 2) return broadcast(in[0], in[1]);
  throw invalid("there is no function {} of {}", quote(word), plural(std::ssize(in), "size"));
}

std::optional<DType> Scanner::peek_dtype() const {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (peek_word() == short_name(static_cast<DType>(i))) return static_cast<DType>(i);
  }
  return std::nullopt;
}

DType Scanner::dtype() {
  const std::optional<DType> found = peek_dtype();
  if (!found) throw expected("an element type such as f32");
  advance(peek_word().size());
  return *found;
}

Type Scanner::type() {
  Type result{dtype(), {}};
  expect('[');
  list(']', [&] { result.shape.push_back(dim()); });
  return result;
}

Tensor Scanner::scalar(DType dtype) {
  if (dtype == DType::kF64) return Tensor::of<double>(dtype, {}, {number<double>()});
  if (is_float(dtype)) return Tensor::of<float>(dtype, {}, {number<float>()});
  if (is_unsigned(dtype)) return Tensor::of<uint64_t>(dtype, {}, {number<uint64_t>()});
  return Tensor::of<int64_t>(dtype, {}, {number<int64_t>()});
}

Tensor Scanner::tensor() {
  const Type declared = type();
  if (accept_word("random")) return random(declared.dtype, to_ints(declared.shape));
  if (peek() == '.') throw invalid("the elements of this constant were left out when it was printed");
  expect('{');
  std::vector<Tensor> elements;
  list('}', [&] { elements.push_back(scalar(declared.dtype)); });

  Tensor result(declared.dtype, to_ints(declared.shape));
  if (elements.size() != 1 && std::ssize(elements) != result.count()) {
    throw invalid("{} cannot hold {} values", describe(result), elements.size());
  }
  const int64_t size = size_of(declared.dtype);
  for (int64_t i = 0; i < result.count(); ++i) {
    std::memcpy(result.mutable_bytes() + (i * size), elements[i % elements.size()].bytes(), size);
  }
  return result;
}

Tensor Scanner::random(DType dtype, Ints shape) {
  uint64_t seed = ++random_tensors_;
  double low = is_float(dtype) ? -1 : 0;
  double high = is_float(dtype) ? 1 : 2;
  if (accept('(')) {
    seed = number<uint64_t>();
    if (accept(',')) {
      low = number<double>();
      expect(',');
      high = number<double>();
    }
    expect(')');
  }
  // The engine is the same in every standard library; the distributions are not.
  std::mt19937_64 engine(seed);
  Tensor result(dtype, std::move(shape));
  std::vector<double> values(result.count());
  for (double& value : values) {
    value = low + ((high - low) * static_cast<double>(engine() >> 11) * 0x1p-53);
    if (!is_float(dtype)) value = std::floor(value);
  }
  result.assign(values);
  return result;
}

}  // namespace stretto
