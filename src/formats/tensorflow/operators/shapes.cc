// Operators that tell shapes, make tensors of a shape, and rearrange elements.
#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/tensorflow/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

// Each part is a node of its own.
constexpr int64_t kMaxParts = 1 << 16;

Items shapes_of(Builder& b, const Call& node) {
  Items shapes;
  for (const Value* x : node.inputs()) shapes.emplace_back(b.sizes(x->shape(), node.dtype("out_type", DType::kI32)));
  return shapes;
}

Items size_of_all(Builder& b, const Call& node) {
  return b.size(product(node.input(0)->shape()), node.dtype("out_type", DType::kI32));
}

/// What the model promises may settle a size that is otherwise known only in a run.
Items ensure_shape(Builder& b, const Call& node) {
  const DeclaredShape promised = node.shape("shape");
  if (!promised) return node.input(0);
  Shape shape = node.input(0, std::ssize(*promised))->shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*promised)[axis] >= 0) shape[axis] = (*promised)[axis];
  }
  if (provably_different(shape, node.input(0)->shape())) {
    throw invalid("the shape {} is not {}", to_string(node.input(0)->shape()), to_string(*promised));
  }
  return b.reshape(node.input(0), shape);
}

Items broadcast_shapes(Builder& b, const Call& node) {
  return b.sizes(broadcast(node.sizes(0), node.sizes(1)), node.input(0)->dtype());
}

Items linear_space(Builder& b, const Call& node) {
  Value* start = node.scalar(0);
  const Dim count = node.size(2);
  Value* step = b.div(b.sub(node.scalar(1), start), b.size(max(count - 1, 1), start->dtype()));
  return b.add(start, b.mul(b.cast(b.iota(count), start->dtype()), step));
}

Items squeeze(Builder& b, const Call& node) {
  Value* x = node.input(0);
  Ints axes = node.integers("squeeze_dims");
  if (!axes.empty()) return b.squeeze(x, axes);
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (b.assume_constant(is_equal(x->size(axis), 1), "which axes Squeeze removes") != 0) axes.push_back(axis);
  }
  return b.squeeze(x, axes);
}

int64_t part_count(int64_t count) {
  if (count < 0 || count > kMaxParts) throw invalid("cannot make {} parts", count);
  return count;
}

Items unpack(Builder& b, const Call& node) {
  const int64_t axis = node.integer("axis", 0);
  Value* x = node.input(0);
  const int64_t count =
      part_count(node.has("num") ? node.integer("num") : b.assume_constant(x->size(axis), "the number of parts"));
  Items parts;
  for (Value* part : split(b, split_axis(b, x, axis, {count}), axis, Shape(count, 1))) {
    parts.emplace_back(b.squeeze(part, {axis}));
  }
  return parts;
}

Items split_equally(Builder& b, const Call& node) {
  const int64_t axis = node.fixed_integer(0);
  const int64_t count = part_count(node.integer("num_split"));
  const Dim size = floor_div(node.input(1)->size(axis), std::max<int64_t>(count, 1));
  return split(b, split_axis(b, node.input(1), axis, {size * count}), axis, Shape(count, size));
}

Items split_by_sizes(Builder& b, const Call& node) {
  const int64_t axis = node.fixed_integer(2);
  Shape sizes = node.sizes(1, false);
  Dim rest = node.input(0)->size(axis);
  for (const Dim& size : sizes) rest = rest - (is_natural(b, size) ? size : max(size, 0));
  for (Dim& size : sizes) size = is_natural(b, size) ? size : select(is_less(size, 0), rest, size);
  return split(b, node.input(0), axis, sizes);
}

Items reverse(Builder& b, const Call& node) {
  Value* x = node.input(0);
  for (const int64_t axis : node.fixed_integers(1)) x = flip(b, x, axis);
  return x;
}

Items roll(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const Shape shifts = node.sizes(1, false);
  const Ints axes = node.fixed_integers(2);
  if (shifts.size() != axes.size()) throw invalid("there are {} shifts for {} axes", shifts.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = x->size(axes[i]);
    const Dim period = max(size, 1);
    const Dim shift = shifts[i] - floor_div(shifts[i], period) * period;
    const Values parts = split(b, x, axes[i], {size - shift, shift});
    x = b.concat({parts[1], parts[0]}, axes[i]);
  }
  return x;
}

