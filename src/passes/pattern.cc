#include "passes/pattern.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace stretto::passes {

struct Pattern::Part {
  enum class Kind { kCapture, kWhere, kBoth, kEither, kShared, kNode, kEach };

  Kind kind;
  Patterns children;
  std::function<bool(const Value*)> value_test;
  std::function<bool(const Node&)> node_test;
};

namespace {

using Kind = Pattern::Part::Kind;

bool is_commutative(op::BinaryFn fn) {
  using enum op::BinaryFn;
  return fn == kAdd || fn == kMul || fn == kMin || fn == kMax || fn == kAnd || fn == kOr || fn == kXor || fn == kEqual;
}

template <typename T, typename Fn>
Pattern application(Fn fn, Patterns operands) {
  return result_of([fn](const Node& node) { return is<T>(node) && node.as<T>()->fn == fn; }, std::move(operands));
}

}  // namespace

/// A depth-first search with backtracking. Its depth follows the pattern, not the graph.
class Matcher {
 public:
  Matcher(Value* root, const std::function<bool(const Match&)>& accept) : match_(root), accept_(accept) {}

  bool search(const Pattern& pattern) { return solve(pattern, match_.root_, false, nullptr); }

 private:
  /// What remains to be matched, as a list that lives on the stack.
  struct Goal {
    std::span<const Pattern> patterns;
    Value* const* values;
    bool shared;
    const Goal* next;
  };

  struct Visit {
    const Node* node;
    bool shared;
  };

  bool solve(const Goal* goal) {
    if (goal == nullptr) return is_self_contained() && accept_(match_);
    if (goal->patterns.empty()) return solve(goal->next);
    const Goal rest{goal->patterns.subspan(1), goal->values + 1, goal->shared, goal->next};
    return solve(goal->patterns[0], goal->values[0], goal->shared, &rest);
  }

  bool solve(const Pattern& pattern, Value* value, bool shared, const Goal* next) {
    if (value == nullptr) return false;
    const Pattern::Part& part = pattern.part();
    const Patterns& children = part.children;
    switch (part.kind) {
      case Kind::kCapture: return capture(part, value, next);
      case Kind::kWhere: return part.value_test(value) && solve(next);
      case Kind::kBoth: {
        const Goal second{std::span(children).last(1), &value, shared, next};
        return solve(children[0], value, shared, &second);
      }
      case Kind::kEither: return solve(children[0], value, shared, next) || solve(children[1], value, shared, next);
      case Kind::kShared: return solve(children[0], value, true, next);
      case Kind::kNode:
      case Kind::kEach: break;
    }
    const Node* node = value->producer();
    if (node == nullptr || !part.node_test(*node)) return false;

    const size_t visits = visited_.size();
    const size_t captures = match_.captured_.size();
    visited_.push_back({node, shared});
    const Goal operands{children, node->inputs().data(), shared, next};
    const bool solved = part.kind == Kind::kEach ? match_branches(children[0], *node, shared) && solve(next)
                                                 : node->inputs().size() == children.size() && solve(&operands);
    visited_.resize(visits);
    match_.captured_.resize(captures);
    return solved;
  }

  bool capture(const Pattern::Part& part, Value* value, const Goal* next) {
    if (const Value* earlier = match_.find(part)) return earlier == value && solve(next);
    match_.captured_.emplace_back(&part, value);
    const bool solved = solve(next);
    match_.captured_.pop_back();
    return solved;
  }

  /// Each branch is a search of its own, and keeps its first fit, so that the work is linear in their number.
  bool match_branches(const Pattern& branch, const Node& node, bool shared) {
    const std::function<bool(const Match&)> keep = [&](const Match& found) {
      match_.captured_.insert(match_.captured_.end(), found.captured_.begin(), found.captured_.end());
      return true;
    };
    return std::ranges::all_of(node.inputs(), [&](Value* input) {
      Matcher inner(match_.root_, keep);
      inner.visited_.push_back({&node, true});
      return inner.solve(branch, input, shared, nullptr);
    });
  }

  bool is_self_contained() const {
    const auto is_inside = [&](const Node* user) { return std::ranges::count(visited_, user, &Visit::node) > 0; };
    return std::ranges::all_of(visited_, [&](const Visit& visit) {
      return visit.shared || visit.node == match_.root_->producer() ||
             std::ranges::all_of(visit.node->outputs(), [&](const Value* output) {
               return !output->is_output() && std::ranges::all_of(output->users(), is_inside);
             });
    });
  }

