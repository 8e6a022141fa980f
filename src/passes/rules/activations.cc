// Recognises activation functions that an exporter has spelled out.
#include <cmath>
#include <numbers>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

using enum op::UnaryFn;

/// The product of the factors, in every order and association.
Pattern product_of(const Patterns& factors) {
  std::optional<Pattern> ways;
  // Each bit of `split` puts one factor on the left. The last stays on the right, as operands commute anyway.
  for (unsigned split = 1; split < 1U << (factors.size() - 1); ++split) {
    Patterns left;
    Patterns right;
    for (size_t i = 0; i < factors.size(); ++i) ((split >> i & 1) != 0 ? left : right).push_back(factors[i]);
    const Pattern way = product_of(left) * product_of(right);
    ways = ways ? *ways | way : way;
  }
  return ways.value_or(factors[0]);
}

/// The same with a number among the factors, which may also be written as a division.
Pattern product_of(double number, const Patterns& factors) {
  Patterns all = factors;
  all.emplace_back(number);
  Pattern ways = product_of(all) | product_of(factors) / (1 / number);
  for (size_t i = 0; i < factors.size() && factors.size() > 1; ++i) {
    Patterns one_divided = factors;
    one_divided[i] = factors[i] / (1 / number);
    ways = ways | product_of(one_divided);
  }
  return ways;
}

Pattern unary_near(op::Unary wanted, Pattern x) {
  const auto test = [wanted](const Node& node) {
    const auto* unary = node.as<op::Unary>();
    const DType dtype = unary != nullptr && is_half(node.output()->dtype()) ? node.output()->dtype() : DType::kF32;
    return unary != nullptr && unary->fn == wanted.fn && approximates(unary->a, wanted.a, dtype) &&
           approximates(unary->b, wanted.b, dtype);
  };
  return result_of(test, {std::move(x)});
}

Rule fuse(std::string name, Pattern formula, const Capture& x, op::Unary function) {
  return {std::move(name), std::move(formula), [=](Builder& b, const Match& m) { return b.unary(function, m[x]); }};
}

Rule fuse_silu() {
  const Capture x;
  return fuse("fuse-silu", x * unary(kSigmoid, x) | x / (1 + unary(kExp, unary(kNeg, x))), x, {kSilu});
}

Rule fuse_gelu() {
  const Capture x;
  const Pattern erf = unary(kErf, product_of(1 / std::numbers::sqrt2, {x}));
  return fuse("fuse-gelu", product_of(0.5, {x, 1 + erf}) | x * (0.5 + product_of(0.5, {erf})), x, {kGelu});
}

Rule fuse_gelu_tanh() {
  constexpr double kCubic = 0.044715;
  const double scale = std::sqrt(2 / std::numbers::pi);
  const Capture x;
  const Pattern inner = scale * (x + product_of({kCubic, x, x, x})) |
                        product_of({scale, x, 1 + product_of({kCubic, x, x})}) |
                        x * (scale + product_of({scale * kCubic, x, x}));
  return fuse("fuse-gelu-tanh", product_of(0.5, {x, 1 + unary(kTanh, inner)}), x, {kGeluTanh});
}

constexpr op::Unary kRelu6{kClamp, 0, 6};
constexpr op::Unary kSixthsSigmoid{kHardSigmoid, 1.0F / 6, 0.5F};

// relu6(x + 3) / 6, clamp(a * x + b, 0, 1)  ->  hard_sigmoid(x)
Rule fuse_hard_sigmoid() {
  const Capture x;
  const Capture slope;
  const Capture offset;
  const Pattern number = where([](const Value* value) { return float_attribute(value).has_value(); });
  return {"fuse-hard-sigmoid",
          product_of(1.0 / 6, {unary_near(kRelu6, x + 3)}) |
              unary_near({kClamp, 0, 1}, (product_of(1.0 / 6, {x}) + 0.5) | (x * slope.is(number) + offset.is(number))),
          // The slope 1/6 is a float, which would cost a float64 its digits.
          [=](const Match& m) { return m[slope] != nullptr || m[x]->dtype() != DType::kF64; },
          [=](Builder& b, const Match& m) {
            if (m[slope] == nullptr) return b.unary(kSixthsSigmoid, m[x]);
            return b.unary({kHardSigmoid, *float_attribute(m[slope]), *float_attribute(m[offset])}, m[x]);
          }};
}

Rule fuse_hard_swish() {
  const Capture x;
  return fuse("fuse-hard-swish",
              x * unary_near(kSixthsSigmoid, x) | product_of(1.0 / 6, {x, unary_near(kRelu6, x + 3)}), x, {kHardSwish});
}

}  // namespace

Rules activation_rules() {
  return {fuse_silu(), fuse_gelu(), fuse_gelu_tanh(), fuse_hard_sigmoid(), fuse_hard_swish()};
}

}  // namespace stretto::passes