/// From pairs of amounts for `count` axes, the first of which is `first`.
op::Pad to_padding(const Shape& pairs, const Value* x, int64_t first, int64_t count) {
  if (std::ssize(pairs) != 2 * count || first + count > x->rank()) {
    throw invalid("the paddings {} do not suit the shape {}", to_string(pairs), to_string(x->shape()));
  }
  op::Pad pad{Shape(x->rank(), 0), Shape(x->rank(), 0)};
  for (int64_t i = 0; i < count; ++i) {
    pad.before[first + i] = pairs[2 * i];
    pad.after[first + i] = pairs[(2 * i) + 1];
  }
  return pad;
}

Items pad(Builder& b, const Call& node) {
  Value* x = node.input(0);
  return b.apply(to_padding(node.sizes(1), x, 0, x->rank()), {x, node.input_count() > 2 ? node.scalar(2) : nullptr});
}

Items pad_less_crops(Builder& b, const Call& node) {
  const Shape amounts = b.read_sizes(b.sub(node.input(1), b.cast(node.input(2), node.input(1)->dtype())));
  return b.apply(to_padding(amounts, node.input(0), 1, std::ssize(amounts) / 2), {node.input(0)});
}

/// The two operators for images have one block size as an attribute, and the general ones a list as input 1.
std::pair<Shape, Shape> blocks_and_borders(const Call& node) {
  const bool general = node.kind().ends_with("ND");
  const Ints blocks = general ? node.fixed_integers(1) : Ints(2, node.integer("block_size"));
  if (std::ranges::any_of(blocks, [](int64_t size) { return size < 1; })) {
    throw invalid("the block {} is not positive", to_string(blocks));
  }
  return {to_shape(blocks), node.sizes(general ? 2 : 1)};
}

/// Takes [batch, places, block, places, block..., rest...] to [block..., batch, places..., rest...].
Ints blocks_first(int64_t count, int64_t rank) {
  Ints order;
  for (int64_t i = 0; i < count; ++i) order.push_back((2 * i) + 2);
  order.push_back(0);
  for (int64_t i = 0; i < count; ++i) order.push_back((2 * i) + 1);
  for (int64_t axis = (2 * count) + 1; axis < rank; ++axis) order.push_back(axis);
  return order;
}

Items space_to_batch(Builder& b, const Call& node) {
  const auto [blocks, borders] = blocks_and_borders(node);
  const int64_t count = std::ssize(blocks);
  Value* x = b.apply(to_padding(borders, node.input(0), 1, count), {node.input(0)});
  for (int64_t axis = count; axis > 0; --axis) {
    x = split_axis(b, x, axis, {floor_div(x->size(axis), blocks[axis - 1]), blocks[axis - 1]});
  }
  return merge_axes(b, b.transpose(x, blocks_first(count, x->rank())), 0, count + 1);
}

Items batch_to_space(Builder& b, const Call& node) {
  const auto [blocks, borders] = blocks_and_borders(node);
  const int64_t count = std::ssize(blocks);
  const op::Pad crops = to_padding(borders, node.input(0), 1, count);
  Value* x = split_axis(b, node.input(0), 0, joined(blocks, {floor_div(node.input(0)->size(0), product(blocks))}));
  x = b.transpose(x, inverse(blocks_first(count, x->rank())));
  for (int64_t axis = 1; axis <= count; ++axis) {
    x = merge_axes(b, x, axis, axis + 2);
    x = b.slice(x, axis, crops.before[axis], x->size(axis) - crops.before[axis] - crops.after[axis]);
  }
  return x;
}

template <Value* (*kMove)(Builder&, Value*, int64_t, BlockOrder)>
Items move_blocks(Builder& b, const Call& node) {
  Value* x = node.to_channels_last(node.input(0));
  return node.to_own_layout(kMove(b, x, node.integer("block_size"), BlockOrder::kPixelsFirst));
}

Items invert_permutation(Builder& b, const Call& node) {
  Value* order = node.input(0, 1);
  return b.apply(op::ScatterElements{}, {order, order, b.cast(b.iota(order->size(0)), order->dtype())});
}

/// For each axis of one layout, such as "NHWC", its place in another. Grappler adds these when it changes a layout.
Value* axis_places(Builder& b, const std::string& from, const std::string& to, DType dtype) {
  if (!std::ranges::is_permutation(from, to)) throw invalid("{} and {} have different axes", quote(from), quote(to));
  Shape places;
  for (const char axis : from) places.emplace_back(static_cast<int64_t>(to.find(axis)));
  return b.sizes(places, dtype);
}

