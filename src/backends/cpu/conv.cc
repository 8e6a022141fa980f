// Convolution of any rank. A dense or grouped one is a matrix product whose rows are windows, read where they lie in
// the image. One that is depthwise, or nearly so, slides its window over vectors of channels.
#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/product_rows.h"
#include "backends/cpu/storage.h"
#include "backends/cpu/window_walk.h"
#include "backends/cpu/winograd.h"

namespace stretto::cpu {
namespace {

/// Null unless the groups are so small that a vector should run across them.
WindowFunction window_function(Isa isa, int64_t groups, IntSpan weights) {
  const int64_t size = weights[1];
  if (groups == 1 || weights[0] != groups * size) return nullptr;
  const WindowKernels& kernels = window_kernels(isa);
  return size == 1   ? kernels.convolve
         : size == 4 ? kernels.convolve_fours
         : size == 8 ? kernels.convolve_eights
                     : nullptr;
}

Call plan_sliding(Isa isa, WeightCache* cache, const Site& site, WindowFunction function) {
  const auto& conv = site.as<op::Conv>();
  const int64_t channels = site.outputs[0].shape().back();
  const int64_t taps = site.inputs[kWeights].count() / channels;  // Of all a group's inputs.
  const Packing by_tap{"by tap", channels * taps, [=](const float* from, float* to, Team& /*team*/) {
                         transpose_kernel(isa)(from, taps, to, channels, channels, taps);
                       }};
  Scratch scratch;
  const PackedInput weights(site, kWeights, cache, by_tap, scratch);
  const WindowWalk walk(site, conv.window, {}, {}, scratch);
  const auto run = [=, activation = Activation(isa, conv.activation)](const Frame& frame) {
    walk.run(frame, function, weights.get(frame), activation);
  };
  return {channels == conv.groups ? "conv_depthwise" : "conv_small_groups", run, scratch.bytes()};
}

Call plan_dense(Isa isa, const WeightStore& store, const Site& site) {
  const auto& conv = site.as<op::Conv>();
  const Ints& out_shape = site.outputs[0].shape();
  const int64_t inputs = site.inputs[kWeights].shape()[1];
  const int64_t outputs = out_shape.back() / conv.groups;
  const int64_t taps = product(conv.window.kernel);
  Scratch scratch;
  WindowRows rows(isa, site.inputs[kData], conv.window, out_shape, inputs);
  const Scratch::Part<float> padded = scratch.add(rows.padder ? product(rows.padded_shape) : 0);
  const Gemm gemm(isa, {std::move(rows.starts), std::move(rows.segments), outputs, out_shape.back(), conv.groups},
                  conv.activation, site.threads, store.format);
  const Panels panels(isa, taps * inputs, outputs, store.format);
  const PackedInput weights(site, kWeights, store.cache, pack_filters(panels, conv.groups, outputs, inputs, taps),
                            scratch);

  const auto run = [=, padder = std::move(rows.padder)](const Frame& frame) {
    if (padder) padder->run(frame.inputs[kData], nullptr, padded.in(frame), frame.team);
    const float* x = padder ? padded.in(frame) : frame.input(kData);
    const float* packed = weights.get(frame);
    gemm.run(frame.team, [&](int64_t group) {
      const auto columns_of = [&](const float* row) { return row != nullptr ? row + (group * outputs) : nullptr; };
      return GemmOperands{x + (group * inputs), packed + (group * panels.floats()), frame.output() + (group * outputs),
                          columns_of(frame.input(kBias)), columns_of(frame.input(kResidual))};
    });
  };
  return {conv.groups > 1 ? "conv_grouped" : taps == 1 ? "conv_pointwise" : "conv", run, scratch.bytes()};
}

}  // namespace

MaybeKernel lower(const op::Conv& op, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  const auto plan = [groups = op.groups, isa = machine.isa, store = store_for(machine, node, kWeights),
                     transformed = winograd_store_for(machine, node)](const Site& site) {
    if (const WindowFunction function = window_function(isa, groups, site.inputs[kWeights].shape())) {
      return plan_sliding(isa, store.cache, site, function);
    }
    std::optional<Call> winograd = plan_winograd(isa, transformed, site);
    return winograd ? std::move(*winograd) : plan_dense(isa, store, site);
  };
  return Kernel{plan, {kWeights}};
}

}  // namespace stretto::cpu
