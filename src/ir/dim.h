// Symbolic integers: the sizes of axes, and the arithmetic that models do on them.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/ints.h"

namespace stretto {

/// No axis is longer than this.
inline constexpr int64_t kMaxSize = int64_t{1} << 47;

/// The values of symbols, by name.
using Bindings = std::map<std::string, int64_t, std::less<>>;
using SymbolSet = std::set<std::string, std::less<>>;

/// An integer that may depend on symbols: a polynomial over symbols, floor divisions, minima, maxima and broadcasts.
/// It is kept in a canonical form, so that `==` holds for most expressions that are always equal. Where `==` is false
/// the two may still have the same value; `provably_different` asks the opposite question.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): every integer is a Dim.

  /// An unknown size, from 0 to kMaxSize.
  static Dim symbol(std::string name);
  /// An unknown that may be any integer. It prints as `int(name)`.
  static Dim integer(std::string name);

  bool is_constant() const { return !terms_; }
  /// The value of a constant. Throws an unsupported error for anything else.
  int64_t value() const;
  /// The name, if this is a lone symbol.
  const std::string* symbol_name() const;
  void collect_symbols(SymbolSet& symbols) const;

  /// Throws if a symbol is not bound.
  int64_t evaluate(const Bindings& bindings) const { return terms_ ? evaluate_terms(bindings) : constant_; }

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a) { return a * -1; }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend struct Polynomial;
  struct Terms;

  int64_t evaluate_terms(const Bindings& bindings) const;

  int64_t constant_;
  std::shared_ptr<const Terms> terms_;
};

Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// The size that two sizes broadcast to, given that they do.
Dim broadcast(const Dim& a, const Dim& b);

/// Conditions are 1 or 0.
Dim is_less(const Dim& a, const Dim& b);
Dim is_equal(const Dim& a, const Dim& b);
Dim select(const Dim& condition, const Dim& if_true, const Dim& if_false);

/// True only where it holds for every value of the symbols.
bool provably_at_most(const Dim& a, const Dim& b);
bool provably_less(const Dim& a, const Dim& b);
bool provably_different(const Dim& a, const Dim& b);

/// "2*N + floor_div(H, 2) + 1". A symbol whose name is no identifier is quoted.
std::string to_string(const Dim& dim);

}  // namespace stretto
