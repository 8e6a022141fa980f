// Matrix products and convolutions of bytes.
#include <algorithm>

#include "backends/cpu/int8/layers.h"
#include "backends/cpu/product_rows.h"

namespace stretto::cpu {
namespace {

// No sum of so many products of two differences of bytes overflows int32.
constexpr int64_t kMaxDepth = 32768;

const op::Quantized& quantized(const Node& node) { return *node.as<op::Quantized>(); }

/// `weights` lacks its zeros. `axis` is that of the tensor's columns.
std::optional<ByteProduct> prepare(Isa isa, const Node& node, const op::Unary& activation, ByteWeights weights,
                                   int64_t axis) {
  const std::vector<Coded> operands = coded_operands(quantized(node), node.inputs());
  auto scales = along_axis(operands[kWeights].scale, 1, weights.tensor.shape(), axis);
  const auto zeros = along_axis(operands[kWeights].zero_point, 0, weights.tensor.shape(), axis);
  if (!scales || !zeros || weights.depth() > kMaxDepth) return std::nullopt;

  for (const float zero : *zeros) weights.zeros.push_back(static_cast<int32_t>(zero) - weights.flip());
  const bool symmetric = std::ranges::all_of(weights.zeros, [](int32_t zero) { return zero == 0; });
  weights.zeros.resize(symmetric ? 0 : weights.zeros.size() + kByteRowSlack);
  const std::optional<Grid> input = grid_of(operands[kData]);
  for (float& scale : *scales) scale *= input ? input->scale : 1;
  auto epilogue = Epilogue::make(isa, node, activation, std::move(*scales));
  if (!epilogue) return std::nullopt;
  return ByteProduct{std::make_shared<ByteWeights>(std::move(weights)), std::move(epilogue), input};
}

/// Null unless they are constant bytes, and not empty.
const Tensor* weights_of(const Node& node) {
  const Tensor* weights = node.input(kWeights)->constant();
  return weights != nullptr && size_of(weights->dtype()) == 1 && weights->count() > 0 ? weights : nullptr;
}

/// Whether the test holds for the shapes of the left operand's scale and zero point.
template <typename Test>
bool left_parameters_are(const Node& node, const Test& test) {
  return std::ranges::all_of(std::array{quantized(node).scale_of(kData), quantized(node).zero_of(kData)},
                             [&](size_t i) { return node.input(i) == nullptr || test(node.input(i)->shape()); });
}

bool is_single(const Shape& shape) { return product(shape) == 1; }

/// Where a run finds the left operand's parameters.
class LeftParameters {
 public:
  LeftParameters(const Site& site, const ByteProduct& layer)
      : scale_(site.as<op::Quantized>().scale_of(kData)),
        zero_(site.as<op::Quantized>().zero_of(kData)),
        folded_(layer.input.has_value()),
        rows_{.flip = Grid{site.inputs[kData].dtype()}.flip(),
              .zero_step = varies(site, zero_) ? 1 : 0,
              .scale_step = varies(site, scale_) ? 1 : 0} {}

  const uint8_t* zeros(const Frame& frame) const { return frame.input<uint8_t>(zero_); }

  ByteRows rows(const Frame& frame, const uint8_t* first, int64_t bytes) const {
    ByteRows rows = rows_;
    rows.first = first;
    rows.end = first + bytes;
    rows.zeros = zeros(frame);
    rows.scales = folded_ ? nullptr : frame.input(scale_);
    return rows;
  }

 private:
  static bool varies(const Site& site, size_t input) { return site.has_input(input) && site.inputs[input].count() > 1; }

