// Removes arithmetic that changes nothing, and writes the rest in the one form that later rules look for.
#include <algorithm>
#include <limits>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

using enum op::BinaryFn;
using op::UnaryFn;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// x * 1, x / 1, x + 0, x - 0, x ^ 1  ->  x
Rule drop_neutral_operand() {
  const Capture x;
  return {"drop-neutral-operand", x * 1 | x / 1 | (x + 0) | (x - 0) | binary(kPow, x, 1) | unary(UnaryFn::kIdentity, x),
          [=](Builder&, const Match& m) { return m[x]; }};
}

// x ^ 2  ->  x * x, and likewise for 3, 1/2, -1/2 and -1
Rule expand_power() {
  const Capture x;
  const Capture exponent;
  return {"expand-power", binary(kPow, x, exponent.is(any_number())), [=](Builder& b, const Match& m) -> Value* {
            const std::optional<float> power = float_attribute(m[exponent]);
            if (power == 2) return b.mul(m[x], m[x]);
            if (power == 3) return b.mul(b.mul(m[x], m[x]), m[x]);
            if (power == 0.5) return b.sqrt(m[x]);
            if (power == -0.5) return b.unary(UnaryFn::kReciprocal, b.sqrt(m[x]));
            return power == -1 ? b.unary(UnaryFn::kReciprocal, m[x]) : nullptr;
          }};
}

// 1 / x  ->  reciprocal(x);  min(x, c), max(x, c)  ->  clamp(x);  prelu(x, c)  ->  leaky_relu(x)
Rule binary_to_unary() {
  const Capture x;
  const Capture c;
  const Pattern number = c.is(where([](const Value* value) { return float_attribute(value).has_value(); }));
  return {"binary-to-unary",
          c.is(1) / x | binary(kMin, x, number) | binary(kMax, x, number) | binary(kPrelu, x, number),
          [=](const Match& m) { return is_float(m[x]->dtype()); },
          [=](Builder& b, const Match& m) {
            const float value = *float_attribute(m[c]);
            switch (m.op<op::Binary>().fn) {
              case kMin: return b.unary({UnaryFn::kClamp, -kInfinity, value}, m[x]);
              case kMax: return b.unary({UnaryFn::kClamp, value, kInfinity}, m[x]);
              case kPrelu: return b.unary({UnaryFn::kLeakyRelu, value}, m[x]);
              default: return b.unary(UnaryFn::kReciprocal, m[x]);
            }
          }};
}

// clamp(clamp(x))  ->  clamp(x)
Rule merge_clamps() {
  const Capture x;
  const Capture first;
  return {"merge-clamps", unary(UnaryFn::kClamp, first.is(unary(UnaryFn::kClamp, x))), [=](Builder& b, const Match& m) {
            const auto& inner = m.op<op::Unary>(first);
            const auto& outer = m.op<op::Unary>();
            const auto bound = [&](float value) { return std::min(std::max(value, outer.a), outer.b); };
            return b.unary({UnaryFn::kClamp, bound(inner.a), bound(inner.b)}, m[x]);
          }};
}

bool keeps_every_value(DType from, DType to) {
  if (from == to || from == DType::kBool) return true;
  if (is_float(from)) return is_float(to) && size_of(to) > size_of(from);
  return is_integer(to) && size_of(to) > size_of(from) && (is_unsigned(from) || !is_unsigned(to));
}

// cast(cast(x))  ->  cast(x), where the first loses nothing
Rule merge_casts() {
  const Capture x;
  const Capture first;
  return {"merge-casts", node<op::Cast>({first.is(shared(node<op::Cast>({x})))}) | node<op::Cast>({x}),
          [=](const Match& m) {
            const DType from = m[x]->dtype();
            return m[first] != nullptr ? keeps_every_value(from, m[first]->dtype()) : from == m.root()->dtype();
          },
          [=](Builder& b, const Match& m) { return b.cast(m[x], m.root()->dtype()); }};
}

// select(true, a, b)  ->  a;  select(not(c), a, b)  ->  select(c, b, a)
Rule simplify_select() {
  const Capture known;
  const Capture negated;
  const Capture first;
  const Capture second;
  return {"simplify-select",
          node<op::Select>({known.is(any_number()) | shared(unary(UnaryFn::kNot, negated)), first, second}),
          [=](Builder& b, const Match& m) {
            if (m[negated] != nullptr) return b.select(m[negated], m[second], m[first]);
            return b.expand(uniform_value(m[known]) != 0 ? m[first] : m[second], m.root()->shape());
          }};
}

// reduce(x) along axes of size 1  ->  x
Rule drop_empty_reduction() {
  const Capture x;
  return {"drop-empty-reduction", node<op::Reduce>({x}), [=](Builder&, const Match& m) { return m[x]; }};
}

/// Where the expanded value is empty, an integer division by 0 in the unexpanded one must not become an error.
bool can_fail(const Node& node) {
  const auto* binary = node.as<op::Binary>();
  return binary != nullptr && !is_float(node.input(0)->dtype()) &&
         (binary->fn == kDiv || binary->fn == kMod || binary->fn == kRem);
}

// f(expand(x), y)  ->  expand(f(x, y)), which is just f(x, y) where y is as large
Rule delay_expand() {
  return {"delay-expand", any<op::Unary, op::Binary, op::Select, op::Cast, op::Attention>(),
          [](Builder& b, const Match& m) -> Value* {
            const Node& node = m.node();
            Values inputs = node.inputs();
            // Of attention's operands, only the mask broadcasts.
            for (Value*& input : std::span(inputs).subspan(is<op::Attention>(node) ? 3 : 0)) {
              if (made_by<op::Expand>(input) != nullptr) input = input->producer()->input(0);
            }
            if (inputs == node.inputs() || can_fail(node)) return nullptr;
            return b.expand(b.apply(node.op(), inputs), m.root()->shape());
          }};
}

// matmul(x, expand(w))  ->  matmul(x, w), where the product broadcasts the weights anyway
Rule share_weights() {
  const Capture x;
  const Capture weights;
  const Capture expanded;
  return {"share-weights",
          node<op::MatMul>({x, expanded.is(shared(node<op::Expand>({weights.is(any<op::Constant>())})))}),
          [=](const Match& m) {
            return m[weights]->rank() >= 2 && m[weights]->size(-1) == m[expanded]->size(-1) &&
                   m[weights]->size(-2) == m[expanded]->size(-2);
          },
          [=](Builder& b, const Match& m) { return b.apply(m.node().op(), {m[x], m[weights]}); }};
}

}  // namespace

Rules algebra_rules() {
  return {delay_expand(), share_weights(), drop_neutral_operand(), expand_power(),        binary_to_unary(),
          merge_clamps(), merge_casts(),   simplify_select(),      drop_empty_reduction()};
}

}  // namespace stretto::passes
