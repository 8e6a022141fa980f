// The canonical form of a Dim, and its ring operations.
#include "ir/polynomial.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"

namespace stretto {
namespace {

using AtomPtr = std::shared_ptr<const Atom>;

// Far above what real shape arithmetic makes. They bound the time and the stack that an operation on a Dim takes.
constexpr int64_t kMaxFactors = 2000;
constexpr int64_t kMaxDepth = 1000;

/// Mixes a value into a hash, with the finaliser of SplitMix64.
void mix(uint64_t& hash, uint64_t value) {
  hash = (hash + 0x9e3779b97f4a7c15) ^ value;
  hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
  hash ^= hash >> 31;
}

template <typename Range, typename Compare>
std::strong_ordering compare_lists(const Range& a, const Range& b, Compare compare) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(), compare);
}

std::strong_ordering compare_atoms(const AtomPtr& a, const AtomPtr& b) {
  if (a == b) return std::strong_ordering::equal;
  if (const auto order = std::tie(a->kind, a->name) <=> std::tie(b->kind, b->name); order != 0) return order;
  if (a->is_large() || b->is_large()) return std::tie(a->tree_size, a->hash) <=> std::tie(b->tree_size, b->hash);
  return compare_lists(a->arguments, b->arguments, Polynomial::compare);
}

bool atom_before(const AtomPtr& a, const AtomPtr& b) { return compare_atoms(a, b) < 0; }

/// Higher degree first, then lexicographic: a monomial order, as long division needs.
std::strong_ordering compare_factors(const Term& a, const Term& b) {
  if (const auto order = b.factors.size() <=> a.factors.size(); order != 0) return order;
  return compare_lists(a.factors, b.factors, compare_atoms);
}

Interval bounds_of(const Term& term) {
  Interval result{static_cast<double>(term.coefficient), static_cast<double>(term.coefficient)};
  for (const AtomPtr& factor : term.factors) {
    const auto [low, high] = factor->bounds;
    const auto [least, most] =
        std::minmax({result.low * low, result.low * high, result.high * low, result.high * high});
    // Staying finite keeps a later product with 0 from making a NaN.
    result = {std::max(least, -1e100), std::min(most, 1e100)};
  }
  return result;
}

}  // namespace

Dim Polynomial::from(std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  Dim result;
  Dim::Terms merged{};
  for (Term& term : terms) {
    if (term.factors.empty()) {
      result.constant_ = checked_add(result.constant_, term.coefficient);
    } else if (!merged.list.empty() && compare_factors(merged.list.back(), term) == 0) {
      merged.list.back().coefficient = checked_add(merged.list.back().coefficient, term.coefficient);
    } else {
      merged.list.push_back(std::move(term));
    }
  }
  std::erase_if(merged.list, [](const Term& term) { return term.coefficient == 0; });
  int64_t factors = 0;
  for (const Term& term : merged.list) {
    const Interval range = bounds_of(term);
    merged.bounds = {merged.bounds.low + range.low, merged.bounds.high + range.high};
    factors += std::ssize(term.factors);
  }
  if (factors > kMaxFactors) throw over_limit("a size is given by a formula of more than {} parts", kMaxFactors);
  if (!merged.list.empty()) result.terms_ = std::make_shared<const Dim::Terms>(std::move(merged));
  return result;
}

Dim Polynomial::from(Atom atom) {
  if (atom.arguments.empty()) atom.symbols.insert(atom.name);
  mix(atom.hash, static_cast<uint64_t>(atom.kind));
  mix(atom.hash, std::hash<std::string>()(atom.name));
  for (const Dim& argument : atom.arguments) {
    argument.collect_symbols(atom.symbols);
    mix(atom.hash, argument.constant_);
    for (const Term& term : terms(argument)) {
      mix(atom.hash, term.coefficient);
      for (const AtomPtr& factor : term.factors) {
        mix(atom.hash, factor->hash);
        atom.tree_size = std::min(atom.tree_size + factor->tree_size, Atom::kLarge);
        atom.depth = std::max(atom.depth, factor->depth + 1);
      }
    }
    mix(atom.hash, terms(argument).size());
  }
  if (atom.depth > kMaxDepth) throw over_limit("a size is given by a formula nested more than {} deep", kMaxDepth);
  return from({Term{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

std::vector<Term> Polynomial::all_terms(const Dim& dim) {
  std::vector<Term> list(terms(dim).begin(), terms(dim).end());
  if (dim.constant_ != 0) list.push_back({dim.constant_, {}});
  return list;
}

const Atom* Polynomial::lone_atom(const Dim& dim) {
  if (dim.constant_ != 0 || terms(dim).size() != 1) return nullptr;
  const Term& term = terms(dim)[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

Interval Polynomial::bounds(const Dim& dim) {
  const Interval rest = dim.terms_ ? dim.terms_->bounds : Interval{};
  return {rest.low + static_cast<double>(dim.constant_), rest.high + static_cast<double>(dim.constant_)};
}

std::strong_ordering Polynomial::compare(const Dim& a, const Dim& b) {
  if (a.terms_ != b.terms_) {
    const auto order = compare_lists(terms(a), terms(b), [](const Term& x, const Term& y) {
      const auto by_factors = compare_factors(x, y);
      return by_factors != 0 ? by_factors : x.coefficient <=> y.coefficient;
    });
    if (order != 0) return order;
  }
  return a.constant_ <=> b.constant_;
}

std::optional<Dim> Polynomial::divide_exactly(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  const Term divisor = all_terms(b).front();
  Dim quotient;
  for (Dim rest = a; rest != 0;) {
    const Term lead = all_terms(rest).front();
    if (lead.coefficient == INT64_MIN || lead.coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(lead.factors, divisor.factors, atom_before)) {
      return std::nullopt;
    }
    Term term{lead.coefficient / divisor.coefficient, {}};
    std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(term.factors), atom_before);
    const Dim step = from({term});
    quotient = quotient + step;
    rest = rest - step * b;
  }
  return quotient;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    sum.constant_ = checked_add(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Term> terms = Polynomial::all_terms(a);
  std::ranges::move(Polynomial::all_terms(b), std::back_inserter(terms));
  return Polynomial::from(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Term> terms;
  const std::vector<Term> right = Polynomial::all_terms(b);
  for (const Term& x : Polynomial::all_terms(a)) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back(Term{checked_mul(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), atom_before);
    }
  }
  return Polynomial::from(std::move(terms));
}

bool operator==(const Dim& a, const Dim& b) {
  return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || Polynomial::compare(a, b) == 0);
}

}  // namespace stretto
