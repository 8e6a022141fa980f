// Patterns: formulas such as `x * sigmoid(x)` that find their like in a graph.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace stretto::passes {

/// The value of a constant whose elements are all the same.
std::optional<double> uniform_value(const Value* x);
/// Whether `actual` is `wanted`, allowing for how models of that type round a number such as 1/6 or sqrt(2).
/// A multiple of 1/2 needs no rounding, and must be exact.
bool approximates(double actual, double wanted, DType dtype);

/// Describes a value. Copies share their parts.
class Pattern {
 public:
  struct Part;

  /// A constant all of whose elements approximate the number.
  Pattern(double number);  // NOLINT(google-explicit-constructor): numbers appear in formulas.
  explicit Pattern(Part part);

  const Part& part() const { return *part_; }

 private:
  std::shared_ptr<const Part> part_;
};

using Patterns = std::vector<Pattern>;

/// A variable of a formula. It matches any value, but the same one wherever it appears.
class Capture : public Pattern {
 public:
  Capture();
  /// The capture, for a value that also matches `pattern`.
  Pattern is(Pattern pattern) const;
};

/// A value that passes the test.
Pattern where(std::function<bool(const Value*)> test);
/// The result of a node that passes the test and has exactly these operands.
Pattern result_of(std::function<bool(const Node&)> test, Patterns operands);
/// The result of a node that passes the test, each of whose operands matches `branch` with captures of its own.
Pattern result_of_each(std::function<bool(const Node&)> test, Pattern branch);
/// Either pattern.
Pattern operator|(Pattern a, Pattern b);
/// Nodes inside a match must have no use outside it, or their work would be done twice. This lifts that for the
/// nodes of `pattern`.
Pattern shared(Pattern pattern);

template <typename T>
bool is(const Node& node) {
  return node.as<T>() != nullptr;
}

/// The attributes of the node that makes `x`, if it is a T.
template <typename T>
const T* made_by(const Value* x) {
  return x != nullptr && x->producer() != nullptr ? x->producer()->as<T>() : nullptr;
}

/// The result of one of these operators, whatever its operands.
template <typename... Kinds>
Pattern any() {
  return where([](const Value* x) { return ((made_by<Kinds>(x) != nullptr) || ...); });
}

template <typename T>
Pattern node(Patterns operands) {
  return result_of(is<T>, std::move(operands));
}

/// A constant all of whose elements are the same.
Pattern any_number();
Pattern unary(op::UnaryFn fn, Pattern x);
/// In either order, where the function is commutative.
Pattern binary(op::BinaryFn fn, Pattern a, Pattern b);
Pattern reduce(op::ReduceFn fn, Pattern x);

Pattern operator+(Pattern a, Pattern b);
Pattern operator-(Pattern a, Pattern b);
Pattern operator*(Pattern a, Pattern b);
Pattern operator/(Pattern a, Pattern b);

/// One way in which a pattern fits.
class Match {
 public:
  explicit Match(Value* root) : root_(root) {}

  /// The value that the whole pattern matched, and its node.
  Value* root() const { return root_; }
  const Node& node() const { return *root_->producer(); }

  /// Null for a capture in an alternative that was not taken.
  Value* operator[](const Capture& capture) const { return find(capture.part()); }
  /// What a capture matched in each repeated branch.
  Values all(const Capture& capture) const;

  /// The attributes of the root's node, or of a captured value's. It must be a T.
  template <typename T>
  const T& op() const {
    return std::get<T>(node().op());
  }
  template <typename T>
  const T& op(const Capture& capture) const {
    return std::get<T>((*this)[capture]->producer()->op());
  }

 private:
  friend class Matcher;

  Value* find(const Pattern::Part& capture) const;

  Value* root_;
  std::vector<std::pair<const Pattern::Part*, Value*>> captured_;
};

/// Offers `accept` each way in which the pattern fits `root`, until it takes one. Returns whether it did.
bool match(const Pattern& pattern, Value* root, const std::function<bool(const Match&)>& accept);

}  // namespace stretto::passes
