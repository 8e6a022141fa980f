// Recognises attention: softmax(scale * q k' + mask) v.
//
// Exporters put scales, masks and reshapes between the two products in any order and number, so after a pattern has
// found the softmax, the way back from it is walked one node at a time.
#include <algorithm>
#include <cmath>
#include <limits>

#include "passes/axis_order.h"
#include "passes/rearrangement.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

using op::BinaryFn;

// More nodes than any exporter puts between a product and the softmax, or between a scale and the product.
constexpr int kMaxSteps = 8;
// A selected constant this low shuts a key out, whatever the other scores are.
constexpr double kShutsOut = -1e4;
// Adding a constant this low to a score leaves the constant, just as selecting it does.
constexpr double kSwallowsScores = -1e30;

bool is_plain_matmul(const Node& node) {
  const auto* matmul = node.as<op::MatMul>();
  return matmul != nullptr && node.inputs().size() == 2 && matmul->activation.fn == op::UnaryFn::kIdentity;
}

Shape leading_axes(const Value* x) { return {x->shape().begin(), x->shape().end() - 2}; }

/// Whether the shapes are equal, or differ only in which symbols they have: a mask, say, declares sizes of its own.
/// A run checks that those agree.
bool are_alike(const Shape& a, const Shape& b) {
  return std::ranges::equal(
      a, b, [](const Dim& x, const Dim& y) { return (x == 1) == (y == 1) && !provably_different(x, y); });
}

/// A reshape that only regroups batches and heads.
bool keeps_matrices(const Node& node) {
  if (!is<op::Reshape>(node)) return false;
  const Value* from = node.input(0);
  const Value* to = node.output();
  return from->rank() >= 2 && to->rank() >= 2 && from->size(-1) == to->size(-1) && from->size(-2) == to->size(-2);
}

/// If `y` is x * c or x / c for a positive number c, multiplies `scale` accordingly and returns x.
Value* take_scale(const Value* y, double& scale) {
  const auto* binary = made_by<op::Binary>(y);
  if (binary == nullptr || (binary->fn != BinaryFn::kMul && binary->fn != BinaryFn::kDiv)) return nullptr;
  for (size_t i = binary->fn == BinaryFn::kMul ? 0 : 1; i < 2; ++i) {
    const double factor = uniform_value(y->producer()->input(i)).value_or(0);
    Value* x = y->producer()->input(1 - i);
    if (factor > 0 && std::isfinite(factor) && x->type() == y->type()) {
      scale = binary->fn == BinaryFn::kMul ? scale * factor : scale / factor;
      return x;
    }
  }
  return nullptr;
}

/// Rebuilds a query or key without the scales that were applied to it, and multiplies `scale` by those.
Value* without_scales(Builder& b, Value* x, double& scale, int steps = kMaxSteps) {
  if (steps == 0 || x->producer() == nullptr || x->use_count() > 1) return x;
  if (Value* unscaled = take_scale(x, scale)) return without_scales(b, unscaled, scale, steps - 1);
  const Node& node = *x->producer();
  if (!rearranges(node)) return x;
  Value* operand = without_scales(b, node.input(0), scale, steps - 1);
  return operand == node.input(0) ? x : b.apply(node.op(), {operand});
}

/// The way from the product of queries and keys to the softmax.
struct Scores {
  struct Mask {
    const Node* node;  ///< An addition or a selection.
    size_t operand;    ///< The one that is not the scores.
    double scale;      ///< What the node's result is multiplied by afterwards.
  };

  const Node* product;
  double scale;
  std::vector<Mask> masks;
};

