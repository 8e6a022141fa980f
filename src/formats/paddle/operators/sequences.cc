// The operators of Paddle 1 on sequences that a LoD describes.
#include <array>
#include <limits>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/rows.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

using op::ScatterFn;

Sequences sequences_of(Builder& b, const Call& c, Key key = "X") { return {b, c.lod(key), c.input(key)->size(0)}; }

/// [rows, ...] -> [sequences, ...]: the sum or the maximum of each.
Value* fold_rows(Builder& b, ScatterFn fn, Value* x, const Sequences& sequences) {
  const double neutral = fn == ScatterFn::kMax ? -std::numeric_limits<double>::infinity() : 0;
  Value* blank = b.full(x->dtype(), joined({sequences.count()}, sizes_between(x, 1, x->rank())), neutral);
  return b.apply(op::ScatterNd{fn}, {blank, b.unsqueeze(sequences.owners(), {1}), x});
}

Items pool(Builder& b, const Call& c) {
  enum class Kind { kAverage, kSum, kRoot, kMax, kFirst, kLast };
  using enum Kind;
  const auto kind = c.choice<Kind>(
      "pooltype",
      {{"AVERAGE", kAverage}, {"SUM", kSum}, {"SQRT", kRoot}, {"MAX", kMax}, {"FIRST", kFirst}, {"LAST", kLast}});
  Value* x = c.input("X");
  const Sequences sequences = sequences_of(b, c);
  Value* lengths = align_to_axis(b, b.cast(sequences.lengths(), x->dtype()), 0, x->rank());
  Value* y = nullptr;
  if (kind == kFirst || kind == kLast) {
    Value* rows = kind == kFirst ? sequences.starts() : b.sub(b.add(sequences.starts(), sequences.lengths()), 1);
    y = b.gather(pad_axis(b, x, 0, 0, 1), rows, 0);  // An empty sequence may start past the last row.
  } else {
    y = fold_rows(b, kind == kMax ? ScatterFn::kMax : ScatterFn::kAdd, x, sequences);
  }
  if (kind == kAverage || kind == kRoot) y = b.div(y, kind == kRoot ? b.sqrt(lengths) : lengths);
  return b.select(b.equal(lengths, 0), c.scalar("pad_value", x->dtype(), 0), y);
}

Items softmax(Builder& b, const Call& c) {
  const Sequences sequences = sequences_of(b, c);
  const auto overall = [&](ScatterFn fn, Value* y) {
    return b.gather(fold_rows(b, fn, y, sequences), sequences.owners(), 0);
  };
  Value* powers = b.exp(b.sub(c.input("X"), overall(ScatterFn::kMax, c.input("X"))));
  return {Dense(b.div(powers, overall(ScatterFn::kAdd, powers)), c.lod("X"))};
}

/// Each row is joined with its neighbours in its sequence, or with zeros, and multiplied by the filter.
Items convolve(Builder& b, const Call& c) {
  if (c.flag("paddingTrainable")) throw unsupported("trainable padding is not supported");
  if (c.integer("contextStride", 1) != 1) throw unsupported("a stride other than 1 is not supported");
  Value* x = c.input("X");
  const Sequences sequences = sequences_of(b, c);
  Value* shifts = b.add(b.iota(c.integer("contextLength")), c.scalar("contextStart", DType::kI64, 0));
  Value* steps = b.add(b.unsqueeze(sequences.steps(), {1}), shifts);
  Value* lengths = b.unsqueeze(b.gather(sequences.lengths(), sequences.owners(), 0), {1});
  Value* rows = b.select(b.min(b.less_equal(0, steps), b.less(steps, lengths)),
                         b.add(positions(b, x->size(0), 0, 2), shifts), b.size(x->size(0)));
  Value* context = merge_axes(b, b.gather(pad_axis(b, x, 0, 0, 1), rows, 0), 1, 3);
  return {Dense(b.matmul(context, c.input("Filter")), c.lod("X"))};
}

Items reverse(Builder& b, const Call& c) {
  const Sequences sequences = sequences_of(b, c);
  Value* last_rows = b.sub(b.add(sequences.starts(), sequences.lengths()), 1);
  return {Dense(b.gather(c.input("X"), b.sub(b.gather(last_rows, sequences.owners(), 0), sequences.steps()), 0),
                c.lod("X"))};
}

/// Row i of X is repeated for each row of Y's sequence i.
Items expand(Builder& b, const Call& c) {
  const Item x = c.item("X");
  const bool has_own_lod = std::holds_alternative<Dense>(x) && std::get<Dense>(x).lod != nullptr;
  if (c.kind() == "sequence_expand" && has_own_lod) throw unsupported("an input \"X\" with a LoD is not supported");
  Value* y = b.gather(c.input("X"), sequences_of(b, c, "Y").owners(), 0);
  return {Dense(y, c.kind() == "sequence_expand" ? nullptr : c.lod("Y"))};
}

