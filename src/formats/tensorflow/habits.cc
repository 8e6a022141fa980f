// Undoes two things that TensorFlow spells out with several operators: dilation and dropout.
#include <algorithm>
#include <array>

#include "formats/tensorflow/prepare.h"

namespace stretto::tensorflow {
namespace {

// A convolution, the reshapes that make it one-dimensional, a bias, a norm and an activation.
constexpr size_t kMaxChain = 6;

bool is_convolution(const Operation& operation) {
  return operation.kind == "Conv2D" || operation.kind == "Conv3D" || operation.kind == "DepthwiseConv2dNative";
}

bool treats_pixels_alike(const Operation& operation) {
  constexpr auto kKinds = std::to_array<std::string_view>({"BiasAdd", "Relu", "Relu6"});
  return std::ranges::count(kKinds, operation.kind) > 0 ||
         (operation.kind.starts_with("FusedBatchNorm") && operation.integer("is_training", 1) == 0);
}

bool is_all_ones(const Attribute* list) {
  return list == nullptr || std::ranges::all_of(list->integers, [](int64_t value) { return value == 1; });
}

/// The operations from a SpaceToBatchND up to the edge, each of which reads the one before. Empty if there is none.
std::vector<Operation> chain_to(const Body& body, Edge edge) {
  std::vector<Operation> chain;
  for (; edge && edge.output == 0 && body[edge].bodies.empty() && chain.size() <= kMaxChain;
       edge = body[edge].input(0)) {
    chain.insert(chain.begin(), body[edge]);
    if (body[edge].kind == "SpaceToBatchND") return chain;
  }
  return {};
}

/// The axis that is added before a convolution, and dropped after it, to make it one-dimensional.
std::optional<int64_t> added_axis(const Body& body, const Operation& expand, const Operation& squeeze) {
  constexpr int64_t kRank = 4;
  const Ints added = integers_at(body, expand.input(1)).value_or(Ints());
  const Attribute* dropped = squeeze.attribute("squeeze_dims");
  if (expand.kind != "ExpandDims" || squeeze.kind != "Squeeze" || added.size() != 1 || dropped == nullptr ||
      dropped->integers != added) {
    return std::nullopt;
  }
  const int64_t axis = added[0] < 0 ? added[0] + kRank : added[0];
  return axis > 0 && axis < kRank ? std::optional(axis) : std::nullopt;
}

/// Gives the chain's convolution the block's sizes as its dilations. Returns whether that means the same.
bool dilate(const Body& body, std::vector<Operation>& chain, Ints block) {
  const auto conv = std::ranges::find_if(chain, is_convolution);
  if (conv == chain.end() || conv->text("padding") != "VALID" || !is_all_ones(conv->attribute("strides")) ||
      !is_all_ones(conv->attribute("dilations"))) {
    return false;
  }
  const std::optional<int64_t> axis = conv + 1 != chain.end() ? added_axis(body, conv[-1], conv[1]) : std::nullopt;
  if (std::ranges::count_if(chain, treats_pixels_alike) + (axis ? 4 : 2) != std::ssize(chain)) return false;
  // Only what follows the convolution may ignore the padding.
  if (conv - chain.begin() != (axis ? 2 : 1)) return false;

  const size_t rank = (conv->kind == "Conv3D" ? 5 : 4) - (axis ? 1 : 0);
  if (block.size() >= rank) return false;
  block.insert(block.begin(), 1);
  block.resize(rank, 1);
  if (axis) block.insert(block.begin() + *axis, 1);
  if ((conv->text("data_format").starts_with("NC") ? block[1] : block.back()) != 1) return false;
  auto attributes = std::make_shared<Attributes>(*conv->attributes);
  (*attributes)["dilations"] = {block};
  conv->attributes = std::move(attributes);
  return true;
}

bool is_number(const Body& body, Edge edge, double number) {
  const std::optional<Literal> literal = literal_at(body, edge);
  return literal && literal->elements && literal->elements.count() == 1 &&
         literal->elements.to_vector<double>()[0] == number;
}

bool is_addition(const Operation& operation) { return operation.kind == "Add" || operation.kind == "AddV2"; }

/// The shape of the value, if it is uniform noise from 0 to 1. Older versions write that as noise * (1 - 0) + 0.
Edge noise_shape(const Body& body, Edge edge) {
  const Operation* noise = &body[edge];
  if (is_addition(*noise) && is_number(body, noise->input(1), 0)) {
    const Operation& product = body[noise->input(0)];
    const Operation& span = body[product.input(1)];
    const bool spans_one =
        is_number(body, product.input(1), 1) ||
        (span.kind == "Sub" && is_number(body, span.input(0), 1) && is_number(body, span.input(1), 0));
    if (product.kind == "Mul" && spans_one) noise = &body[product.input(0)];
  }
  return noise->kind == "RandomUniform" ? noise->input(0) : Edge();
}

}  // namespace

void restore_dilations(Body& body) {
  for (size_t index = 0, count = body.operations.size(); index < count; ++index) {
    if (body.operations[index].kind != "BatchToSpaceND") continue;
    const Operation gather = body.operations[index];
    std::vector<Operation> chain = chain_to(body, gather.input(0));
    const std::optional<Ints> block = integers_at(body, gather.input(1));
    if (chain.empty() || !block || block != integers_at(body, chain[0].input(1)) || !dilate(body, chain, *block))
      continue;
    // What was to be cropped from the result is instead never padded.
    chain[0].kind = "_PadLessCrops";
    chain[0].inputs = {chain[0].input(0), chain[0].input(2), gather.input(2)};
    chain.back().controls.insert(chain.back().controls.end(), gather.controls.begin(), gather.controls.end());
    for (size_t i = 0; i + 1 < chain.size(); ++i) chain[i + 1].inputs[0] = {body.add(chain[i])};
    body.operations[index] = chain.back();
  }
}

void disarm_dropout(Body& body) {
  for (Operation& mask : body.operations) {
    const Operation& sum = body[mask.input(0)];
    if (mask.kind == "Floor" && is_addition(sum) && noise_shape(body, sum.input(1))) {
      mask.inputs = {noise_shape(body, sum.input(1)), sum.input(0)};
      mask.kind = "_DropoutByKeepProbability";
    } else if (mask.kind == "GreaterEqual" && noise_shape(body, mask.input(0))) {
      mask.inputs = {noise_shape(body, mask.input(0)), mask.input(1)};
      mask.kind = "_DropoutByRate";
    }
  }
}

}  // namespace stretto::tensorflow