/// `uses` is how many the match accounts for, of x itself.
std::optional<Scores> trace_scores(const Value* x, double scale = 1, int steps = kMaxSteps, size_t uses = 1) {
  const Node* node = x->producer();
  if (node == nullptr || x->use_count() > uses || steps == 0) return std::nullopt;
  if (is_plain_matmul(*node)) return Scores{node, scale, {}};
  if (keeps_matrices(*node)) return trace_scores(node->input(0), scale, steps - 1);
  if (const Value* unscaled = take_scale(x, scale)) return trace_scores(unscaled, scale, steps - 1);

  const bool selects = is<op::Select>(*node);
  if (!selects && !(is<op::Binary>(*node) && node->as<op::Binary>()->fn == BinaryFn::kAdd)) return std::nullopt;
  const size_t first = selects ? 1 : 0;
  for (const auto& [kept, other] : {std::pair(first, first + 1), std::pair(first + 1, first)}) {
    if (selects && !(uniform_value(node->input(other)).value_or(0) * scale <= kShutsOut)) continue;
    if (!are_alike(node->input(kept)->shape(), x->shape())) continue;
    if (std::optional<Scores> scores = trace_scores(node->input(kept), scale, steps - 1)) {
      scores->masks.push_back({node, other, scale});
      return scores;
    }
  }
  return std::nullopt;
}

/// How the leading axes of the products divide into [batch, heads]. Any division is right; the one that the queries
/// came with lets the transposes around the attention cancel.
Shape batch_and_heads(Value* q) {
  Shape leading = leading_axes(q);
  if (leading.size() == 1) {
    if (q->producer() != nullptr && keeps_matrices(*q->producer()) && q->producer()->input(0)->rank() == 4) {
      return leading_axes(q->producer()->input(0));
    }
    return transpose_cancels(q, {1, 0, 2}) ? Shape{1, leading[0]} : Shape{leading[0], 1};
  }
  if (leading.empty()) return {1, 1};
  return {product(std::span(leading).first(leading.size() - 1)), leading.back()};
}

/// Takes a value that broadcasts to [leading..., rows, columns] to one that broadcasts to [batch, heads, rows,
/// columns]. It is expanded along the batch or the heads only if it varies there.
Value* regroup(Builder& b, Value* x, const Shape& leading, const Shape& groups) {
  const int64_t count = std::ssize(leading);
  Shape shape = broadcast_shape(x, count + 2);
  x = b.reshape(x, shape);
  if (are_alike(leading, groups)) return x;
  int64_t split = count;
  while (split > 0 && product(std::span(leading).subspan(split)) != groups[1]) --split;
  const bool separate = product(std::span(leading).subspan(split)) == groups[1];
  const auto is_constant_along = [&](int64_t from, int64_t to) {
    return std::all_of(shape.begin() + from, shape.begin() + to, [](const Dim& size) { return size == 1; });
  };
  const bool one_batch = is_constant_along(0, separate ? split : count);
  const bool one_head = is_constant_along(separate ? split : 0, count);
  for (int64_t axis = 0; axis < count; ++axis) {
    if (!(axis < split ? one_batch : one_head)) shape[axis] = leading[axis];
  }
  return b.reshape(b.expand(x, shape),
                   {one_batch ? 1 : groups[0], one_head ? 1 : groups[1], shape[count], shape.back()});
}

/// What to add to the scaled scores to the same effect as the mask, or null if nothing does.
Value* as_addend(Builder& b, const Scores::Mask& mask, bool is_only_mask) {
  Value* other = mask.node->input(mask.operand);
  if (!is<op::Select>(*mask.node)) return mask.scale == 1 ? other : b.mul(other, mask.scale);
  const double low = *uniform_value(other) * mask.scale;
  // Alone, any value that shuts keys out has the same effect. Beside another mask, it matters which is lower.
  if (low > kSwallowsScores && !is_only_mask) return nullptr;
  Value* shut = b.scalar(other, std::min(low, kSwallowsScores));
  Value* open = b.scalar(other, 0);
  return b.select(mask.node->input(0), mask.operand == 1 ? shut : open, mask.operand == 1 ? open : shut);
}

/// The sum of the masks, or null if they cannot be written as one.
Value* combine_masks(Builder& b, const Scores& scores, const Shape& groups) {
  Value* sum = nullptr;
  for (const Scores::Mask& mask : scores.masks) {
    Value* addend = as_addend(b, mask, scores.masks.size() == 1);
    if (addend == nullptr) return nullptr;
    const Shape leading = leading_axes(mask.node->output());
    addend = regroup(b, addend, leading, groups);
    if (sum != nullptr && is<op::Select>(*mask.node)) {
      // The selection also discards the masks before it.
      Value* condition = regroup(b, mask.node->input(0), leading, groups);
      sum = mask.operand == 1 ? b.select(condition, addend, sum) : b.select(condition, sum, addend);
    } else {
      sum = sum != nullptr ? b.add(sum, addend) : addend;
    }
  }
  return sum;
}