Items reshape(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const int64_t width = c.integer("new_dim");
  Value* y = reshape_inferring(b, x, Shape{-1, width});
  return {Dense(y, b.div(b.mul(c.lod("X"), b.size(x->size(1))), b.size(width)))};
}

Items pad(Builder& b, const Call& c) {
  const Sequences sequences = sequences_of(b, c);
  const int64_t length = c.integer("padded_length", -1);
  return {sequences.pad(c.input("X"), length >= 0 ? length : sequences.longest(), c.input("PadValue")),
          sequences.lengths()};
}

Items unpad(Builder& b, const Call& c) {
  Value* lod = offsets_of(b, c.vector("Length"));
  const Dim rows = b.read_sizes(slice_at(b, lod, 0, lod->size(0) - 1), true).at(0);
  Value* y = Sequences(b, lod, rows).unpad(c.input("X"));
  return {Dense(y->rank() == 1 ? b.unsqueeze(y, {1}) : y, lod)};
}

Items reset_lod(Builder& /*b*/, const Call& c) {
  const Item source = c.item("Y");
  const bool has_lod = std::holds_alternative<Dense>(source) && std::get<Dense>(source).lod != nullptr;
  return {Dense(c.input("X"), has_lod ? c.lod("Y") : c.vector("Y|target_lod"))};
}

// ---- Greedy CTC decoding ----

/// bool: the tokens that are no blanks, and, if repeats merge, start a run. They run along the last axis, and `steps`
/// is each one's position in its sequence.
Value* kept_tokens(Builder& b, const Call& c, Value* tokens, Value* steps) {
  Value* kept = b.logical_not(b.equal(tokens, c.scalar("blank", tokens->dtype(), 0)));
  if (!c.flag("merge_repeated", true)) return kept;
  Value* previous = b.slice(pad_axis(b, tokens, -1, 1, 0), -1, 0, tokens->size(-1));
  return b.min(kept, b.max(b.equal(steps, 0), b.logical_not(b.equal(tokens, previous))));
}

Items align_padded(Builder& b, const Call& c) {
  Value* tokens = c.input("Input");
  Value* steps = b.iota(tokens->size(1));
  Value* kept = b.min(kept_tokens(b, c, tokens, steps), b.less(steps, b.unsqueeze(c.vector("InputLength"), {1})));
  Value* counts = b.cast(kept, DType::kI64);
  // One more column catches the tokens that are dropped.
  Value* targets = b.select(kept, cumulative(b, op::ReduceFn::kSum, counts, 1, true, false), b.size(tokens->size(1)));
  Value* blank = b.expand(c.scalar("padding_value", tokens->dtype(), 0), {tokens->size(0), tokens->size(1) + 1});
  return {b.slice(b.apply(op::ScatterElements{1}, {blank, targets, tokens}), 1, 0, tokens->size(1)),
          b.cast(b.reduce(op::ReduceFn::kSum, counts, {1}), tokens->dtype())};
}

Items align(Builder& b, const Call& c) {
  if (c.has("InputLength")) return align_padded(b, c);
  Value* tokens = c.vector("Input", c.input("Input")->dtype());
  Value* kept = kept_tokens(b, c, tokens, sequences_of(b, c, "Input").steps());
  Value* lod = b.gather(offsets_of(b, b.cast(kept, DType::kI64)), c.lod("Input"), 0);
  Value* y = compress(b, tokens, kept, 0);
  // Where nothing is left, Paddle gives a lone -1.
  return {Dense(b.unsqueeze(pad_axis(b, y, 0, 0, max(1 - y->size(0), 0), b.scalar(y, -1)), {1}), lod)};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ctc_align", "ctc_align", "Input InputLength -> Output OutputLength", align, LodUse::kMakes},
    {"lod_reset", "lod_reset", "X Y -> Out", reset_lod, LodUse::kMakes},
    {"sequence_conv", "", "X -> Out", convolve, LodUse::kMakes},
    {"sequence_expand sequence_expand_as", "", "X Y -> Out", expand, LodUse::kMakes},
    {"sequence_pad", "", "X -> Out Length", pad, LodUse::kConsumes},
    {"sequence_pool", "", "X -> Out", pool, LodUse::kConsumes},
    {"sequence_reshape", "", "X -> Out", reshape, LodUse::kMakes},
    {"sequence_reverse", "", "X -> Y", reverse, LodUse::kMakes},
    {"sequence_softmax", "", "X -> Out", softmax, LodUse::kMakes},
    {"sequence_unpad", "", "X -> Out", unpad, LodUse::kMakes},
});

}  // namespace

Operators sequence_operators() { return kOperators; }

}  // namespace stretto::paddle
