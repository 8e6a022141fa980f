#include "ir/size_folding.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/overloaded.h"
#include "ir/builder.h"
#include "ir/evaluate.h"

namespace stretto {
namespace {

using Folded = std::optional<Shape>;

// Shapes and paddings are shorter; anything longer is data.
constexpr int64_t kMaxElements = 64;

/// Types in which no size wraps or rounds. Sizes past 2^24 would round in a float32, which no model intends.
bool holds_sizes(DType dtype) {
  return dtype == DType::kI64 || dtype == DType::kI32 || dtype == DType::kBool || dtype == DType::kF32 ||
         dtype == DType::kF64;
}

bool is_short(const Type& type) { return is_static(type.shape) && provably_at_most(product(type.shape), kMaxElements); }

/// Applies a data movement to `inputs`, by applying it to the positions of their elements.
Shape move_elements(const Op& op, const Values& inputs, const Tensor& indices = {}) {
  Shape pool;
  std::vector<Tensor> positions;
  for (const Value* input : inputs) {
    const Shape elements = known_sizes(input).value_or(Shape());
    const Ints numbers = iota(std::ssize(pool), std::ssize(pool) + std::ssize(elements));
    positions.push_back(Tensor::of(DType::kI64, to_ints(input->shape()), numbers));
    pool.insert(pool.end(), elements.begin(), elements.end());
  }
  if (indices) positions.push_back(indices);
  return permute(pool, evaluate(op, positions)[0].to_vector<int64_t>());
}

Dim truncated_div(const Dim& a, const Dim& b) {
  if (provably_at_most(0, a) && provably_at_most(0, b)) return floor_div(a, b);
  const Dim negative = is_less(a * b, 0);
  return select(negative, -floor_div(-a, b), floor_div(a, b));
}

std::optional<Dim> fold(op::BinaryFn fn, DType dtype, const Dim& a, const Dim& b) {
  using enum op::BinaryFn;
  const bool divisible = !is_float(dtype) && b != 0;
  const bool logical = dtype == DType::kBool;
  switch (fn) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kMin: return min(a, b);
    case kMax: return max(a, b);
    case kEqual: return is_equal(a, b);
    case kLess: return is_less(a, b);
    case kLessEqual: return 1 - is_less(b, a);
    case kDiv:
      if (divisible) return truncated_div(a, b);
      if (b.is_constant() && b != 0 && floor_div(a, b) * b == a) return floor_div(a, b);
      return std::nullopt;
    case kMod: return divisible ? std::optional(a - floor_div(a, b) * b) : std::nullopt;
    case kRem: return divisible ? std::optional(a - truncated_div(a, b) * b) : std::nullopt;
    case kAnd: return logical ? std::optional(min(a, b)) : std::nullopt;
    case kOr: return logical ? std::optional(max(a, b)) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Dim> fold(op::UnaryFn fn, DType dtype, const Dim& x) {
  using enum op::UnaryFn;
  switch (fn) {
    case kFloor:
    case kCeil:
    case kRound: return x;
    case kNeg: return -x;
    case kAbs: return max(x, -x);
    case kNot: return dtype == DType::kBool ? 1 - x : -1 - x;
    default: return std::nullopt;
  }
}

/// A number that stands for "to the end" would become a coefficient, and overflow in the next sum.
std::optional<Dim> choose(const Dim& condition, const Dim& a, const Dim& b) {
  const auto is_endless = [](const Dim& x) { return provably_less(kMaxSize, x) || provably_less(x, -kMaxSize); };
  if (!condition.is_constant() && (is_endless(a) || is_endless(b))) return std::nullopt;
  return select(condition, a, b);
}

/// Calls `function` with one element of each input, broadcast to the result.
template <typename Function>
Folded map_elements(const Values& inputs, const Type& result, const Function& function) {
  std::vector<Shape> operands;
  for (Value* input : inputs) operands.push_back(move_elements(op::Expand{result.shape}, {input}));
  Shape values;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    Shape arguments;
    for (const Shape& operand : operands) arguments.push_back(operand[i]);
    const std::optional<Dim> value = function(arguments);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

Folded fold_elements(const Op& op, const Values& in, const Type& result) {
  const DType dtype = in[0]->dtype();
  const auto map = [&](const auto& function) { return map_elements(in, result, function); };
  const auto move = [&]() -> Folded { return move_elements(op, in); };
  return std::visit(
      Overloaded{
          [&](const op::Reshape&) { return move(); }, [&](const op::Transpose&) { return move(); },
          [&](const op::Slice&) { return move(); }, [&](const op::Concat&) { return move(); },
          [&](const op::Expand&) { return move(); },
          [&](const op::Gather&) {
            return in[1]->constant() != nullptr ? move_elements(op, {in[0]}, *in[1]->constant()) : Folded();
          },
          [&](const op::Unary& unary) { return map([&](const Shape& x) { return fold(unary.fn, dtype, x[0]); }); },
          [&](const op::Binary& both) { return map([&](const Shape& x) { return fold(both.fn, dtype, x[0], x[1]); }); },
          [&](const op::Select&) { return map([](const Shape& x) { return choose(x[0], x[1], x[2]); }); },
          [&](const op::Cast& cast) {
            const bool to_truth = cast.to == DType::kBool && dtype != DType::kBool;
            return map([&](const Shape& x) { return to_truth ? 1 - is_equal(x[0], 0) : x[0]; });
          },
          [&](const op::Reduce& reduce) -> Folded {
            const Shape values = known_sizes(in[0]).value_or(Shape());
            if (product(result.shape) != 1 || values.empty() || reduce.fn == op::ReduceFn::kMean) return std::nullopt;
            Dim total = values[0];
            for (const Dim& value : std::span(values).subspan(1)) {
              total = reduce.fn == op::ReduceFn::kSum    ? total + value
                      : reduce.fn == op::ReduceFn::kProd ? total * value
                      : reduce.fn == op::ReduceFn::kMin  ? min(total, value)
                                                         : max(total, value);
            }
            return Shape{total};
          },
          [](const auto&) { return Folded(); }},
      op);
}

/// A float that is one whole number over another.
struct Fraction {
  Dim numerator;
  Dim denominator;
};

/// A scale such as 0.5 or 1.25, by which a size is multiplied without rounding.
std::optional<Fraction> as_fraction(double scale) {
  constexpr int64_t kDenominator = 256;
  const double numerator = scale * kDenominator;
  if (numerator != std::floor(numerator) || std::abs(scale) > 0x1p16) return std::nullopt;
  return Fraction{static_cast<int64_t>(numerator), kDenominator};
}

/// The elements, if x is the quotient of known sizes, or their product with such scales. Otherwise none.
std::vector<Fraction> known_fractions(const Value* x) {
  const auto* binary = x->producer() != nullptr ? x->producer()->as<op::Binary>() : nullptr;
  if (binary == nullptr || !is_float(x->dtype()) || !holds_sizes(x->dtype())) return {};
  Value* sizes = x->producer()->input(0);
  Value* other = x->producer()->input(1);
  if (binary->fn == op::BinaryFn::kMul && !known_sizes(sizes)) std::swap(sizes, other);
  if (!known_sizes(sizes)) return {};
  const op::Expand spread{x->shape()};
  const Shape numerators = move_elements(spread, {sizes});

  std::vector<Fraction> fractions;
  if (binary->fn == op::BinaryFn::kDiv && known_sizes(other)) {
    for (const Dim& divisor : move_elements(spread, {other})) {
      if (!divisor.is_constant() || divisor == 0) return {};
      fractions.push_back({numerators[fractions.size()], divisor});
    }
  } else if (binary->fn == op::BinaryFn::kMul && other->constant() != nullptr) {
    for (const double scale : evaluate(spread, {other->constant(), 1})[0].to_vector<double>()) {
      const std::optional<Fraction> factor = as_fraction(scale);
      if (!factor) return {};
      fractions.push_back({numerators[fractions.size()] * factor->numerator, factor->denominator});
    }
  }
  return fractions;
}

/// Rounding is where a model's arithmetic on sizes in floats, such as floor(size * 0.5), comes back to whole numbers.
Folded fold_rounding(const Op& op, const Value* x) {
  const auto* unary = std::get_if<op::Unary>(&op);
  const auto* cast = std::get_if<op::Cast>(&op);
  Dim (*divide)(const Dim&, const Dim&) = nullptr;
  if (unary != nullptr && unary->fn == op::UnaryFn::kFloor) divide = floor_div;
  if (unary != nullptr && unary->fn == op::UnaryFn::kCeil) divide = ceil_div;
  if (cast != nullptr && is_integer(cast->to)) divide = truncated_div;
  if (divide == nullptr) return std::nullopt;
  Shape values;
  for (const Fraction& fraction : known_fractions(x))
    values.push_back(divide(fraction.numerator, fraction.denominator));
  return values.empty() ? Folded() : values;
}

}  // namespace

PartialSizes partly_known_sizes(const Value* x) {
  const auto all_of = [](const Shape& known) { return PartialSizes(known.begin(), known.end()); };
  if (const std::optional<Shape> known = known_sizes(x)) return all_of(*known);
  const Node* node = x->producer();
  if (node != nullptr && node->as<op::Cast>() != nullptr && x->dtype() == DType::kI64)
    node = node->input(0)->producer();
  if (node == nullptr || node->as<op::Concat>() == nullptr || x->rank() != 1 || !is_short(x->type())) return {};
  PartialSizes sizes;
  for (const Value* part : node->inputs()) {
    if (!is_static(part->shape())) return {};
    PartialSizes elements = all_of(known_sizes(part).value_or(Shape()));
    elements.resize(part->size(0).value());
    sizes.insert(sizes.end(), elements.begin(), elements.end());
  }
  return sizes;
}

std::optional<Shape> known_sizes(const Value* x) {
  if (x == nullptr || x->producer() == nullptr) return std::nullopt;
  if (const auto* sizes = x->producer()->as<op::Sizes>()) return sizes->values;
  const Tensor* tensor = x->constant();
  if (tensor == nullptr || tensor->count() > kMaxElements || !holds_sizes(x->dtype())) return std::nullopt;
  const auto whole = [](double value) { return std::abs(value) <= 0x1p24 && value == std::floor(value); };
  if (is_float(x->dtype()) && !std::ranges::all_of(tensor->to_vector<double>(), whole)) return std::nullopt;
  return to_shape(tensor->to_vector<int64_t>());
}

std::optional<op::Sizes> fold_sizes(const Op& op, const Values& inputs, const std::vector<Type>& results) {
  if (inputs.empty() || results.size() != 1 || !holds_sizes(results[0].dtype) || !is_short(results[0])) {
    return std::nullopt;
  }
  const bool known = std::ranges::all_of(inputs, [](const Value* input) { return known_sizes(input).has_value(); });
  SymbolSet symbols;
  collect_symbols(op, symbols);
  if (!symbols.empty()) return std::nullopt;
  try {
    Folded values = known ? fold_elements(op, inputs, results[0]) : fold_rounding(op, inputs[0]);
    if (!values) return std::nullopt;
    return op::Sizes{std::move(*values), to_ints(results[0].shape), results[0].dtype};
  } catch (const Error& error) {
    // A formula that overflows or grows too long, or an index out of range, is left for the run.
    if (error.kind() != ErrorKind::kLimit && error.kind() != ErrorKind::kBadInput) throw;
    return std::nullopt;
  }
}

}  // namespace stretto