Items permute_vector(Builder& b, const Call& node) {
  Value* places = axis_places(b, node.text("dst_format", "NCHW"), node.text("src_format", "NHWC"), DType::kI64);
  return b.gather(split_axis(b, node.input(0), 0, places->shape()), places, 0);
}

Items map_axes(Builder& b, const Call& node) {
  Value* axes = node.indices(0);
  return b.gather(axis_places(b, node.text("src_format", "NHWC"), node.text("dst_format", "NCHW"), axes->dtype()), axes,
                  0);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BroadcastArgs", broadcast_shapes},
    {"EnsureShape", ensure_shape},
    {"Rank", [](Builder& b, const Call& n) -> Items { return b.size(n.input(0)->rank(), DType::kI32); }},
    {"Shape", shapes_of},
    {"ShapeN", shapes_of},
    {"Size", size_of_all},
    {"DataFormatDimMap", map_axes},
    {"DataFormatVecPermute", permute_vector},
    {"InvertPermutation", invert_permutation},

    {"Empty", [](Builder& b, const Call& n) -> Items { return b.full(n.dtype("dtype"), n.sizes(0), 0); }},
    {"Fill", [](Builder& b, const Call& n) -> Items { return b.expand(n.scalar(1), n.sizes(0)); }},
    {"LinSpace", linear_space},
    {"Range", [](Builder& b, const Call& n) -> Items { return arange(b, n.scalar(0), n.scalar(1), n.scalar(2)); }},

    {"BatchToSpace", batch_to_space},
    {"BatchToSpaceND", batch_to_space},
    {"BroadcastTo", [](Builder& b, const Call& n) -> Items { return b.expand(n.input(0), n.sizes(1)); }},
    {"Concat", [](Builder& b, const Call& n) -> Items { return b.concat(n.inputs(1), n.fixed_integer(0)); }},
    {"ConcatV2",
     [](Builder& b, const Call& n) -> Items {
       return b.concat(n.inputs(0, n.input_count() - 1), n.fixed_integer(n.input_count() - 1));
     }},
    {"ConjugateTranspose",
     [](Builder& b, const Call& n) -> Items { return b.transpose(n.input(0), n.fixed_integers(1)); }},
    {"DepthToSpace", move_blocks<depth_to_space>},
    {"ExpandDims", [](Builder& b, const Call& n) -> Items { return b.unsqueeze(n.input(0), {n.fixed_integer(1)}); }},
    {"MirrorPad", [](Builder& b, const Call& n) -> Items { return mirror_pad(b, n, n.input(0), n.sizes(1)); }},
    {"Pack", [](Builder& b, const Call& n) -> Items { return stack(b, n.inputs(), n.integer("axis", 0)); }},
    {"Pad", pad},
    {"PadV2", pad},
    {"_PadLessCrops", pad_less_crops},
    {"Reshape", [](Builder& b, const Call& n) -> Items { return reshape_inferring(b, n.input(0), n.indices(1)); }},
    {"ReverseSequence",
     [](Builder& b, const Call& n) -> Items {
       return reverse_sequences(b, n.input(0), n.input(1, 1), n.integer("batch_dim", 0), n.integer("seq_dim"));
     }},
    {"ReverseV2", reverse},
    {"Roll", roll},
    {"SpaceToBatch", space_to_batch},
    {"SpaceToBatchND", space_to_batch},
    {"SpaceToDepth", move_blocks<space_to_depth>},
    {"Split", split_equally},
    {"SplitV", split_by_sizes},
    {"Squeeze", squeeze},
    {"Tile", [](Builder& b, const Call& n) -> Items { return tile(b, n.input(0), n.sizes(1)); }},
    {"Transpose", [](Builder& b, const Call& n) -> Items { return b.transpose(n.input(0), n.fixed_integers(1)); }},
    {"Unpack", unpack},
});

}  // namespace

Value* mirror_pad(Builder& b, const Call& node, Value* x, const Shape& amounts) {
  op::Pad padding = to_padding(amounts, x, 0, x->rank());
  if (node.choice<bool>("mode", {{"REFLECT", true}, {"SYMMETRIC", false}})) {
    padding.mode = op::PadMode::kReflect;
    return b.apply(std::move(padding), {x});
  }
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const Dim& before = padding.before[axis];
    const Dim& after = padding.after[axis];
    if (before == 0 && after == 0) continue;
    x = b.concat({b.slice(x, axis, before - 1, before, -1), x, b.slice(x, axis, x->size(axis) - 1, after, -1)}, axis);
  }
  return x;
}

Operators shape_operators() { return kOperators; }

}  // namespace stretto::tensorflow