  size_t scale_;
  size_t zero_;
  bool folded_;  ///< The scale is in the epilogue's.
  ByteRows rows_;
};

Call plan_matmul(Isa isa, WeightCache& cache, const ByteProduct& layer, const Site& site) {
  const int64_t bytes = site.inputs[kData].count();
  const int64_t depth = layer.weights->depth();
  Scratch scratch;
  const ByteGemm gemm(isa, cache, layer.weights, LoopNest(Ints{bytes / depth}, {{depth}}), {{0, depth}}, site.threads,
                      scratch);
  const auto run = [=, left = LeftParameters(site, layer)](const Frame& frame) {
    gemm.run(frame, left.rows(frame, frame.input<uint8_t>(kData), bytes), *layer.epilogue);
  };
  return {"matmul_int8", run, scratch.bytes()};
}

Call plan_conv(Isa isa, WeightCache& cache, const ByteProduct& layer, const Site& site) {
  if (std::optional<Call> winograd = plan_byte_winograd(isa, cache, layer, site)) return std::move(*winograd);
  const auto& conv = std::get<op::Conv>(site.as<op::Quantized>().op);
  const WindowRows windows(isa, site.inputs[kData], conv.window, site.outputs[0].shape(), layer.weights->channels);
  const int64_t bytes = product(windows.padded_shape);
  Scratch scratch;
  const auto padded = scratch.add<uint8_t>(windows.padder ? bytes : 0);
  const ByteGemm gemm(isa, cache, layer.weights, windows.starts, windows.segments, site.threads, scratch);
  const auto run = [=, padder = windows.padder, left = LeftParameters(site, layer)](const Frame& frame) {
    if (padder) padder->run(frame.inputs[kData], left.zeros(frame), padded.in(frame), frame.team);
    gemm.run(frame, left.rows(frame, padder ? padded.in(frame) : frame.input<uint8_t>(kData), bytes), *layer.epilogue);
  };
  return {conv.groups > 1            ? "conv_grouped_int8"
          : layer.weights->taps == 1 ? "conv_pointwise_int8"
                                     : "conv_int8",
          run, scratch.bytes()};
}

}  // namespace

MaybeKernel lower_bytes(const op::MatMul& op, const Node& node, Machine& machine) {
  const Tensor* weights = weights_of(node);
  Shape one_for_each_row = node.input(kData)->shape();
  one_for_each_row.back() = 1;
  const auto is_usable = [&](const Shape& shape) {
    return is_single(shape) || (shape.back() == 1 && product(shape) == product(one_for_each_row));
  };
  if (weights == nullptr || weights->rank() != 2 || !left_parameters_are(node, is_usable)) return std::nullopt;
  const int64_t axis = op.transpose_b ? 0 : 1;
  const Ints strides = dense_strides(weights->shape());
  const std::optional<ByteProduct> layer = prepare(
      machine.isa, node, op.activation,
      {*weights, 1, weights->shape()[axis], 1, weights->shape()[1 - axis], strides[axis], strides[1 - axis]}, axis);
  if (!layer) return std::nullopt;
  return Kernel{[&machine, layer](const Site& site) { return plan_matmul(machine.isa, machine.weights, *layer, site); },
                {kWeights}};
}

MaybeKernel lower_bytes(const op::Conv& op, const Node& node, Machine& machine) {
  const Tensor* weights = weights_of(node);
  if (weights == nullptr || !left_parameters_are(node, is_single)) return std::nullopt;
  const int64_t columns = weights->shape()[0] / op.groups;
  const int64_t channels = weights->shape()[1];
  const int64_t taps = product(op.window.kernel);
  const std::optional<ByteProduct> layer = prepare(
      machine.isa, node, op.activation, {*weights, op.groups, columns, taps, channels, channels * taps, taps}, 0);
  if (!layer) return std::nullopt;
  if (suits_depthwise(*layer, node)) {
    const MaybeKernel by_dots = depthwise_by_dots(op.window, *layer, machine.isa);
    return by_dots ? *by_dots : depthwise_on_bytes(*layer, machine.isa);
  }
  return Kernel{[&machine, layer](const Site& site) { return plan_conv(machine.isa, machine.weights, *layer, site); },
                {kWeights}};
}

}  // namespace stretto::cpu
