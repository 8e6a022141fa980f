// Operators that rearrange elements.
#include "ir/composites/shapes.h"

#include <algorithm>
#include <array>

#include "base/interrupt.h"
#include "formats/paddle/operators.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/indexing.h"

namespace stretto::paddle {
namespace {

// ---- Reshaping ----

Items reshape(Builder& b, const Call& c) {
  return reshape_inferring(b, c.input("X"), c.vector("ShapeTensor|Shape|shape|dims"), true);
}

Items flatten_range(Builder& b, const Call& c) {
  Value* x = c.input("X");
  if (x->rank() == 0) return b.reshape(x, {1});
  const auto axis = [&](Key key) { return normalize_axis(c.integer(key, 1), x->rank()); };
  return merge_axes(b, x, axis("start_axis"), axis("stop_axis") + 1);
}

Items flatten_to_matrix(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const int64_t axis = c.integer("axis", 1);
  return b.reshape(x, {product(sizes_between(x, 0, axis)), product(sizes_between(x, axis, x->rank()))});
}

/// An axis whose size is not 1 stays.
Items squeeze(Builder& b, const Call& c) {
  Value* x = c.input("X");
  if (x->rank() == 0) return x;
  Ints asked = c.integers("axes");
  for (int64_t& axis : asked) axis = normalize_axis(axis, x->rank());
  // The file shows whether the free sizes among them were 1 at the export. If so, they are taken to be so always.
  const std::optional<Ints>& declared = c.declared_result().shape;
  const bool all_go = !asked.empty() && declared && x->rank() - std::ssize(*declared) == std::ssize(asked);
  Ints axes;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if ((!asked.empty() && !contains(asked, axis)) || provably_different(x->size(axis), 1)) continue;
    if (all_go || b.assume_constant(is_equal(x->size(axis), 1), "whether an axis is squeezed") != 0)
      axes.push_back(axis);
  }
  return b.squeeze(x, axes);
}

/// One axis after another, so that each counts in the result so far.
Items unsqueeze(Builder& b, const Call& c) {
  Shape shape = c.input("X")->shape();
  for (const int64_t axis : c.integers("axes|AxesTensorList|AxesTensor")) {
    check_interrupt();
    shape.insert(shape.begin() + normalize_axis(axis, std::ssize(shape) + 1), 1);
  }
  return b.reshape(c.input("X"), std::move(shape));
}

Items transpose(Builder& b, const Call& c) { return b.transpose(c.input("X"), c.integers("axis|perm")); }

// ---- Joining and parting ----

Items concat(Builder& b, const Call& c) {
  Values parts = c.inputs("X");
  // An empty part need not fit the others.
  Values filled;
  std::ranges::copy_if(parts, std::back_inserter(filled), [](const Value* x) { return product(x->shape()) != 0; });
  if (!filled.empty()) parts = std::move(filled);
  return b.concat(std::move(parts), c.integer("AxisTensor|axis", 0));
}

Items stack_all(Builder& b, const Call& c) {
  Values parts = c.inputs("X");
  // Sizes from several sources may differ in type, and in whether they are scalars.
  for (Value*& part : parts) {
    if (product(part->shape()) == 1) part = b.reshape(b.cast(part, parts[0]->dtype()), parts[0]->shape());
  }
  return stack(b, std::move(parts), c.integer("axis", 0));
}

/// No real model comes near it, and it keeps a damaged one from filling the memory.
int64_t bounded_parts(int64_t count) {
  constexpr int64_t kMostParts = 1 << 16;
  if (count > kMostParts) throw over_limit("cannot split a tensor into {} parts", count);
  return count;
}

Items split_parts(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const int64_t axis = c.integer("AxisTensor|axis", 0);
  if (const int64_t count = c.integer("num", 0); count > 0 && !c.has("SectionsTensorList")) {
    return {split(b, x, axis, Shape(bounded_parts(count), floor_div(x->size(axis), count)))};
  }
  Shape sizes = c.sizes("SectionsTensorList|sections");
  if (const auto rest = std::ranges::find(sizes, Dim(-1)); rest != sizes.end()) {
    Dim left = x->size(axis) - 1;
    for (const Dim& size : sizes) left = left - size;
    *rest = left;
  }
  return {split(b, x, axis, sizes)};
}

Items unstack(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const int64_t axis = c.integer("axis", 0);
  const int64_t given = c.integer("num", 0);
  const int64_t count = given > 0 ? given : b.assume_constant(x->size(axis), "the number of parts");
  Values parts = split(b, x, axis, Shape(bounded_parts(count), 1));
  for (Value*& part : parts) part = b.squeeze(part, {axis});
  return {parts};
}

// ---- Repeating ----

/// A size of -1 keeps that of x.
Items expand(Builder& b, const Call& c) {
  Value* x = c.input("X");
  Shape shape = c.has("Y") ? c.input("Y")->shape() : c.sizes("Shape|expand_shapes_tensor|shape|target_shape");
  for (int64_t back = 1; back <= std::min(x->rank(), std::ssize(shape)); ++back) {
    Dim& size = *(shape.end() - back);
    if (!is_natural(b, size)) size = select(is_less(size, 0), x->size(-back), size);
  }
  return b.expand(x, std::move(shape));
}

Items broadcast_all(Builder& b, const Call& c) {
  Values tensors = c.inputs("X");
  Shape shape;
  for (const Value* x : tensors) shape = broadcast(shape, x->shape());
  for (Value*& x : tensors) x = b.expand(x, shape);
  return {tensors};
}

Items broadcast_shapes(Builder& b, const Call& c) {
  return b.sizes(broadcast(c.sizes("X", true), c.sizes("Y", true)), c.input("X")->dtype());
}

Items tile_whole(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const Shape repeats =
      c.sizes("RepeatTimes|repeat_times_tensor|repeat_times|ExpandTimes|expand_times_tensor|expand_times", true);
  const int64_t rank = std::max(x->rank(), std::ssize(repeats));
  return tile(b, b.reshape(x, joined(Shape(rank - x->rank(), 1), x->shape())),
              joined(Shape(rank - std::ssize(repeats), 1), repeats));
}

Items tile_to_match(Builder& b, const Call& c) {
  Value* x = c.input("X");
  Shape repeats;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    repeats.push_back(floor_div(c.input("target_tensor")->size(axis), max(x->size(axis), 1)));
  }
  return tile(b, x, repeats);
}

