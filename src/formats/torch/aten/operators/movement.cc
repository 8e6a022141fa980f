// Operators that copy elements to new places: joining, repeating, padding and shuffling.
#include <algorithm>
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "formats/torch/aten/views.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::torch {
namespace {

using op::PadMode;

// ---- Joining ----

Values parts_of(Builder& b, const Call& c) {
  Values parts = promote_all(b, c.values(0));
  if (parts.empty()) throw invalid("the list of tensors is empty");
  return parts;
}

Value* join(Builder& b, const Values& all, int64_t axis) {
  // An empty vector joins with anything.
  Values parts = all;
  std::erase_if(parts, [](const Value* x) { return x->shape() == Shape{0}; });
  return parts.empty() ? all[0] : b.concat(std::move(parts), axis);
}

Result cat(Builder& b, const Call& c) { return join(b, parts_of(b, c), c.integer("dim")); }
Result stack_parts(Builder& b, const Call& c) { return stack(b, parts_of(b, c), c.integer("dim")); }

Result stack_across(Builder& b, const Call& c) {
  Values parts = parts_of(b, c);
  for (Value*& x : parts) x = at_least_vector(b, x);
  return join(b, parts, parts[0]->rank() == 1 ? 0 : 1);
}

Result stack_down(Builder& b, const Call& c) {
  Values parts = parts_of(b, c);
  for (Value*& x : parts) x = x->rank() < 2 ? b.reshape(x, {1, product(x->shape())}) : x;
  return join(b, parts, 0);
}

Result meshgrid(Builder& b, const Call& c) {
  const Values lines = c.values(0);
  Ints axes = iota(0, std::ssize(lines));
  if (c.choice<bool>("indexing", {{"ij", false}, {"xy", true}}) && axes.size() > 1) std::swap(axes[0], axes[1]);
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(product(lines[axis]->shape()));
  Items grids;
  for (size_t i = 0; i < lines.size(); ++i) {
    const TensorRef line = c.memory().create(align_to_axis(b, lines[i], axes[i], std::ssize(shape)));
    grids.emplace_back(expanded_view(c.memory(), line, shape));
  }
  return make_list(std::move(grids));
}

// ---- Repeating and reordering ----

Result repeat(Builder& b, const Call& c) {
  Value* x = c.value(0);
  Shape repeats = c.sizes(1);
  while (std::ssize(repeats) < x->rank()) repeats.insert(repeats.begin(), 1);
  return tile(b, b.unsqueeze(x, iota(0, std::ssize(repeats) - x->rank())), repeats);
}

/// Each position of the vector as many times as it says.
Value* repeated_positions(Builder& b, const Call& c, Value* counts) {
  counts = b.cast(counts, DType::kI64);
  const Dim total = c.has("output_size") ? c.size("output_size")
                                         : b.read_sizes(b.reduce(op::ReduceFn::kSum, counts, {0}), true).at(0);
  return segment_numbers(b, b.apply(op::Cumulative{}, {counts}), total);
}

Result positions_by_count(Builder& b, const Call& c) {
  return b.cast(repeated_positions(b, c, c.value(0)), c.tensor(0).dtype());
}

Result repeat_interleave(Builder& b, const Call& c) {
  Value* x = c.has("dim") ? c.value(0) : b.reshape(c.value(0), {product(c.tensor(0).shape())});
  const int64_t axis = c.has("dim") ? normalize_axis(c.integer("dim"), x->rank()) : 0;
  if (c.item("repeats").is<TensorRef>() && product(c.tensor("repeats").shape()) != 1) {
    return b.gather(x, repeated_positions(b, c, c.value("repeats")), axis);
  }
  Shape shape = x->shape();
  shape.insert(shape.begin() + axis + 1, c.size("repeats"));
  return merge_axes(b, b.expand(b.unsqueeze(x, {axis + 1}), std::move(shape)), axis, axis + 2);
}

Result flip_axes(Builder& b, const Call& c) {
  Value* x = c.value(0);
  for (const int64_t axis : x->rank() > 0 ? c.integers("dims") : Ints()) x = flip(b, x, axis);
  return x;
}

template <int64_t Axis>
Result flip_axis(Builder& b, const Call& c) {
  return flip(b, c.value(0), Axis);
}

Value* roll_axis(Builder& b, Value* x, int64_t axis, const Dim& shift) {
  const Dim size = x->size(axis);
  const Dim moved = min(shift - floor_div(shift, max(size, 1)) * max(size, 1), size);
  return moved == 0 ? x : b.concat({b.slice(x, axis, size - moved, moved), b.slice(x, axis, 0, size - moved)}, axis);
}

Result roll(Builder& b, const Call& c) {
  Value* x = c.value(0);
  const Shape shifts = c.sizes("shifts");
  const Ints axes = c.integers("dims");
  if (shifts.size() != std::max<size_t>(axes.size(), 1)) throw invalid("shifts and dims differ in length");
  if (axes.empty()) return b.reshape(roll_axis(b, b.reshape(x, {product(x->shape())}), 0, shifts[0]), x->shape());
  for (size_t i = 0; i < axes.size(); ++i) x = roll_axis(b, x, axes[i], shifts[i]);
  return x;
}

Result rotate(Builder& b, const Call& c) {
  Value* x = c.value(0);
  const Ints axes = c.integers("dims");
  if (axes.size() != 2) throw invalid("a rotation needs two axes, not {}", to_string(axes));
  Ints order = iota(0, x->rank());
  std::swap(order[normalize_axis(axes[0], x->rank())], order[normalize_axis(axes[1], x->rank())]);
  for (int64_t turns = c.integer("k") & 3; turns > 0; --turns) x = b.transpose(flip(b, x, axes[1]), order);
  return x;
}

template <Value* (*Rearrange)(Builder&, Value*, int64_t, BlockOrder)>
Result shuffle_pixels(Builder& b, const Call& c) {
  Value* x = c.value(0);
  const Shape batch = sizes_between(x, 0, x->rank() - 3);
  Value* images = b.to_channels_last(merge_axes(b, x, 0, x->rank() - 3));
  return split_axis(b, b.to_channels_first(Rearrange(b, images, c.integer(1), BlockOrder::kChannelsFirst)), 0, batch);
}

Result shuffle_channels(Builder& b, const Call& c) {
  Value* x = c.value(0);
  const Dim groups = c.size("groups");
  return merge_axes(b, b.move_axis(split_axis(b, x, 1, {groups, floor_div(x->size(1), groups)}), 1, 2), 1, 3);
}

// ---- Padding ----

Value* padded(Builder& b, const Call& c, PadMode mode) {
  Value* x = c.value(0);
  const Shape amounts = c.sizes(1);
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x->rank()) {
    throw invalid("the padding {} does not suit the shape {}", to_string(amounts), to_string(x->shape()));
  }
  op::Pad pad{Shape(x->rank(), 0), Shape(x->rank(), 0), mode};
  op::Pad crop = pad;
  for (size_t i = 0; i < amounts.size(); ++i) {
    // PyTorch reflects and repeats before it crops.
    const bool crops_last = mode == PadMode::kReflect || mode == PadMode::kEdge;
    const Dim first = crops_last ? max(amounts[i], 0) : amounts[i];
    (i % 2 == 0 ? pad.before : pad.after)[x->rank() - 1 - i / 2] = first;
    (i % 2 == 0 ? crop.before : crop.after)[x->rank() - 1 - i / 2] = amounts[i] - first;
  }
  crop.mode = PadMode::kConstant;
  const auto is_idle = [&](const op::Pad& step) {
    return step.before == step.after && step.after == Shape(x->rank(), 0);
  };
  Value* fill = mode == PadMode::kConstant ? c.operand("value", x->dtype()) : nullptr;
  if (fill != nullptr && known_sizes(fill) == Shape{0}) fill = nullptr;
  if (!is_idle(pad)) x = b.apply(pad, {x, fill});
  return is_idle(crop) ? x : b.apply(crop, {x});
}

