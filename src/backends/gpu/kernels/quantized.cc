// Matrix products and convolutions of 8-bit integers. Whatever is declined here runs on the device all the same, as
// Dequantize, the float operator and Quantize.
#include <algorithm>
#include <limits>

#include "backends/gpu/kernels/filters.h"
#include "backends/gpu/kernels/integer_tiles.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/windows.h"
#include "ir/composites/quantization.h"

namespace stretto::gpu {
namespace {

constexpr size_t kResult = 4;
// A longer sum could overflow 32 bits.
constexpr int64_t kMaxDepth = std::numeric_limits<int32_t>::max() / (255 * 255);

/// Along which axes a value's parameters may vary.
struct Freedom {
  bool rows = false;        ///< All but the last.
  int64_t column_axis = 0;  ///< Counted from the end; 0 for none.
};

std::optional<Spread> spread_of(const Value* parameter, const Value& y, Freedom freedom) {
  if (parameter == nullptr) return Spread::kOne;
  const Dim count = product(parameter->shape());
  if (count == 1) return Spread::kOne;
  const int64_t axis = freedom.column_axis;
  if (axis < 0 && -axis <= parameter->rank() && parameter->size(axis) == count && count == y.size(-1)) {
    return Spread::kByColumn;
  }
  const bool fills_rows = count == product(std::span(y.shape()).first(y.rank() - 1));
  if (freedom.rows && parameter->size(-1) == 1 && fills_rows) return Spread::kByRow;
  return std::nullopt;
}

/// Nothing unless both factors are integers whose parameters are the same throughout each sum.
std::optional<IntegerTiles::Codings> codings_of(const op::Quantized& op, const Node& node, const Dim& depth,
                                                Freedom data, Freedom weights) {
  if (op.block > 0 || (op.to != DType::kI32 && !provably_at_most(depth, kMaxDepth))) return std::nullopt;
  if (is_float(node.input(kData)->dtype()) || is_float(node.input(kWeights)->dtype())) return std::nullopt;
  std::vector<Coded> coded = coded_operands(op, node.inputs());
  coded.back().values = node.output();
  coded.insert(coded.end() - 1, kResult - op.operands, Coded());
  IntegerTiles::Codings codings;
  for (size_t i = 0; i < codings.size(); ++i) {
    const Freedom freedom = i == kData ? data : i == kWeights ? weights : Freedom{true, -1};
    const std::optional<Spread> scale = spread_of(coded[i].scale, *node.output(), freedom);
    const std::optional<Spread> zero = spread_of(coded[i].zero_point, *node.output(), freedom);
    if (!scale || !zero) return std::nullopt;
    if (coded[i].values != nullptr) codings[i] = {coded[i].values->dtype(), *scale, *zero};
  }
  return codings;
}

using Launcher = std::function<void(const Frame&, const void* weights)>;

Launcher launcher(const op::Quantized& op, Dispatch dispatch) {
  return [count = static_cast<size_t>(op.operands), dispatch = std::move(dispatch)](const Frame& frame,
                                                                                    const void* weights) {
    // The node lists the parameters of only those operands that it has.
    IntegerTiles::Buffers buffers{};
    for (size_t i = 0; i < frame.inputs.size(); ++i) {
      const size_t skipped = i < count ? 0 : i < 3 * count ? 1 : 3;
      buffers[i + (skipped * (kResult - count))] = frame.inputs[i];
    }
    buffers[kWeights] = const_cast<void*>(weights);
    buffers.back() = frame.outputs[0];
    dispatch(*frame.stream, buffers);
  };
}

constexpr std::string_view kName = "integer_tiles";

MaybeKernel lower_product(const op::MatMul& matmul, const op::Quantized& op, const Node& node, Gpu& gpu) {
  const auto codings =
      codings_of(op, node, node.input(kData)->size(-1), {true, 0}, {false, matmul.transpose_b ? -2 : -1});
  if (!codings) return std::nullopt;
  const int64_t rank = node.output()->rank();
  const IntegerTiles tiles(gpu, matmul.activation, *codings, define_matrices(rank));
  // The kernel reads fastest along k, so a single matrix is turned that way.
  const bool turned = !matmul.transpose_b && node.input(kWeights)->rank() == 2;
  const Filters filters(gpu, node, 1, {0, 2, 1, 3});
  const auto plan = [op, tiles, filters, rank, turned, transposed = turned || matmul.transpose_b](const Site& site) {
    const auto leading = [](const Tensor& x) { return IntSpan(x.shape()).first(x.rank() - 2); };
    const Tensor& y = site.outputs[0];
    const IntSpan b = leading(site.inputs[kWeights]);
    MatMulProblem problem{.batch = product(leading(y)),
                          .m = y.shape()[rank - 2],
                          .n = y.shape().back(),
                          .k = site.inputs[kData].shape().back(),
                          .transpose_b = transposed};
    const bool shared = product(b) == 1;  // Then the batch is only more rows.
    if (shared) problem.m *= std::exchange(problem.batch, 1);
    const Tiling tiling = shared ? tile_matrices(rank, problem)
                                 : tile_matrices(rank, problem, leading(y), leading(site.inputs[kData]), b);
    const Launcher launch = launcher(op, tiles.plan(tiling, problem.k));
    if (turned) return filters.call_of(site, kName, 0, launch);
    return Call{kName, [launch](const Frame& frame) { launch(frame, frame.inputs[kWeights]); }};
  };
  return Kernel{.plan = plan, .packed = turned ? filters.packed() : Ints()};
}

MaybeKernel lower_product(const op::Conv& conv, const op::Quantized& op, const Node& node, Gpu& gpu) {
  const Value& weights = *node.input(kWeights);
  // A tile would have a single column in use. The float kernel is far better at that, but is not exact.
  const bool depthwise = conv.groups > 1 && weights.size(0) == conv.groups && weights.size(1) == 1;
  if (conv.window.kernel.size() > kMaxSpatialAxes || (depthwise && op.to != DType::kI32)) return std::nullopt;
  const auto codings =
      codings_of(op, node, product(std::span(weights.shape()).subspan(1)), {}, {false, -weights.rank()});
  if (!codings) return std::nullopt;
  const IntegerTiles tiles(gpu, conv.activation, *codings, define_window_rows(false));
  const Filters filters(gpu, node, 1, {0, 1, 3, 2});
  const auto plan = [tiles, filters](const Site& site) {
    const auto& bound = site.as<op::Quantized>();
    const auto& [window, groups, activation] = std::get<op::Conv>(bound.op);
    const Ints& x = site.inputs[kData].shape();
    const Tiling tiling = tile_windows(window, groups, x, site.outputs[0].shape());
    return filters.call_of(site, kName, 0, launcher(bound, tiles.plan(tiling, x.back() / groups)));
  };
  return Kernel{.plan = plan, .packed = filters.packed()};
}

}  // namespace

MaybeKernel lower(const op::Quantized& op, const Node& node, const Target& target) {
  if (const auto* matmul = std::get_if<op::MatMul>(&op.op)) return lower_product(*matmul, op, node, target.gpu);
  if (const auto* conv = std::get_if<op::Conv>(&op.op)) return lower_product(*conv, op, node, target.gpu);
  return std::nullopt;
}

}  // namespace stretto::gpu
