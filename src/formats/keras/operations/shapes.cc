// Operations that make tensors, or move their elements.
#include <algorithm>
#include <array>
#include <cctype>

#include "formats/keras/shared.h"
#include "formats/tensorflow/apply.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

// Each part is a node.
constexpr int64_t kMaxParts = 65536;

Value* flattened(Builder& b, Value* x) { return merge_axes(b, x, 0, x->rank()); }

// ---- Making tensors ----

template <int Fill>
Results filled_like(Builder& b, const Call& call) {
  Value* x = call.input();
  return b.full(call["dtype"].dtype(x->dtype()), x->shape(), Fill);
}

template <int Fill>
Results filled(Builder& b, const Call& call) {
  return b.full(call["dtype"].dtype(DType::kF32), call.sizes(call.at(0)), Fill);
}

Results full_like(Builder& b, const Call& call) {
  Value* x = call.input();
  return b.expand(b.cast(call.input(1), call["dtype"].dtype(x->dtype())), x->shape());
}

Results fill(Builder& b, const Call& call) { return b.expand(call.input(1), call.sizes(call.at(0))); }

Results range(Builder& b, const Call& call) {
  const bool from_zero = call["stop"].is_none();
  const Item step = call["step"].is_none() ? Item(int64_t{1}) : call["step"];
  const Values x =
      call.promoted(Item(Item::List{from_zero ? Item(int64_t{0}) : call.at(0), call.at(from_zero ? 0 : 1), step}));
  const DType dtype = call["dtype"].dtype(x[0]->dtype());
  return arange(b, b.cast(x[0], dtype), b.cast(x[1], dtype), b.cast(x[2], dtype));
}

Results shape(Builder& b, const Call& call) {
  return b.sizes(call.input()->shape(), call["out_type"].dtype(DType::kI32));
}
Results size(Builder& b, const Call& call) {
  return b.size(product(call.input()->shape()), call["out_type"].dtype(DType::kI32));
}
Results rank(Builder& b, const Call& call) { return b.size(call.input()->rank(), DType::kI32); }

// ---- Axes ----

Results reshape(Builder& b, const Call& call) { return reshape_inferring(b, call.input(), call.input(1)); }
Results ravel(Builder& b, const Call& call) { return flattened(b, call.input()); }
Results expand_dims(Builder& b, const Call& call) { return b.unsqueeze(call.input(), call["axis"].integers()); }
Results broadcast_to(Builder& b, const Call& call) { return b.expand(call.input(), call.sizes(call.at(1))); }

Results squeeze(Builder& b, const Call& call) {
  Value* x = call.input();
  Ints axes = call["axis"].integers();
  for (int64_t axis = 0; call["axis"].is_none() && axis < x->rank(); ++axis) {
    if (b.assume_constant(is_equal(x->size(axis), 1), "whether an axis is squeezed") != 0) axes.push_back(axis);
  }
  return b.squeeze(x, axes);
}

Results transpose(Builder& b, const Call& call) {
  Value* x = call.input();
  const Ints forwards = iota(0, x->rank());
  return b.transpose(x, call["axes"].is_none() ? Ints(forwards.rbegin(), forwards.rend()) : call["axes"].integers());
}

Results swap_axes(Builder& b, const Call& call) {
  Value* x = call.input();
  Ints order = iota(0, x->rank());
  std::swap(order[normalize_axis(call["axis1"].integer(), x->rank())],
            order[normalize_axis(call["axis2"].integer(), x->rank())]);
  return b.transpose(x, order);
}

Results move_axes(Builder& b, const Call& call) {
  Value* x = call.input();
  const Ints sources = call["source"].integers();
  const Ints destinations = call["destination"].integers();
  if (sources.size() != destinations.size()) throw invalid("source and destination differ in length");
  const Ints moved = sorted_axes(call["source"], x->rank());
  Ints order = iota(0, x->rank());
  std::erase_if(order, [&](int64_t axis) { return contains(moved, axis); });
  for (const int64_t place : sorted_axes(call["destination"], x->rank())) {
    const auto is_it = [&](int64_t axis) { return normalize_axis(axis, x->rank()) == place; };
    order.insert(order.begin() + place, sources[std::ranges::find_if(destinations, is_it) - destinations.begin()]);
  }
  return b.transpose(x, order);
}

