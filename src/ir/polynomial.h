// The inside of a Dim. Only the files that implement ir/dim.h include this.
#pragma once

#include <compare>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dim.h"

namespace stretto {

/// Bounds on an expression. Doubles do not overflow, and are exact for every size.
struct Interval {
  double low;
  double high;
};

/// A factor that addition and multiplication cannot take apart.
struct Atom {
  enum class Kind { kSize, kInteger, kFloorDiv, kMin, kMax, kBroadcast };

  Kind kind;
  std::string name;            ///< Of a symbol.
  std::vector<Dim> arguments;  ///< Two, for everything else.
  Interval bounds;

  // Polynomial::from fills in the rest.
  int64_t tree_size = 1;  ///< The atoms in its written form, counted until it is large.
  int64_t depth = 1;
  uint64_t hash = 0;
  SymbolSet symbols;

  /// Each block of a network may use the last one's size twice, which doubles the written form while memory grows by
  /// one atom. So nothing walks a large atom as a tree: it is compared by its hash, and evaluated once.
  static constexpr int64_t kLarge = 100;
  bool is_large() const { return tree_size >= kLarge; }
};

struct Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Atom>> factors;  ///< Sorted. None for the constant term.
};

struct Dim::Terms {
  std::vector<Term> list;  ///< Sorted, highest degree first, without the constant term.
  Interval bounds;         ///< Without the constant term.
};

/// Takes a Dim apart and puts one together.
struct Polynomial {
  static Dim from(std::vector<Term> terms);
  static Dim from(Atom atom);

  static int64_t constant(const Dim& dim) { return dim.constant_; }
  /// Without the constant term.
  static std::span<const Term> terms(const Dim& dim) { return dim.terms_ ? dim.terms_->list : std::span<const Term>(); }
  /// With the constant term last, unless it is 0.
  static std::vector<Term> all_terms(const Dim& dim);
  /// The atom, if the expression is nothing more.
  static const Atom* lone_atom(const Dim& dim);
  static Interval bounds(const Dim& dim);

  /// An arbitrary total order on canonical forms.
  static std::strong_ordering compare(const Dim& a, const Dim& b);
  /// The polynomial q with a = q * b, if there is one.
  static std::optional<Dim> divide_exactly(const Dim& a, const Dim& b);
};

}  // namespace stretto
