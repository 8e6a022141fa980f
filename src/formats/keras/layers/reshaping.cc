// Layers that move, repeat, pad or crop elements.
#include <array>

#include "formats/keras/shared.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

Results flatten(Builder& b, const Call& call) {
  Value* x = call.input();
  return merge_axes(b, x->rank() > 1 ? call.to_channels_last(x) : x, 1, x->rank());
}

Results reshape(Builder& b, const Call& call) {
  Value* x = call.input();
  return reshape_inferring(b, x, joined({x->size(0)}, call.sizes(call["target_shape"])));
}

Results permute(Builder& b, const Call& call) {
  Ints order = call["dims"].integers();
  order.insert(order.begin(), 0);
  return b.transpose(call.input(), order);
}

Results repeat_vector(Builder& b, const Call& call) {
  return repeat_elements(b, b.unsqueeze(call.input(), {1}), 1, call["n"].integer());
}

/// For each spatial axis, the amounts before and after. One number serves both sides, or all axes.
std::vector<Ints> margins(const Item& option, int64_t rank) {
  std::vector<Ints> pairs;
  if (rank == 1 || option.is_number()) {
    pairs.assign(std::max<int64_t>(rank, 0), Ints());
    for (const Item* amount : option.leaves()) {
      for (Ints& pair : pairs) pair.push_back(amount->integer());
    }
  } else {
    for (const Item& pair : option.list()) pairs.push_back(pair.integers());
  }
  for (Ints& pair : pairs) {
    if (pair.size() == 1) pair.push_back(pair[0]);
    if (pair.size() != 2 || pair[0] < 0 || pair[1] < 0)
      throw invalid("the margins {} are no pair of sizes", to_string(pair));
  }
  if (std::ssize(pairs) != rank) throw invalid("it has margins for {} axes, but the input has {}", pairs.size(), rank);
  return pairs;
}

Results zero_padding(Builder& b, const Call& call) {
  Value* x = call.to_channels_last(call.input());
  op::Pad pad{{0}, {0}};
  for (const Ints& pair : margins(call["padding"], x->rank() - 2)) {
    pad.before.emplace_back(pair[0]);
    pad.after.emplace_back(pair[1]);
  }
  pad.before.emplace_back(0);
  pad.after.emplace_back(0);
  return call.from_channels_last(b.apply(pad, {x}));
}

Results cropping(Builder& b, const Call& call) {
  Value* x = call.to_channels_last(call.input());
  int64_t axis = 0;
  for (const Ints& pair : margins(call["cropping"], x->rank() - 2)) {
    ++axis;
    x = b.slice(x, axis, pair[0], x->size(axis) - pair[0] - pair[1]);
  }
  return call.from_channels_last(x);
}

Results up_sampling(Builder& b, const Call& call) {
  Value* x = call.to_channels_last(call.input());
  const Ints factors = spatial_list(call, "size", std::max<int64_t>(x->rank() - 2, 0));
  if (std::ssize(factors) != x->rank() - 2) throw invalid("the size {} does not fit the input", to_string(factors));
  op::Resize resize{x->shape(), op::Interpolation::kNearest, op::Coordinates::kAsymmetric, op::Rounding::kFloor};
  for (size_t i = 0; i < factors.size(); ++i) resize.sizes[i + 1] = resize.sizes[i + 1] * factors[i];
  const std::string method = call["interpolation"].text("nearest");
  if (method == "nearest") return call.from_channels_last(b.apply(resize, {x}));
  if (!call.writer().is_standalone()) {
    return call.from_channels_last(resize_images(b, x, {resize.sizes.begin() + 1, resize.sizes.end() - 1}, method));
  }
  // TensorFlow 1 aligned the first pixels' corners, not their centres.
  resize.interpolation = op::Interpolation::kLinear;
  return call.from_channels_last(b.apply(resize, {x}));
}

constexpr auto kLayers = std::to_array<Definition>({
    {"Flatten", flatten, "inputs data_format"},
    {"Reshape", reshape, "inputs target_shape"},
    {"Permute", permute, "inputs dims"},
    {"RepeatVector", repeat_vector, "inputs n"},
    {"ZeroPadding1D ZeroPadding2D ZeroPadding3D", zero_padding, "inputs padding data_format"},
    {"Cropping1D Cropping2D Cropping3D", cropping, "inputs cropping data_format"},
    {"UpSampling1D UpSampling2D UpSampling3D", up_sampling, "inputs size data_format interpolation"},
});

}  // namespace

Definitions reshaping_layers() { return kLayers; }

}  // namespace stretto::keras
