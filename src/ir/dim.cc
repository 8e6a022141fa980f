// The functions of Dims that are not polynomial, with their simplifications; evaluation; printing.
#include "ir/dim.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "ir/polynomial.h"

namespace stretto {
namespace {

using Kind = Atom::Kind;

constexpr Interval kAnyInteger{-0x1p63, 0x1p63};
// How many minima, maxima and divisions a proof opens. Clamped slice bounds need three; the work doubles with each.
constexpr int kProofDepth = 4;

bool is_symbol(const Atom& atom) { return atom.kind == Kind::kSize || atom.kind == Kind::kInteger; }

const Atom* lone(const Dim& dim, Kind kind) {
  const Atom* atom = Polynomial::lone_atom(dim);
  return atom != nullptr && atom->kind == kind ? atom : nullptr;
}

Dim commutative(Kind kind, const Dim& a, const Dim& b, Interval bounds) {
  return Polynomial::from(
      Atom{kind, {}, Polynomial::compare(a, b) > 0 ? std::vector{a, b} : std::vector{b, a}, bounds});
}

int64_t divide(int64_t a, int64_t b) {
  if (b == 0) throw invalid("a size is divided by 0");
  return b == -1 ? checked_mul(a, -1) : floor_div(a, b);
}

/// The values of large atoms, by hash.
using Memo = std::unordered_map<uint64_t, int64_t>;

int64_t evaluate_dim(const Dim& dim, const Bindings& bindings, Memo& memo);

int64_t evaluate_atom(const Atom& atom, const Bindings& bindings, Memo& memo) {
  if (is_symbol(atom)) {
    const auto found = bindings.find(atom.name);
    if (found == bindings.end()) throw internal_error("the size {} is not known yet", quote(atom.name));
    return found->second;
  }
  const int64_t a = evaluate_dim(atom.arguments[0], bindings, memo);
  const int64_t b = evaluate_dim(atom.arguments[1], bindings, memo);
  switch (atom.kind) {
    case Kind::kFloorDiv: return divide(a, b);
    case Kind::kMin: return std::min(a, b);
    case Kind::kMax: return std::max(a, b);
    default: return a == 1 ? b : a;
  }
}

int64_t evaluate_dim(const Dim& dim, const Bindings& bindings, Memo& memo) {
  int64_t sum = Polynomial::constant(dim);
  for (const Term& term : Polynomial::terms(dim)) {
    int64_t value = term.coefficient;
    for (const auto& atom : term.factors) {
      if (atom->is_large() && !memo.contains(atom->hash))
        memo.emplace(atom->hash, evaluate_atom(*atom, bindings, memo));
      value = checked_mul(value, atom->is_large() ? memo[atom->hash] : evaluate_atom(*atom, bindings, memo));
    }
    sum = checked_add(sum, value);
  }
  return sum;
}

/// Whether products of its coefficients are far from overflowing.
bool is_modest(const Dim& dim) {
  const auto modest = [](int64_t value) { return value > -(1 << 24) && value < 1 << 24; };
  return modest(Polynomial::constant(dim)) && std::ranges::all_of(Polynomial::terms(dim), modest, &Term::coefficient);
}

bool provably_nonnegative(const Dim& dim, int depth) {
  const Interval bounds = Polynomial::bounds(dim);
  if (bounds.low >= 0 || bounds.high < 0 || depth == 0) return bounds.low >= 0;
  // Intervals forget that min(n, 1) and n move together, so put each argument in the atom's place.
  for (const Term& term : Polynomial::terms(dim)) {
    const Atom& atom = *term.factors[0];
    if (term.factors.size() != 1 || (atom.kind != Kind::kMin && atom.kind != Kind::kMax)) continue;
    const Dim rest = dim - Polynomial::from({term});
    const auto holds = [&](const Dim& x) { return provably_nonnegative(rest + x * term.coefficient, depth - 1); };
    const bool one_suffices = (atom.kind == Kind::kMax) == (term.coefficient > 0);
    return one_suffices ? std::ranges::any_of(atom.arguments, holds) : std::ranges::all_of(atom.arguments, holds);
  }
  // They also forget that d * floor_div(x, d) lies between x - d + 1 and x, on which SAME padding relies.
  for (const Term& term : Polynomial::terms(dim)) {
    const Atom& atom = *term.factors[0];
    if (term.factors.size() != 1 || atom.kind != Kind::kFloorDiv || !atom.arguments[1].is_constant()) continue;
    const Dim& divisor = atom.arguments[1];
    if (!is_modest(dim) || !is_modest(atom.arguments[0]) || !is_modest(divisor)) return false;
    const Dim worst = term.coefficient > 0 ? atom.arguments[0] - divisor + 1 : atom.arguments[0];
    // An integer above -1 is at least 0.
    return provably_nonnegative((dim - Polynomial::from({term}) + 1) * divisor + worst * term.coefficient - 1,
                                depth - 1);
  }
  return false;
}

bool provably_below_by(const Dim& a, const Dim& b, int64_t gap) {
  if (a.is_constant() && b.is_constant()) return gap == 0 ? a.value() <= b.value() : a.value() < b.value();
  // Settling these first keeps the huge constants that stand for "to the end" out of the subtraction.
  const Interval x = Polynomial::bounds(a);
  const Interval y = Polynomial::bounds(b);
  if (x.high < y.low) return true;
  if (x.low > y.high) return false;
  const auto huge = [](const Dim& dim) { return std::abs(static_cast<double>(Polynomial::constant(dim))) >= 0x1p61; };
  return !huge(a) && !huge(b) && provably_nonnegative(b - a - gap, kProofDepth);
}

int64_t common_factor(const Dim& dim, int64_t with) {
  for (const Term& term : Polynomial::terms(dim)) with = std::gcd(with, term.coefficient);
  return with;
}

/// For a `divisor` above 0.
Dim floor_div_by_constant(const Dim& a, int64_t divisor) {
  std::vector<Term> whole{{floor_div(Polynomial::constant(a), divisor), {}}};
  for (const Term& term : Polynomial::terms(a)) {
    if (term.coefficient % divisor == 0) whole.push_back({term.coefficient / divisor, term.factors});
  }
  Dim quotient = Polynomial::from(std::move(whole));
  const Dim rest = a - quotient * divisor;
  if (rest.is_constant()) return quotient;
  if (const int64_t factor = common_factor(rest, divisor); factor > 1) {
    return quotient + floor_div_by_constant(floor_div_by_constant(rest, factor), divisor / factor);
  }
  // (x / c + k) / d = (x + k * c) / (c * d), which keeps a chain of strided layers flat.
  const int64_t offset = Polynomial::constant(rest);
  const Dim variable = rest - offset;
  if (const Atom* inner = lone(variable, Kind::kFloorDiv); inner != nullptr && inner->arguments[1].is_constant()) {
    return quotient + floor_div(inner->arguments[0] + inner->arguments[1] * offset, inner->arguments[1] * divisor);
  }
  const auto [low, high] = Polynomial::bounds(rest);
  const Interval bounds{std::floor(low / static_cast<double>(divisor)),
                        std::floor(high / static_cast<double>(divisor))};
  if (bounds.low == 0 && bounds.high == 0) return quotient;
  return quotient + Polynomial::from(Atom{Kind::kFloorDiv, {}, {rest, divisor}, bounds});
}

/// Whether `part` can only be 1 or `whole`, wherever the two broadcast.
bool is_absorbed(const Dim& part, const Dim& whole, int depth = kProofDepth) {
  if (part == whole || part == 1) return true;
  if (const Atom* atom = lone(whole, Kind::kBroadcast); atom != nullptr && depth > 0) {
    if (is_absorbed(part, atom->arguments[0], depth - 1) || is_absorbed(part, atom->arguments[1], depth - 1))
      return true;
  }
  // A table of positions, cut to the sequence's length.
  const Atom* cut = lone(part, Kind::kMin);
  return cut != nullptr && cut->arguments[0] == whole && provably_at_most(1, cut->arguments[1]);
}

std::string to_string(const Atom& atom) {
  constexpr std::array kFunctions{"", "int", "floor_div", "min", "max", "broadcast"};
  if (atom.is_large()) return fmt::format("<formula {:016x}>", atom.hash);
  const std::string inside = !is_symbol(atom) ? to_string(atom.arguments[0]) + ", " + to_string(atom.arguments[1])
                             : is_identifier(atom.name) ? atom.name
                                                        : quote(atom.name);
  return atom.kind == Kind::kSize ? inside : fmt::format("{}({})", kFunctions.at(static_cast<int>(atom.kind)), inside);
}

}  // namespace

Dim Dim::symbol(std::string name) {
  return Polynomial::from(Atom{Kind::kSize, std::move(name), {}, {0, static_cast<double>(kMaxSize)}});
}

Dim Dim::integer(std::string name) { return Polynomial::from(Atom{Kind::kInteger, std::move(name), {}, kAnyInteger}); }

int64_t Dim::value() const {
  if (terms_) throw unsupported("the size {} must be fixed here", to_string(*this));
  return constant_;
}

const std::string* Dim::symbol_name() const {
  const Atom* atom = Polynomial::lone_atom(*this);
  return atom != nullptr && is_symbol(*atom) ? &atom->name : nullptr;
}

void Dim::collect_symbols(SymbolSet& symbols) const {
  for (const Term& term : Polynomial::terms(*this)) {
    for (const auto& atom : term.factors) symbols.insert(atom->symbols.begin(), atom->symbols.end());
  }
}

int64_t Dim::evaluate_terms(const Bindings& bindings) const {
  Memo memo;
  return evaluate_dim(*this, bindings, memo);
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b.is_constant()) {
    if (a.is_constant() || b == 0) return divide(Polynomial::constant(a), b.value());
    return b.value() < 0 ? floor_div(-a, -b) : floor_div_by_constant(a, b.value());
  }
  // Cancel what is symbolic in the divisor: 6*n*m / (4*n) is 6*m / 4.
  const int64_t factor = common_factor(b, Polynomial::constant(b));
  if (const std::optional<Dim> exact = Polynomial::divide_exactly(a, floor_div_by_constant(b, factor))) {
    return floor_div(*exact, factor);
  }
  const Interval top = Polynomial::bounds(a);
  const bool natural = top.low >= 0 && Polynomial::bounds(b).low >= 0;
  return Polynomial::from(Atom{Kind::kFloorDiv, {}, {a, b}, natural ? Interval{0, top.high} : kAnyInteger});
}