/// Keys or values as [batch, heads or 1, length, size], for a product whose leading axes are `leading`.
Value* with_heads(Builder& b, Value* x, const Shape& leading, const Shape& groups) {
  const Shape own = leading_axes(x);
  if (own == Shape{groups[0], 1} && are_alike(leading, groups)) return x;
  const bool complete = are_alike(own, leading) && product(own) == product(groups);
  return complete ? b.reshape(x, {groups[0], groups[1], x->size(-2), x->size(-1)}) : nullptr;
}

Value* build_attention(Builder& b, const Node& weighing, const Scores& scores, bool zero_masked_rows) {
  const Node& product = *scores.product;
  double scale = scores.scale;
  Value* q = without_scales(b, product.input(0), scale);
  Value* k = without_scales(b, product.input(1), scale);
  Value* v = weighing.input(1);
  if (!product.as<op::MatMul>()->transpose_b) k = b.move_axis(k, -1, -2);
  if (weighing.as<op::MatMul>()->transpose_b) v = b.move_axis(v, -1, -2);

  const Shape groups = batch_and_heads(q);
  k = with_heads(b, k, leading_axes(q), groups);
  v = with_heads(b, v, leading_axes(weighing.input(0)), groups);
  Value* mask = combine_masks(b, scores, groups);
  if (k == nullptr || v == nullptr || k->size(1) != v->size(1) || (mask == nullptr && !scores.masks.empty()) ||
      !std::isnormal(static_cast<float>(scale))) {
    return nullptr;
  }
  q = b.transpose(b.reshape(q, {groups[0], groups[1], q->size(-2), q->size(-1)}), {0, 2, 1, 3});
  Value* result = b.apply(op::Attention{static_cast<float>(scale), true, zero_masked_rows}, {q, k, v, mask});
  return b.reshape(b.transpose(result, {0, 2, 1, 3}), weighing.output()->shape());
}

}  // namespace

Rule fuse_attention() {
  const Capture scores;
  const Capture weights;
  const Capture is_number;
  const Capture sees_a_key;
  const Capture v;
  const auto along_keys = [](const Node& node) {
    const auto* softmax = node.as<op::Softmax>();
    return softmax != nullptr && !softmax->log && softmax->axis == node.output()->rank() - 1;
  };
  const Pattern softmax = weights.is(result_of(along_keys, {scores}));
  // A row that is masked whole is given zeros, either where the softmax is NaN or where no score is above minus
  // infinity.
  const auto any_key = [](const Node& node) {
    const auto* reduce = node.as<op::Reduce>();
    return reduce != nullptr && reduce->fn == op::ReduceFn::kMax && reduce->axes == Ints{node.output()->rank() - 1};
  };
  const Pattern is_open =
      unary(op::UnaryFn::kNot, binary(BinaryFn::kEqual, scores, -std::numeric_limits<double>::infinity()));
  const Pattern zeros = Pattern(0) | shared(node<op::Expand>({0}));
  const Pattern guarded = softmax |
                          node<op::Select>({is_number.is(binary(BinaryFn::kEqual, weights, weights)), softmax, 0}) |
                          node<op::Select>({sees_a_key.is(result_of(any_key, {is_open})), softmax, zeros});
  return {"fuse-attention", result_of(is_plain_matmul, {guarded | result_of(keeps_matrices, {guarded}), v}),
          [=](const Match& m) { return m.root()->dtype() == DType::kF32 && m[v] != m[weights]; },
          [=](Builder& b, const Match& m) {
            const std::optional<Scores> traced =
                trace_scores(m[scores], 1, kMaxSteps, m[sees_a_key] != nullptr ? 2 : 1);
            const bool is_guarded = m[is_number] != nullptr || m[sees_a_key] != nullptr;
            return traced ? build_attention(b, m.node(), *traced, is_guarded) : nullptr;
          }};
}

}  // namespace stretto::passes