// ---- Joining and dividing ----

Results concatenate(Builder& b, const Call& call) {
  return b.concat(call.promoted(call.at(0)), call["axis"].integer());
}
Results stack_all(Builder& b, const Call& call) { return stack(b, call.promoted(call.at(0)), call["axis"].integer()); }

Results append(Builder& b, const Call& call) {
  const Values x = call.operands(2);
  return call["axis"].is_none() ? b.concat({flattened(b, x[0]), flattened(b, x[1])}, 0)
                                : b.concat(x, call["axis"].integer());
}

Results hstack(Builder& b, const Call& call) {
  const Values parts = call.promoted(call.at(0));
  return b.concat(parts, parts[0]->rank() == 1 ? 0 : 1);
}

Results vstack(Builder& b, const Call& call) {
  const Values parts = call.promoted(call.at(0));
  return parts[0]->rank() == 1 ? stack(b, parts, 0) : b.concat(parts, 0);
}

int64_t checked_count(int64_t count) {
  if (count < 1 || count > kMaxParts) throw invalid("cannot divide a tensor into {} parts", count);
  return count;
}

Results unstack(Builder& b, const Call& call) {
  Value* x = call.input();
  const int64_t axis = call["axis"].integer();
  const int64_t count = checked_count(call["num"].is_none() ? b.assume_constant(x->size(axis), "the number of parts")
                                                            : call["num"].integer());
  Values parts = split_evenly(b, x, axis, count);
  for (Value*& part : parts) part = b.squeeze(part, {axis});
  return parts;
}

/// A list holds the places to cut at for Keras, and the parts' sizes for TensorFlow.
Results split_up(Builder& b, const Call& call) {
  Value* x = call.input();
  const int64_t axis = call["axis"].integer();
  if (call.at(1).is_number()) return split_evenly(b, x, axis, checked_count(call.at(1).integer()));
  Shape sizes = call.sizes(call.at(1));
  if (!call.since(kKeras3)) {
    Dim total;
    for (const Dim& part : sizes) total = total + part;
    std::ranges::replace(sizes, Dim(-1), x->size(axis) - total - 1);
    return split(b, x, axis, sizes);
  }
  sizes.push_back(x->size(axis));
  Values parts;
  for (size_t i = 0; i < sizes.size(); ++i)
    parts.push_back(slice_range(b, x, axis, i > 0 ? sizes[i - 1] : 0, sizes[i]));
  return parts;
}

// ---- Repeating and padding ----

Results tile_up(Builder& b, const Call& call) {
  Value* x = call.input();
  Shape repeats = call.sizes(call.at(1));
  x = b.unsqueeze(x, iota(0, std::max<int64_t>(std::ssize(repeats) - x->rank(), 0)));
  repeats.insert(repeats.begin(), x->rank() - std::ssize(repeats), 1);
  return tile(b, x, repeats);
}

Results repeat(Builder& b, const Call& call) {
  Value* x = call["axis"].is_none() ? flattened(b, call.input()) : call.input();
  const int64_t axis = call["axis"].integer(0);
  const Shape counts = call.sizes(call["repeats"]);
  if (counts.size() == 1) return repeat_elements(b, x, axis, counts[0]);
  if (provably_different(x->size(axis), std::ssize(counts))) {
    throw invalid("the repeats {} do not suit axis {} of {}", to_string(counts), axis, to_string(x->shape()));
  }
  Values parts;
  for (const Dim& count : counts)
    parts.push_back(repeat_elements(b, b.slice(x, axis, std::ssize(parts), 1), axis, count));
  return b.concat(parts, axis);
}