Dim ceil_div(const Dim& a, const Dim& b) {
  return provably_at_most(0, b) ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Dim min(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  const Interval x = Polynomial::bounds(a);
  const Interval y = Polynomial::bounds(b);
  return commutative(Kind::kMin, a, b, {std::min(x.low, y.low), std::min(x.high, y.high)});
}

Dim max(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return b;
  if (provably_at_most(b, a)) return a;
  const Interval x = Polynomial::bounds(a);
  const Interval y = Polynomial::bounds(b);
  return commutative(Kind::kMax, a, b, {std::max(x.low, y.low), std::max(x.high, y.high)});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (is_absorbed(b, a) || provably_different(a, 1)) return b.is_constant() && b != 1 ? b : a;
  if (is_absorbed(a, b) || provably_different(b, 1)) return b;
  return commutative(Kind::kBroadcast, a, b, {0, static_cast<double>(kMaxSize)});
}

Dim is_less(const Dim& a, const Dim& b) {
  if (provably_less(a, b)) return 1;
  if (provably_at_most(b, a)) return 0;
  return min(max(b - a, 0), 1);
}

Dim is_equal(const Dim& a, const Dim& b) {
  if (provably_different(a, b)) return 0;
  return a == b ? 1 : min(max(1 - max(a - b, b - a), 0), 1);
}

Dim select(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  if (condition.is_constant()) return condition != 0 ? if_true : if_false;
  return if_false + condition * (if_true - if_false);
}

bool provably_at_most(const Dim& a, const Dim& b) { return provably_below_by(a, b, 0); }
bool provably_less(const Dim& a, const Dim& b) { return provably_below_by(a, b, 1); }
bool provably_different(const Dim& a, const Dim& b) { return a != b && (provably_less(a, b) || provably_less(b, a)); }

std::string to_string(const Dim& dim) {
  if (dim.is_constant()) return std::to_string(dim.value());
  std::string text;
  for (const Term& term : Polynomial::all_terms(dim)) {
    const bool negative = term.coefficient < 0;
    text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    std::string part = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    if (part == "1" && !term.factors.empty()) part.clear();
    for (const auto& atom : term.factors) part += (part.empty() ? "" : "*") + to_string(*atom);
    text += part;
  }
  return text;
}

}  // namespace stretto