template <PadMode Mode>
Result pad_with(Builder& b, const Call& c) {
  return padded(b, c, Mode);
}

Result pad(Builder& b, const Call& c) { return padded(b, c, pad_mode(c, "mode")); }

// ---- Patches ----

op::Window patch_window(const Call& c) {
  op::Window window = make_window(c.integers("kernel_size"), c.integers("stride"), c.integers("dilation"));
  window.pad_before = window.pad_after = paddings(c, window);
  return window;
}

Result image_to_columns(Builder& b, const Call& c) {
  Value* x = c.value(0);
  Value* patches = merge_axes(b, unfold(b, to_image(b, x, 2), patch_window(c), nullptr), 1, 3);
  Value* columns = merge_axes(b, b.transpose(patches, {0, 3, 2, 1}), 1, 3);
  return x->rank() == 3 ? b.squeeze(columns, {0}) : columns;
}

Result columns_to_image(Builder& b, const Call& c) {
  const op::Window window = patch_window(c);
  const int64_t taps = product(window.kernel);
  const bool is_batched = c.tensor(0).rank() != 2;
  Value* x = is_batched ? c.value(0) : b.unsqueeze(c.value(0), {0});
  Value* patches = b.transpose(split_axis(b, x, 1, {floor_div(x->size(1), taps), taps}), {0, 3, 2, 1});
  Value* image = b.to_channels_first(fold(b, patches, window, c.sizes("output_size")));
  return is_batched ? image : b.squeeze(image, {0});
}

