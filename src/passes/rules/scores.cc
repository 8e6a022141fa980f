// Brings attention's scores and weights, as Keras writes them, into the form that fuse-attention knows.
#include <utility>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

// A scale and a mask or two.
constexpr int kMaxSteps = 3;
// A selected constant this low shuts a key out, whatever the other scores are.
constexpr double kShutsOut = -1e4;

bool is_plain_matmul(const Node& node) {
  const auto* matmul = node.as<op::MatMul>();
  return matmul != nullptr && !matmul->transpose_b && matmul->activation == op::Unary();
}

bool leads_to_softmax(const Value* x, int steps = kMaxSteps) {
  if (x->users().size() != 1) return false;
  const Node& user = *x->users()[0];
  if (is<op::Softmax>(user)) return true;
  return steps > 0 && (is<op::Binary>(user) || is<op::Select>(user)) && leads_to_softmax(user.output(), steps - 1);
}

// softmax((k q')')  ->  softmax(q k')
Rule put_queries_first() {
  const Capture keys;
  const Capture queries;
  return {"put-queries-first", node<op::Transpose>({result_of(is_plain_matmul, {keys, queries})}),
          [](const Match& m) {
            Ints swap = iota(0, m.root()->rank());
            std::swap(swap.back(), swap[swap.size() - 2]);
            return m.op<op::Transpose>().order == swap && leads_to_softmax(m.root());
          },
          [=](Builder& b, const Match& m) {
            return b.matmul(b.move_axis(m[queries], -1, -2), b.move_axis(m[keys], -1, -2));
          }};
}

// select(mask, weights, 0) v  ->  select(any(mask), weights v, 0), where the mask has already shut those keys out of
// the softmax, and so matters only to a row that has no keys left
Rule mask_rows_afterwards() {
  const Capture mask;
  const Capture scores;
  const Capture weights;
  const Capture v;
  const Pattern low = where([](const Value* x) { return uniform_value(x).value_or(0) <= kShutsOut; });
  const Pattern softmax = weights.is(node<op::Softmax>({node<op::Select>({mask, scores, low})}));
  return {"mask-rows-afterwards", result_of(is_plain_matmul, {node<op::Select>({mask, softmax, 0}), v}),
          [=](const Match& m) {
            const auto& attributes = m.op<op::Softmax>(weights);
            return !attributes.log && attributes.axis == m[weights]->rank() - 1 && m[mask]->rank() > 0;
          },
          [=](Builder& b, const Match& m) {
            return b.select(b.reduce(op::ReduceFn::kMax, m[mask], {-1}), b.matmul(m[weights], m[v]), b.scalar(m[v], 0));
          }};
}

}  // namespace

Rules score_rules() { return {put_queries_first(), mask_rows_afterwards()}; }

}  // namespace stretto::passes