// ---- Moving ----

Items reverse(Builder& b, const Call& c) {
  Value* x = c.input("X");
  for (const int64_t axis : c.integers("axis")) x = flip(b, x, axis);
  return x;
}

Items roll(Builder& b, const Call& c) {
  const Shape shifts = c.sizes("ShiftsTensor|shifts");
  Ints axes = c.integers("axis");
  Value* x = c.input("X");
  if (axes.empty()) {
    x = merge_axes(b, x, 0, x->rank());
    axes = {0};
  }
  if (shifts.size() != axes.size()) throw invalid("there are {} shifts for {} axes", shifts.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = x->size(axes[i]);
    const Dim moved = shifts[i] - floor_div(shifts[i], max(size, 1)) * size;
    const Values parts = split(b, x, axes[i], {size - moved, moved});
    x = b.concat({parts[1], parts[0]}, axes[i]);
  }
  return b.reshape(x, c.input("X")->shape());
}

Items pixel_shuffle(Builder& b, const Call& c) {
  Value* x = to_image(b, c, c.input("X"));
  return from_image(b, c, depth_to_space(b, x, c.integer("upscale_factor"), BlockOrder::kChannelsFirst));
}

Items pixel_unshuffle(Builder& b, const Call& c) {
  Value* x = to_image(b, c, c.input("X"));
  return from_image(b, c, space_to_depth(b, x, c.integer("downscale_factor"), BlockOrder::kChannelsFirst));
}

Items shuffle_channels(Builder& b, const Call& c) {
  Value* x = to_image(b, c, c.input("X"));
  const int64_t groups = c.integer("groups|group", 1);
  if (groups < 1) throw invalid("cannot shuffle {} groups", groups);
  Value* grouped = split_axis(b, x, -1, {groups, floor_div(x->size(-1), groups)});
  return from_image(b, c, b.reshape(b.move_axis(grouped, -2, -1), x->shape()));
}

/// Some channels come from the frame before, and as many from the frame after.
Items temporal_shift(Builder& b, const Call& c) {
  Value* x = to_image(b, c, c.input("X"));
  const int64_t frames = c.integer("seg_num");
  if (frames < 1) throw invalid("a clip cannot have {} frames", frames);
  const int64_t channels = b.assume_constant(x->size(-1), "the number of channels");
  const float share = static_cast<float>(channels) * c.real("shift_ratio", 0.25F);
  const Dim first = convert<int64_t>(share);
  const Dim both = convert<int64_t>(2 * share);
  Values parts = split(b, split_axis(b, x, 0, {floor_div(x->size(0), frames), frames}), -1,
                       {first, both - first, channels - both});
  parts[0] = b.slice(pad_axis(b, parts[0], 1, 1, 0), 1, 0, frames);
  parts[1] = b.slice(pad_axis(b, parts[1], 1, 0, 1), 1, 1, frames);
  return from_image(b, c, b.reshape(b.concat(parts, -1), x->shape()));
}