// ---- Diagonals ----

template <bool Upper>
Result triangular(Builder& b, const Call& c) {
  return triangle(b, c.value(0), c.operand("diagonal", DType::kI64), Upper);
}

Value* embed_diagonal(Builder& b, Value* x, int64_t offset) {
  const Dim size = x->size(-1) + max(offset, -Dim(offset));
  Value* line = b.unsqueeze(pad_axis(b, x, -1, 0, size - x->size(-1)), {offset >= 0 ? -1 : -2});
  return b.select(b.equal(diagonal_offsets(b, size, size), b.size(offset)), line, b.scalar(x, 0));
}

Result diag_embed(Builder& b, const Call& c) {
  const TensorRef matrices = c.memory().create(embed_diagonal(b, c.value(0), c.integer("offset")));
  return c.apply("aten::movedim_copy", {matrices, size_list({-2, -1}), make_list({c.item("dim1"), c.item("dim2")})});
}

Result diag(Builder& b, const Call& c) {
  if (c.tensor(0).rank() == 1) return embed_diagonal(b, c.value(0), c.integer("diagonal"));
  return c.apply("aten::diagonal_copy", {c.item(0), c.item("diagonal")});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"cat|concat|concatenate(Tensor[] tensors, int dim=0)", cat},
    {"stack(Tensor[] tensors, int dim=0)", stack_parts},
    {"hstack(Tensor[] tensors)", stack_across},
    {"vstack|row_stack(Tensor[] tensors)", stack_down},
    {"meshgrid(Tensor[] tensors, str indexing='ij')", meshgrid},
    {"repeat(Tensor self, int[] repeats)", repeat},
    {"tile(Tensor self, int[] dims)", repeat},
    {"repeat_interleave(Tensor self, Operand repeats, int? dim=None, int? output_size=None)", repeat_interleave},
    {"repeat_interleave(Tensor repeats, int? output_size=None)", positions_by_count},
    {"flip(Tensor self, int[] dims)", flip_axes},
    {"flipud(Tensor self)", flip_axis<0>},
    {"fliplr(Tensor self)", flip_axis<1>},
    {"roll(Tensor self, int[1] shifts, int[1] dims=[])", roll},
    {"rot90(Tensor self, int k=1, int[] dims=[0,1])", rotate},
    {"pixel_shuffle(Tensor self, int upscale_factor)", shuffle_pixels<depth_to_space>},
    {"pixel_unshuffle(Tensor self, int downscale_factor)", shuffle_pixels<space_to_depth>},
    {"channel_shuffle(Tensor self, int groups)", shuffle_channels},
    {"pad(Tensor self, int[] pad, str mode='constant', float? value=None)", pad},
    {"constant_pad_nd(Tensor self, int[] pad, Scalar value=0)", pad_with<PadMode::kConstant>},
    {"_pad_circular(Tensor self, int[] pad)", pad_with<PadMode::kWrap>},
    {"reflection_pad1d(Tensor self, int[2] padding)", pad_with<PadMode::kReflect>},
    {"reflection_pad2d(Tensor self, int[4] padding)", pad_with<PadMode::kReflect>},
    {"reflection_pad3d(Tensor self, int[6] padding)", pad_with<PadMode::kReflect>},
    {"replication_pad1d(Tensor self, int[2] padding)", pad_with<PadMode::kEdge>},
    {"replication_pad2d(Tensor self, int[4] padding)", pad_with<PadMode::kEdge>},
    {"replication_pad3d(Tensor self, int[6] padding)", pad_with<PadMode::kEdge>},
    {"im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride)", image_to_columns},
    {"col2im(Tensor self, int[2] output_size, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride)",
     columns_to_image},
    {"tril(Tensor self, int diagonal=0)", triangular<false>},
    {"triu(Tensor self, int diagonal=0)", triangular<true>},
    {"diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1)", diag_embed},
    {"diag(Tensor self, int diagonal=0)", diag},
});

}  // namespace

Operators movement_operators() { return kOperators; }

}  // namespace stretto::torch