Results pad(Builder& b, const Call& call) {
  Value* x = call.input();
  Value* widths = b.cast(call.tensor(call["pad_width"]), DType::kI64);
  widths = b.expand(widths, {x->rank(), 2});
  std::string mode = call["mode"].text("constant");
  for (char& letter : mode) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  if (mode != "CONSTANT") return tensorflow::apply_operator(b, "MirrorPad", {{"mode", mode}}, {x, widths});
  Value* value =
      call["constant_values"].is_none() ? b.scalar(x, 0) : b.cast(call.tensor(call["constant_values"]), x->dtype());
  return tensorflow::apply_operator(b, "PadV2", {}, {x, widths, value});
}

Results reverse(Builder& b, const Call& call) {
  Value* x = call.input();
  for (const int64_t axis : call["axis"].is_none() ? iota(0, x->rank()) : call["axis"].integers()) x = flip(b, x, axis);
  return x;
}

Results roll(Builder& b, const Call& call) {
  Value* x = call.input();
  const bool is_flat = call["axis"].is_none();
  const Ints axes = is_flat ? Ints{0} : call["axis"].integers();
  const Ints shifts = call["shift"].integers(axes.size());
  if (shifts.size() != axes.size()) throw invalid("shift and axis differ in length");
  Value* y = is_flat ? flattened(b, x) : x;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim length = y->size(axes[i]);
    const Dim moved = Dim(shifts[i]) - floor_div(shifts[i], max(length, 1)) * length;
    y = b.concat({b.slice(y, axes[i], length - moved, moved), b.slice(y, axes[i], 0, length - moved)}, axes[i]);
  }
  return b.reshape(y, x->shape());
}

template <Value* (*Rearrange)(Builder&, Value*, int64_t, BlockOrder)>
Results in_blocks(Builder& b, const Call& call) {
  return call.from_channels_last(
      Rearrange(b, call.to_channels_last(call.input()), call["block_size"].integer(), BlockOrder::kPixelsFirst));
}

constexpr auto kOperations = std::to_array<Definition>({
    {"ZerosLike zeros_like", filled_like<0>, "x dtype optimize"},
    {"OnesLike ones_like", filled_like<1>, "x dtype optimize"},
    {"zeros", filled<0>, "shape dtype"},
    {"ones", filled<1>, "shape dtype"},
    {"FullLike", full_like, "x fill_value dtype"},
    {"fill", fill, "dims value"},
    {"Arange range", range, "start stop|limit step|delta dtype"},
    {"shape", shape, "x out_type"},
    {"size", size, "x out_type"},
    {"rank", rank, "x"},
    {"Reshape reshape", reshape, "x newshape|shape|new_shape"},
    {"Ravel", ravel, "x"},
    {"ExpandDims expand_dims", expand_dims, "x axis|dim"},
    {"BroadcastTo broadcast_to", broadcast_to, "x shape"},
    {"Squeeze squeeze", squeeze, "x axis|squeeze_dims"},
    {"Transpose transpose", transpose, "x axes|perm"},
    {"Swapaxes linalg.matrix_transpose", swap_axes, "x axis1=-1 axis2=-2"},
    {"Moveaxis", move_axes, "x source destination"},
    {"Concatenate concat", concatenate, "xs axis=0"},
    {"Stack stack", stack_all, "xs axis=0"},
    {"Append", append, "x1 x2 axis"},
    {"Hstack", hstack, "xs"},
    {"Vstack", vstack, "xs"},
    {"Unstack unstack", unstack, "x num axis=0"},
    {"Split split", split_up, "x indices_or_sections|num_or_size_splits axis=0 num"},
    {"Tile tile", tile_up, "x repeats|multiples"},
    {"Repeat repeat", repeat, "x repeats axis"},
    {"Pad pad", pad, "x constant_values pad_width|paddings mode"},
    {"Flip reverse", reverse, "x axis"},
    {"Roll roll", roll, "x shift axis"},
    {"DepthToSpace nn.depth_to_space depth_to_space", in_blocks<depth_to_space>, "x block_size data_format"},
    {"SpaceToDepth nn.space_to_depth space_to_depth", in_blocks<space_to_depth>, "x block_size data_format"},
});

}  // namespace

Definitions shape_operations() { return kOperations; }

}  // namespace stretto::keras
