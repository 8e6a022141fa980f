// Convolution and its transpose. One with a filter for each channel has a kernel of its own; a pointwise one is a
// matrix product; any other is a library's, or a tiled product that gathers its windows as it goes.
#include <algorithm>

#include "backends/gpu/kernels/filters.h"
#include "backends/gpu/kernels/formulas.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/tiles.h"
#include "backends/gpu/kernels/windows.h"

namespace stretto::gpu {
namespace {

constexpr std::string_view kDepthwiseBody = R"(
  int number = ITEM;
  if (number >= a.count) return;
  const int channel = split(&number, a.channels);
  const Place place = place_of(a.window, number);
  float sums[LANES];
  UNROLL for (int l = 0; l < LANES; ++l) sums[l] = 0;
  FOR_EACH_TAP(const Pack pack = x[pixel * a.channels.size + channel]; const Pack weights = w[tap * a.channels.size + channel];
               UNROLL for (int l = 0; l < LANES; ++l) sums[l] += widen(pack.lane[l]) * widen(weights.lane[l]))
  if (bias) {
    const Pack pack = bias[channel];
    UNROLL for (int l = 0; l < LANES; ++l) sums[l] += widen(pack.lane[l]);
  }
  if (residual) {
    const Pack pack = residual[ITEM];
    UNROLL for (int l = 0; l < LANES; ++l) sums[l] += widen(pack.lane[l]);
  }
  Pack out;
  UNROLL for (int l = 0; l < LANES; ++l) out.lane[l] = narrow(activate(sums[l], a.first, a.second));
  y[ITEM] = out;
)";

bool is_supported(const op::Window& window, const Node& node) {
  return is_float(node.output()->dtype()) && window.kernel.size() <= kMaxSpatialAxes;
}

bool is_pointwise(const op::Conv& conv) {
  const auto all = [](const auto& list, int64_t value) { return std::ranges::count(list, value) == std::ssize(list); };
  const op::Window& window = conv.window;
  return conv.groups == 1 && all(window.kernel, 1) && all(window.strides, 1) && all(window.pad_before, 0) &&
         all(window.pad_after, 0);
}

Kernel depthwise(const op::Conv& op, const Node& node, const Target& target) {
  const DType dtype = node.output()->dtype();
  const int64_t lanes = lanes_for(dtype, Shape{op.groups});
  const Routine routine(
      target.gpu,
      {define_element(dtype, lanes) + define_taps(op.window) + define_unary("activate", op.activation.fn, dtype),
       "const Pack* x, const Pack* w, const Pack* bias, const Pack* residual, Pack* y",
       "int count; Divisor channels; float first, second; Window window;", std::string(kDepthwiseBody)});
  const Filters filters(target.gpu, node, 1, {0, 2, 3, 1});
  const auto plan = [routine, filters, lanes](const Site& site) {
    const auto& conv = site.as<op::Conv>();
    const Ints y = in_packs(site.outputs[0].shape(), lanes);
    Words words;
    words.ints({product(y)}).divisor(y.back()).attributes(conv.activation);
    add_window(words, conv.window, site.inputs[kData].shape(), y);
    return filters.call_of(site, as_kernel("depthwise", routine.over(product(y), std::move(words))));
  };
  return {.plan = plan, .packed = filters.packed()};
}

Kernel pointwise(const op::Conv& op, const Node& node, const Target& target) {
  const TiledMatMul tiled(target.gpu, node.output()->dtype(), op.activation, 2);
  return {
      [tiled, activation = op.activation, choose = Chooser(target.libraries, node, op.activation)](const Site& site) {
        const Tensor& y = site.outputs[0];
        const int64_t n = y.shape().back();
        const MatMulProblem problem{y.dtype(),
                                    1,
                                    y.count() / n,
                                    n,
                                    site.inputs[kData].shape().back(),
                                    0,
                                    0,
                                    true,
                                    site.has_input(kBias),
                                    site.has_input(kResidual),
                                    activation};
        return call_of(choose(problem, tiled.plan(problem)));
      }};
}

LibraryKernel plan_windows(const TiledProduct& tiled, const op::Window& window, int64_t groups, const Site& site) {
  return tiled.plan(tile_windows(window, groups, site.inputs[kData].shape(), site.outputs[0].shape()));
}

ConvProblem describe_problem(const Site& site) {
  const auto& [window, groups, activation] = site.as<op::Conv>();
  Ints weights = site.inputs[kWeights].shape();
  std::rotate(weights.begin() + 1, weights.begin() + 2, weights.end());
  return {site.outputs[0].dtype(),
          site.inputs[kData].shape(),
          weights,
          site.outputs[0].shape(),
          window.strides,
          window.dilations,
          to_ints(window.pad_before),
          to_ints(window.pad_after),
          groups,
          site.has_input(kBias),
          site.has_input(kResidual),
          activation};
}

}  // namespace

MaybeKernel lower(const op::Conv& op, const Node& node, const Target& target) {
  if (!is_supported(op.window, node)) return std::nullopt;
  const Value& weights = *node.input(kWeights);
  if (weights.size(0) == op.groups && weights.size(1) == 1) return depthwise(op, node, target);
  // cuBLASLt's epilogue stops at ReLU, where cuDNN's goes on to the activations of mobile networks.
  const bool plain = op.activation == op::Unary{} || op.activation == op::kRelu;
  if (is_pointwise(op) && (plain || target.gpu.driver().dialect() != Dialect::kCuda))
    return pointwise(op, node, target);

  const TiledProduct tiled(target.gpu, node.output()->dtype(), op.activation, define_window_rows(false));
  const Filters filters(target.gpu, node, 1, {0, 1, 3, 2});
  const auto plan = [tiled, filters, choose = Chooser(target.libraries, node, op.activation)](const Site& site) {
    const auto& conv = site.as<op::Conv>();
    return filters.call_of(site, choose(describe_problem(site), plan_windows(tiled, conv.window, conv.groups, site)));
  };
  return Kernel{.plan = plan, .packed = filters.packed()};
}

MaybeKernel lower(const op::ConvTranspose& op, const Node& node, const Target& target) {
  if (!is_supported(op.window, node)) return std::nullopt;
  const TiledProduct tiled(target.gpu, node.output()->dtype(), op.activation, define_window_rows(true));
  const Filters filters(target.gpu, node, op.groups, {0, 2, 3, 1});
  const auto plan = [tiled, filters](const Site& site) {
    const auto& conv = site.as<op::ConvTranspose>();
    return filters.call_of(site, plan_windows(tiled, conv.window, conv.groups, site));
  };
  return Kernel{.plan = plan, .packed = filters.packed()};
}

}  // namespace stretto::gpu
