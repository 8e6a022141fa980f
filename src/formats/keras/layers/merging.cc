// Layers that join several inputs, and their masks.
#include <algorithm>
#include <array>

#include "formats/keras/shared.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

using op::BinaryFn;

// Before this, a step is padding if it is so in any input. Since, only if it is so in all, and products, minima and
// maxima leave out the inputs in which it is.
constexpr Version kUnitesMasks{3, 4};

bool has_mask(const Flow& flow) { return flow.mask != nullptr; }

/// In one type, and of one rank: missing axes are added behind the batch.
Flows aligned_inputs(Builder& b, const Call& call, bool aligns_ranks = true) {
  Flows inputs = call.flows();
  Item::List items;
  int64_t rank = 0;
  for (const Flow& input : inputs) {
    items.push_back(argument(input.value));
    rank = std::max(rank, input.value->rank());
  }
  const Values values = call.promoted(Item(std::move(items)));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool lacks_axes = aligns_ranks && values[i]->rank() > 0;
    inputs[i].value = lacks_axes ? b.unsqueeze(values[i], iota(1, 1 + rank - values[i]->rank())) : values[i];
  }
  return inputs;
}

Value* merge_masks(Builder& b, const Call& call, const Flows& inputs) {
  const bool unites = call.since(kUnitesMasks);
  if (unites && !std::ranges::all_of(inputs, has_mask)) return nullptr;
  Value* merged = nullptr;
  for (const Flow& input : inputs) {
    if (!has_mask(input)) continue;
    merged = merged != nullptr ? b.binary(unites ? BinaryFn::kOr : BinaryFn::kAnd, merged, input.mask) : input.mask;
  }
  return merged;
}

template <BinaryFn Fn>
Results merge(Builder& b, const Call& call) {
  const Flows inputs = aligned_inputs(b, call);
  const bool skips_padding = call.since(kUnitesMasks) && Fn != BinaryFn::kAdd && Fn != BinaryFn::kSub;
  Flow total = inputs[0];
  for (const Flow& input : std::span(inputs).subspan(1)) {
    Value* both = b.binary(Fn, total.value, input.value);
    if (skips_padding && has_mask(input)) both = b.select(align_mask(b, input.mask, both->rank()), both, total.value);
    if (skips_padding && has_mask(total)) {
      Value* own = align_mask(b, total.mask, both->rank());
      // Where both are padding, the first stands.
      Value* other =
          has_mask(input) ? b.select(align_mask(b, input.mask, both->rank()), input.value, total.value) : input.value;
      both = b.select(own, both, other);
    }
    total = {both, has_mask(total) && has_mask(input) ? b.binary(BinaryFn::kOr, total.mask, input.mask) : nullptr};
  }
  Value* mask = merge_masks(b, call, inputs);
  return Flow{skips_padding && Fn == BinaryFn::kMul ? masked(b, total.value, mask) : total.value, mask};
}

Results average(Builder& b, const Call& call) {
  const Flow sum = merge<BinaryFn::kAdd>(b, call).at(0);
  return Flow{b.div(b.cast(sum.value, call.dtype()), static_cast<double>(call.flows().size())), sum.mask};
}

Results concatenate(Builder& b, const Call& call) {
  const Flows inputs = aligned_inputs(b, call, false);
  const int64_t rank = inputs[0].value->rank();
  const int64_t axis = normalize_axis(call["axis"].integer(-1), rank);
  Values values;
  for (const Flow& input : inputs) values.push_back(input.value);
  if (std::ranges::none_of(inputs, has_mask)) return b.concat(values, axis);

  Values masks;
  for (const Flow& input : inputs) {
    Value* mask = has_mask(input) ? align_mask(b, input.mask, rank) : b.scalar(DType::kBool, 1);
    // The features all share one mask, so one of each input will do.
    masks.push_back(
        b.expand(mask, joined(sizes_between(input.value, 0, rank - 1), {mask->rank() > 0 ? mask->size(-1) : 1})));
  }
  const op::ReduceFn any_or_all = call.since(kUnitesMasks) ? op::ReduceFn::kMax : op::ReduceFn::kMin;
  return Flow{b.concat(values, axis), b.reduce(any_or_all, b.concat(masks, axis), {-1}, false)};
}

/// Each sample's product over one axis of each input. The other axes of the first, then of the second, remain.
Results dot(Builder& b, const Call& call) {
  const Flows inputs = aligned_inputs(b, call, false);
  const Ints axes = call["axes"].integers(2);
  if (inputs.size() != 2 || axes.size() != 2) throw invalid("it takes two inputs, and an axis for each");
  Values sides;
  Shape shape{inputs[0].value->size(0)};
  for (size_t i = 0; i < 2; ++i) {
    Value* x = b.move_axis(inputs[i].value, axes[i], -1);
    if (call["normalize"].flag()) x = unit_length(b, x, {-1}, call.since(kKeras3) ? 1e-14 : 1e-12);
    shape = joined(std::move(shape), sizes_between(x, 1, x->rank() - 1));
    sides.push_back(merge_axes(b, x, 1, x->rank() - 1));
  }
  if (shape.size() == 1) shape.emplace_back(1);
  return b.reshape(b.apply(op::MatMul{true}, sides), shape);
}

/// Keras 2.0 and 2.1 still had this one layer for all of the above.
Results merge_by_mode(Builder& b, const Call& call) {
  if (call["mode_type"].text("raw") != "raw") throw unsupported("it is Python code; exporting a SavedModel works");
  return call.choice<Converter>("mode", {{"sum", merge<BinaryFn::kAdd>},
                                         {"mul", merge<BinaryFn::kMul>},
                                         {"max", merge<BinaryFn::kMax>},
                                         {"ave", average},
                                         {"concat", concatenate},
                                         {"dot", dot}})(b, call);
}

constexpr auto kLayers = std::to_array<Definition>({
    {"Add", merge<BinaryFn::kAdd>, "inputs"},
    {"Subtract", merge<BinaryFn::kSub>, "inputs"},
    {"Multiply", merge<BinaryFn::kMul>, "inputs"},
    {"Maximum", merge<BinaryFn::kMax>, "inputs"},
    {"Minimum", merge<BinaryFn::kMin>, "inputs"},
    {"Average", average, "inputs"},
    {"Concatenate", concatenate, "inputs axis"},
    {"Dot", dot, "inputs axes normalize"},
    {"Merge", merge_by_mode, "inputs mode mode_type axis|concat_axis axes|dot_axes ..."},
});

}  // namespace

Definitions merging_layers() { return kLayers; }

}  // namespace stretto::keras