// ---- Padding ----

/// The paddings have a pair for each of `count` axes from `first` on, or, going `backwards`, from `first` down.
Items pad_pairs(Builder& b, const Call& c, int64_t count, int64_t first, bool backwards) {
  using enum op::PadMode;
  const Shape amounts = c.sizes("Paddings|paddings");
  if (std::ssize(amounts) != 2 * count) throw invalid("the paddings {} do not suit {} axes", to_string(amounts), count);
  Value* x = c.input("X");
  op::Pad pad{Shape(x->rank(), 0), Shape(x->rank(), 0)};
  pad.mode = c.choice<op::PadMode>(
      "mode",
      {{"constant", kConstant}, {"reflect", kReflect}, {"replicate", kEdge}, {"edge", kEdge}, {"circular", kWrap}});
  for (int64_t pair = 0; pair < count; ++pair) {
    const int64_t axis = normalize_axis(backwards ? first - pair : first + pair, x->rank());
    pad.before[axis] = amounts[2 * pair];
    pad.after[axis] = amounts[(2 * pair) + 1];
  }
  Value* fill = pad.mode == kConstant ? c.scalar("pad_value|value", x->dtype(), 0) : nullptr;
  return b.apply(std::move(pad), {x, fill});
}

Items pad(Builder& b, const Call& c) { return pad_pairs(b, c, c.input("X")->rank(), 0, false); }

Items pad2d(Builder& b, const Call& c) { return pad_pairs(b, c, 2, is_channels_last(c) ? 1 : 2, false); }

Items pad3d(Builder& b, const Call& c) { return pad_pairs(b, c, 3, is_channels_last(c) ? 3 : 4, true); }

constexpr auto kOperators = std::to_array<Operator>({
    {"broadcast_tensors", "broadcast_tensors", "X -> Out", broadcast_all},
    {"channel_shuffle shuffle_channel", "channel_shuffle shuffle_channel", "X -> Out", shuffle_channels},
    {"concat", "concat", "X AxisTensor -> Out", concat},
    {"expand_as", "", "X -> Out", tile_to_match},
    {"expand_as_v2", "expand_as", "X Y -> Out", expand},
    {"expand_v2", "expand", "X Shape -> Out", expand},
    {"flatten flatten2", "", "X -> Out", flatten_to_matrix},
    {"flatten_contiguous_range", "flatten", "X -> Out", flatten_range},
    {"flip reverse", "flip reverse", "X axis -> Out", reverse},
    {"pad", "pad", "X pad_value -> Out", pad},
    {"pad2d", "", "X -> Out", pad2d},
    {"pad3d", "pad3d", "X Paddings -> Out", pad3d},
    {"pixel_shuffle", "pixel_shuffle", "X -> Out", pixel_shuffle},
    {"pixel_unshuffle", "pixel_unshuffle", "X -> Out", pixel_unshuffle},
    {"reshape reshape2", "reshape legacy_reshape view_shape", "X Shape -> Out", reshape},
    {"roll", "roll", "X ShiftsTensor -> Out", roll},
    {"", "shape_broadcast", "X Y -> Out", broadcast_shapes},
    {"split", "split", "X sections AxisTensor -> Out", split_parts},
    {"", "split_with_num", "X AxisTensor -> Out", split_parts},
    {"squeeze squeeze2", "squeeze", "X axes -> Out", squeeze},
    {"stack", "stack", "X -> Y", stack_all},
    {"temporal_shift", "temporal_shift", "X -> Out", temporal_shift},
    {"tile expand", "tile", "X RepeatTimes -> Out", tile_whole},
    {"transpose transpose2", "transpose", "X -> Out", transpose},
    {"unbind", "unbind", "X -> Out", unstack},
    {"unsqueeze unsqueeze2", "unsqueeze", "X axes -> Out", unsqueeze},
    {"unstack", "unstack", "X -> Y", unstack},
});

}  // namespace

Operators shape_operators() { return kOperators; }

}  // namespace stretto::paddle
