// Constants, shapes, and the operators that rearrange elements by them.
#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/onnx/operators.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

template <typename T>
T required(std::optional<T> value, std::string_view name) {
  if (!value) throw invalid("{} is missing", quote(name));
  return std::move(*value);
}

Tensor constant_tensor(const Call& node) {
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (node.has("value_int")) return Tensor::of<int64_t>(DType::kI64, {}, {node.integer("value_int")});
  if (node.has("value_float")) return Tensor::of<float>(DType::kF32, {}, {node.real("value_float")});
  const auto vector_of = [](DType dtype, const auto& values) {
    return Tensor::of(dtype, {std::ssize(values)}, values);
  };
  if (node.has("value_ints")) return vector_of(DType::kI64, node.integers("value_ints"));
  if (node.has("value_floats")) return vector_of(DType::kF32, node.reals("value_floats"));
  if (node.has("value_string") || node.has("value_strings")) throw unsupported("strings are not supported");
  return node.tensor("value");
}

Items constant(Builder& b, const Call& node) { return b.constant(constant_tensor(node)); }

Items constant_of_shape(Builder& b, const Call& node) {
  Value* value = node.has("value") ? b.constant(node.tensor("value").reshaped({})) : b.scalar(DType::kF32, 0);
  return b.expand(value, b.read_sizes(node.input(0), true));
}

Items range(Builder& b, const Call& node) { return arange(b, node.scalar(0), node.scalar(1), node.scalar(2)); }

Items shape(Builder& b, const Call& node) {
  const Value* x = node.input(0);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = node.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + x->rank() : axis, 0, x->rank());
  };
  const int64_t start = bound("start", 0);
  return b.sizes(sizes_between(x, start, std::max(start, bound("end", x->rank()))));
}

Items size(Builder& b, const Call& node) { return b.size(product(node.input(0)->shape())); }

Items reshape(Builder& b, const Call& node) {
  return reshape_inferring(b, node.input(0), node.input(1), !node.flag("allowzero"));
}

Items flatten(Builder& b, const Call& node) {
  Value* x = node.input(0);
  int64_t axis = node.integer("axis", 1);
  if (axis != x->rank()) axis = normalize_axis(axis, x->rank());
  return b.reshape(x, {product(sizes_between(x, 0, axis)), product(sizes_between(x, axis, x->rank()))});
}

Items squeeze(Builder& b, const Call& node) {
  Value* x = node.input(0);
  Ints axes = node.fixed_integers("axes", 1).value_or(Ints());
  if (!axes.empty()) return b.squeeze(x, axes);
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (b.assume_constant(is_equal(x->size(axis), 1), "the rank of the result") != 0) axes.push_back(axis);
  }
  return b.squeeze(x, axes);
}

Items unsqueeze(Builder& b, const Call& node) {
  return b.unsqueeze(node.input(0), required(node.fixed_integers("axes", 1), "axes"));
}

Items transpose(Builder& b, const Call& node) {
  Ints reversed = iota(0, node.input(0)->rank());
  std::ranges::reverse(reversed);
  return b.transpose(node.input(0), node.integers("perm", reversed));
}

Items expand(Builder& b, const Call& node) {
  return b.expand(node.input(0), broadcast(node.input(0)->shape(), b.read_sizes(node.input(1), true)));
}

Items repeat(Builder& b, const Call& node) { return tile(b, node.input(0), b.read_sizes(node.input(1), true)); }

Items concat(Builder& b, const Call& node) {
  Values parts = node.inputs();
  // PyTorch lets an empty vector join tensors of any rank, and its exporters pass that on.
  const auto is_empty_vector = [](const Value* part) { return part->shape() == Shape{0}; };
  if (!std::ranges::all_of(parts, is_empty_vector)) std::erase_if(parts, is_empty_vector);
  return b.concat(std::move(parts), node.integer("axis"));
}

Items divide(Builder& b, const Call& node) {
  const int64_t axis = node.integer("axis", 0);
  const auto count = static_cast<int64_t>(node.output_count());
  const Shape sizes = node.sizes("split", 1, true).value_or(Shape());
  const int64_t parts = sizes.empty() ? node.integer("num_outputs", count) : std::ssize(sizes);
  if (parts != count) throw invalid("there are {} for {}", plural(count, "output"), plural(parts, "part"));
  return sizes.empty() ? split_evenly(b, node.input(0), axis, count) : split(b, node.input(0), axis, sizes);
}

Items slice(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const Shape starts = required(node.sizes("starts", 1, false), "starts");
  const Shape ends = required(node.sizes("ends", 2, false), "ends");
  const Ints axes = node.fixed_integers("axes", 3).value_or(iota(0, std::ssize(starts)));
  const Ints steps = node.fixed_integers("steps", 4).value_or(Ints(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    throw invalid("the starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    // Going backwards from before the first element, Python takes nothing, and ONNX that element.
    const Dim start = steps[i] < 0 && starts[i] != -1 ? max(starts[i], -x->size(axes[i])) : starts[i];
    x = slice_range(b, x, axes[i], start, ends[i], steps[i]);
  }
  return x;
}

Items pad(Builder& b, const Call& node) {
  using enum op::PadMode;
  Value* x = node.input(0);
  const Shape amounts = required(node.sizes("pads", 1, false), "pads");
  const Ints axes = node.fixed_integers("axes", 3).value_or(iota(0, x->rank()));
  if (amounts.size() != 2 * axes.size()) throw invalid("expected {} pads, got {}", 2 * axes.size(), amounts.size());
  op::Pad border{Shape(x->rank(), 0), Shape(x->rank(), 0)};
  border.mode = node.choice<op::PadMode>(
      "mode", {{"constant", kConstant}, {"edge", kEdge}, {"reflect", kReflect}, {"wrap", kWrap}});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = normalize_axis(axes[i], x->rank());
    border.before[axis] = amounts[i];
    border.after[axis] = amounts[axes.size() + i];
  }
  if (std::ranges::all_of(amounts, [](const Dim& amount) { return amount == 0; })) return x;
  if (border.mode != kConstant) return b.apply(border, {x});
  return b.apply(border, {x, node.has("value") ? b.scalar(x, node.real("value")) : node.optional_scalar(2)});
}

Items center_crop_pad(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const Shape sizes = b.read_sizes(node.input(1), true);
  const Ints axes = node.integers("axes", iota(0, x->rank()));
  if (sizes.size() != axes.size()) throw invalid("expected {} sizes, got {}", axes.size(), sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = sizes[i] - x->size(axes[i]);
    const Dim before = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    x = pad_axis(b, x, axes[i], before, growth - before);
  }
  return x;
}

template <Value* (*Rearrange)(Builder&, Value*, int64_t, BlockOrder)>
Items move_blocks(Builder& b, const Call& node) {
  const auto order =
      node.choice<BlockOrder>("mode", {{"DCR", BlockOrder::kPixelsFirst}, {"CRD", BlockOrder::kChannelsFirst}});
  return b.to_channels_first(Rearrange(b, b.to_channels_last(node.input(0)), node.integer("blocksize"), order));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CenterCropPad", center_crop_pad},
    {"Concat", concat},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"DepthToSpace", move_blocks<depth_to_space>},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Pad", pad},
    {"Range", range},
    {"Reshape", reshape},
    {"Shape", shape},
    {"Size", size},
    {"Slice", slice},
    {"SpaceToDepth", move_blocks<space_to_depth>},
    {"Split", divide},
    {"Squeeze", squeeze},
    {"Tile", repeat},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
});

}  // namespace

Operators shape_operators() { return kOperators; }

}  // namespace stretto::onnx