  Match match_;
  const std::function<bool(const Match&)>& accept_;
  std::vector<Visit> visited_;
};

std::optional<double> uniform_value(const Value* x) {
  const Tensor* tensor = x->constant();
  if (tensor == nullptr || tensor->count() == 0) return std::nullopt;
  const int64_t size = size_of(tensor->dtype());
  if (std::memcmp(tensor->bytes(), tensor->bytes() + size, tensor->byte_size() - size) != 0) return std::nullopt;
  return Tensor::borrow(tensor->dtype(), {}, tensor->bytes()).to_vector<double>()[0];
}

bool approximates(double actual, double wanted, DType dtype) {
  if (actual == wanted || 2 * wanted == std::floor(2 * wanted)) return actual == wanted;
  // Authors of float32 models often type five digits, as in 0.16667.
  const double tolerance = dtype == DType::kBF16  ? 0x1p-8
                           : dtype == DType::kF16 ? 0x1p-11
                           : dtype == DType::kF32 ? 2.5e-5
                                                  : 1e-14;
  return std::abs(actual - wanted) <= tolerance * std::abs(wanted);
}

Pattern::Pattern(double number)
    : Pattern(where([number](const Value* x) {
        const std::optional<double> actual = uniform_value(x);
        return actual && approximates(*actual, number, x->dtype());
      })) {}

Pattern::Pattern(Part part) : part_(std::make_shared<const Part>(std::move(part))) {}

Capture::Capture() : Pattern(Part{Kind::kCapture}) {}

Pattern Capture::is(Pattern pattern) const { return Pattern(Part{Kind::kBoth, {std::move(pattern), *this}}); }

Pattern where(std::function<bool(const Value*)> test) { return Pattern({Kind::kWhere, {}, std::move(test)}); }

Pattern result_of(std::function<bool(const Node&)> test, Patterns operands) {
  return Pattern({Kind::kNode, std::move(operands), {}, std::move(test)});
}

Pattern result_of_each(std::function<bool(const Node&)> test, Pattern branch) {
  return Pattern({Kind::kEach, {std::move(branch)}, {}, std::move(test)});
}

Pattern operator|(Pattern a, Pattern b) { return Pattern({Kind::kEither, {std::move(a), std::move(b)}}); }

Pattern shared(Pattern pattern) { return Pattern({Kind::kShared, {std::move(pattern)}}); }

Pattern any_number() {
  return where([](const Value* x) { return uniform_value(x).has_value(); });
}

Pattern unary(op::UnaryFn fn, Pattern x) { return application<op::Unary>(fn, {std::move(x)}); }

Pattern binary(op::BinaryFn fn, Pattern a, Pattern b) {
  Pattern in_order = application<op::Binary>(fn, {a, b});
  if (!is_commutative(fn)) return in_order;
  return std::move(in_order) | application<op::Binary>(fn, {std::move(b), std::move(a)});
}

Pattern reduce(op::ReduceFn fn, Pattern x) { return application<op::Reduce>(fn, {std::move(x)}); }

Pattern operator+(Pattern a, Pattern b) { return binary(op::BinaryFn::kAdd, std::move(a), std::move(b)); }
Pattern operator-(Pattern a, Pattern b) { return binary(op::BinaryFn::kSub, std::move(a), std::move(b)); }
Pattern operator*(Pattern a, Pattern b) { return binary(op::BinaryFn::kMul, std::move(a), std::move(b)); }
Pattern operator/(Pattern a, Pattern b) { return binary(op::BinaryFn::kDiv, std::move(a), std::move(b)); }

Value* Match::find(const Pattern::Part& capture) const {
  const auto found = std::ranges::find_if(captured_, [&](const auto& entry) { return entry.first == &capture; });
  return found != captured_.end() ? found->second : nullptr;
}

Values Match::all(const Capture& capture) const {
  Values values;
  for (const auto& [part, value] : captured_) {
    if (part == &capture.part()) values.push_back(value);
  }
  return values;
}

bool match(const Pattern& pattern, Value* root, const std::function<bool(const Match&)>& accept) {
  return Matcher(root, accept).search(pattern);
}

}  // namespace stretto::passes
