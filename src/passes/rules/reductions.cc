// Recognises the operators that are spelled out with reductions: softmax, norms and embedding bags.
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

using enum op::UnaryFn;
using op::ReduceFn;

Pattern quotient(const Pattern& a, const Pattern& b) { return a / b | a * unary(kReciprocal, b); }

/// Whether both reductions are along the same single axis. The first may be missing from the match.
bool share_one_axis(const Match& m, const Capture& first, const Capture& second) {
  const Ints& axes = m.op<op::Reduce>(second).axes;
  return axes.size() == 1 && (m[first] == nullptr || m.op<op::Reduce>(first).axes == axes);
}

// exp(x - max(x)) / sum(exp(x - max(x)))  ->  softmax(x), and likewise for its logarithm
Rule fuse_softmax() {
  const Capture x;
  const Capture top;
  const Capture sum;
  const Pattern shifted = (x - top.is(reduce(ReduceFn::kMax, x))) | x;
  const Capture numerator;
  const Pattern exponent = numerator.is(shifted);
  const Pattern normaliser = sum.is(reduce(ReduceFn::kSum, unary(kExp, numerator)));
  return {"fuse-softmax", quotient(unary(kExp, exponent), normaliser) | (exponent - unary(kLog, normaliser)),
          [=](const Match& m) { return share_one_axis(m, top, sum); },
          [=](Builder& b, const Match& m) {
            return b.softmax(m[x], m.op<op::Reduce>(sum).axes[0], m.op<op::Binary>().fn == op::BinaryFn::kSub);
          }};
}

// d / sqrt(mean(d * d) + epsilon), where d is x - mean(x) or just x  ->  layer_norm(x)
Rule fuse_layer_norm() {
  const Capture x;
  const Capture d;
  const Capture mean;
  const Capture variance;
  const Capture epsilon;
  const Pattern deviation = unary(kSqrt, variance.is(reduce(ReduceFn::kMean, d * d)) + epsilon);
  return {"fuse-layer-norm", quotient(d.is((x - mean.is(reduce(ReduceFn::kMean, x))) | x), deviation),
          [=](const Match& m) { return share_one_axis(m, mean, variance) && float_attribute(m[epsilon]).has_value(); },
          [=](Builder& b, const Match& m) {
            const int64_t axis = m.op<op::Reduce>(variance).axes[0];
            const op::LayerNorm norm{*float_attribute(m[epsilon]), m[mean] != nullptr};
            return b.move_axis(b.apply(norm, {b.move_axis(m[x], axis, -1)}), -1, axis);
          }};
}

// PyTorch exports a group norm as a norm of [N, C, spatial...] reshaped to [N, groups, rest], and reshaped back.
Rule fuse_group_norm() {
  const Capture grouped;
  const Capture norm;
  return {"fuse-group-norm", node<op::Reshape>({norm.is(node<op::LayerNorm>({grouped.is(any<op::Reshape>())}))}),
          [=](const Match& m) {
            if (!m.op<op::LayerNorm>(norm).center || m[grouped]->rank() != 3 || m.root()->rank() < 3) return false;
            const Dim& groups = m[grouped]->size(1);
            const Dim& channels = m.root()->size(1);
            // With as many groups as channels, this is as likely a layer norm over several axes, and best left as one.
            return m.root()->size(0) == m[grouped]->size(0) && groups.is_constant() && channels.is_constant() &&
                   groups != 0 && channels.value() % groups.value() == 0 && channels != groups;
          },
          [=](Builder& b, const Match& m) {
            b.set_origin(m[norm]->producer()->origin());
            const op::GroupNorm fused{m[grouped]->size(1).value(), m.op<op::LayerNorm>(norm).epsilon};
            return b.to_channels_first(b.apply(fused, {b.to_channels_last(b.reshape(m[grouped], m.root()->shape()))}));
          }};
}

// reduce(gather(table, indices)) along the last axis of the indices  ->  embedding_bag(table, indices)
Rule fuse_embedding_bag() {
  const Capture rows;
  const Capture table;
  const Capture indices;
  return {"fuse-embedding-bag", node<op::Reduce>({rows.is(node<op::Gather>({table, indices}))}),
          [=](const Match& m) {
            const auto& reduction = m.op<op::Reduce>();
            return m[table]->rank() == 2 && is_float(m[table]->dtype()) && m.op<op::Gather>(rows).axis == 0 &&
                   reduction.axes == Ints{m[indices]->rank() - 1} && reduction.fn != ReduceFn::kProd;
          },
          [=](Builder& b, const Match& m) {
            b.set_origin(m[rows]->producer()->origin());
            return b.unsqueeze(b.apply(op::EmbeddingBag{m.op<op::Reduce>().fn}, {m[table], m[indices]}), {-2});
          }};
}

}  // namespace

Rules reduction_rules() { return {fuse_softmax(), fuse_layer_norm(), fuse_group_norm(), fuse_embedding_bag()}; }

}  // namespace stretto::passes
