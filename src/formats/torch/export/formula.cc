#include "formats/torch/export/formula.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/error.h"

namespace stretto::torch::exported {
namespace {

constexpr int kMaxDepth = 64;

using Combine = Dim (*)(const Dim&, const Dim&);

Dim plus(const Dim& a, const Dim& b) { return a + b; }
Dim times(const Dim& a, const Dim& b) { return a * b; }
Dim modulo(const Dim& a, const Dim& b) { return a - floor_div(a, b) * b; }

Dim squared(const Dim& a, const Dim& exponent) {
  if (exponent != 2) throw unsupported("a power other than 2");
  return a * a;
}

struct Infix {
  std::string_view symbol;
  int precedence;
  Combine combine;
};

// Longer symbols come before those that they start with.
constexpr auto kInfixes = std::to_array<Infix>({
    {"or ", 1, max},
    {"and ", 2, min},
    {"==", 3, is_equal},
    {"!=", 3, [](const Dim& a, const Dim& b) { return 1 - is_equal(a, b); }},
    {"<=", 3, [](const Dim& a, const Dim& b) { return 1 - is_less(b, a); }},
    {">=", 3, [](const Dim& a, const Dim& b) { return 1 - is_less(a, b); }},
    {"<", 3, is_less},
    {">", 3, [](const Dim& a, const Dim& b) { return is_less(b, a); }},
    {"+", 4, plus},
    {"-", 4, [](const Dim& a, const Dim& b) { return a - b; }},
    {"**", 6, squared},
    {"*", 5, times},
    {"//", 5, floor_div},
    {"%", 5, modulo},
});

constexpr auto kFunctions = std::to_array<std::pair<std::string_view, Combine>>({
    {"Integer", plus},
    {"Add", plus},
    {"Mul", times},
    {"Pow", squared},
    {"FloorDiv", floor_div},
    {"CleanDiv", floor_div},
    {"Mod", modulo},
    {"PythonMod", modulo},
    {"Min", min},
    {"min", min},
    {"Max", max},
    {"max", max},
});

/// Throws at whatever it does not know.
class Reader {
 public:
  Reader(std::string_view text, const Lookup& lookup) : rest_(text), lookup_(lookup) {}

  Dim whole() {
    Dim value = expression(1, 0);
    if (!rest_.empty()) throw unknown();
    return value;
  }

 private:
  static Error unknown() { return unsupported("the formula is not understood"); }

  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    const bool is_there = rest_.starts_with(token);
    if (is_there) rest_.remove_prefix(token.size());
    return is_there;
  }

  void expect(std::string_view token) {
    if (!take(token)) throw unknown();
  }

  std::string word() {
    const auto* end = std::ranges::find_if(rest_, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
    const std::string taken(rest_.begin(), end);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  Dim expression(int least_precedence, int depth) {
    if (depth > kMaxDepth) throw unknown();
    Dim value = operand(depth);
    const auto takes = [&](const Infix& infix) { return infix.precedence >= least_precedence && take(infix.symbol); };
    for (const auto* infix = std::ranges::find_if(kInfixes, takes); infix != kInfixes.end();
         infix = std::ranges::find_if(kInfixes, takes)) {
      value = infix->combine(value, expression(infix->precedence + 1, depth + 1));
    }
    return value;
  }

  Dim operand(int depth) {
    constexpr int kPowerPrecedence = 6;
    if (take("-")) return -expression(kPowerPrecedence, depth + 1);
    if (take("L[")) return input_size();
    if (take("Symbol('")) {
      const std::string name = word();
      rest_.remove_prefix(std::min(rest_.find(')'), rest_.size()));
      expect(")");
      return find(name);
    }
    const std::string name = word();
    if (take("(")) return call(name, depth);
    int64_t number = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
    return error == std::errc() && end == name.data() + name.size() ? number : find(name);
  }

  /// Without a name, it is a pair of brackets.
  Dim call(std::string_view name, int depth) {
    const auto* function = std::ranges::find(kFunctions, name, &std::pair<std::string_view, Combine>::first);
    if (function == kFunctions.end() && !name.empty()) throw unknown();
    Dim value = expression(1, depth + 1);
    while (!name.empty() && take(",")) value = function->second(value, expression(1, depth + 1));
    expect(")");
    return value;
  }

  /// The input L['batch']['Ids'] is named "batch_ids".
  Dim input_size() {
    std::string name;
    do {
      take("'");
      name += (name.empty() ? "" : "_") + word();
      take("'");
      expect("]");
    } while (take("["));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    expect(".size()[");
    name += '[' + word() + ']';
    expect("]");
    return find(name);
  }

  Dim find(const std::string& name) const {
    std::optional<Dim> value = lookup_(name);
    if (!value) throw unknown();
    return std::move(*value);
  }

  std::string_view rest_;
  const Lookup& lookup_;
};

}  // namespace

std::optional<Dim> read_formula(std::string_view text, const Lookup& lookup) {
  try {
    return Reader(text, lookup).whole();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stretto::torch::exported
