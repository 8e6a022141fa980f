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

// Each line reads all the weights, so they must stay in L2, and serve a few tiles each time.
constexpr int64_t kMaxLineWeightBytes = 128 << 10;
constexpr int64_t kMinLinePixels = 24;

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
  Scratch scratch;
  const PackedInput weights(site, kWeights, cache, pack_by_tap(isa, channels, taps), scratch);
  const WindowWalk walk(isa, function, site, conv.window, {}, {}, scratch);
  const Activation activation(isa, conv.activation);
  return {.name = channels == conv.groups ? "conv_depthwise" : "conv_small_groups",
          .run = [=](const Frame& frame) { walk.run(frame, weights.get(frame), activation); },
          .scratch_bytes = scratch.bytes(),
          .lines = cache != nullptr ? walk.linewise(site, conv.window, weights.constant(), activation) : nullptr};
}

/// A product for each line, or null where that would be slower. `padded` is where the padder's copy goes.
std::shared_ptr<const Linewise> dense_lines(Isa isa, const Site& site, const WindowRows& rows,
                                            Scratch::Part<float> padded, const float* weights, PanelFormat format) {
  const auto& conv = site.as<op::Conv>();
  const Ints& out = site.outputs[0].shape();
  if (weights == nullptr || conv.groups > 1 || out.size() != 4 || out[2] < kMinLinePixels ||
      site.inputs[kWeights].byte_size() > kMaxLineWeightBytes) {
    return nullptr;
  }
  const Ints strides = dense_strides(rows.padded_shape);
  const LoopNest starts(Ints{out[2]}, {{conv.window.strides[1] * strides[2]}});
  const Gemm gemm(isa, {starts, rows.segments, out[3], out[3]}, conv.activation, 1, format);
  std::shared_ptr<Linewise> lines = window_lines(site, conv.window, gemm.cycles());
  if (!lines) return nullptr;

  // A window of several lines is read by offsets, so it needs them in one piece.
  if (rows.padder || lines->geometry.extent > 1) {
    lines->prepare = [padded, padder = rows.padder](const Frame& frame) {
      if (padder) padder->run(frame.inputs[kData], nullptr, padded.in(frame), frame.team);
    };
  }
  lines->make = [=, geometry = lines->geometry, is_padded = rows.padder.has_value(), line_floats = out[2] * out[3]](
                    const Frame& frame, int /*thread*/, int64_t line, const LineBuffer& input, std::byte* result) {
    const int64_t top = line % geometry.height * geometry.stride;
    const float* x = is_padded ? padded.in(frame) + (line / geometry.height * strides[0]) + (top * strides[1])
                               : input.at(geometry.reach(line).first);
    const float* residual = frame.input(kResidual);
    gemm.run_here({x, weights, reinterpret_cast<float*>(result), frame.input(kBias),
                   residual != nullptr ? residual + (line * line_floats) : nullptr});
  };
  return lines;
}

Call plan_dense(Isa isa, const WeightStore& store, const Site& site) {
  const auto& conv = site.as<op::Conv>();
  const Ints& out_shape = site.outputs[0].shape();
  const int64_t inputs = site.inputs[kWeights].shape()[1];
  const int64_t outputs = out_shape.back() / conv.groups;
  const int64_t taps = product(conv.window.kernel);
  Scratch scratch;
  const WindowRows rows(isa, site.inputs[kData], conv.window, out_shape, inputs);
  const Scratch::Part<float> padded = scratch.add(rows.padder ? product(rows.padded_shape) : 0);
  const Gemm gemm(isa, {rows.starts, rows.segments, outputs, out_shape.back(), conv.groups}, conv.activation,
                  site.threads, store.format);
  const Panels panels(isa, taps * inputs, outputs, store.format);
  const PackedInput weights(site, kWeights, store.cache, pack_filters(panels, conv.groups, outputs, inputs, taps),
                            scratch);

  const auto run = [=, padder = rows.padder](const Frame& frame) {
    if (padder) padder->run(frame.inputs[kData], nullptr, padded.in(frame), frame.team);
    const float* x = padder ? padded.in(frame) : frame.input(kData);
    const float* packed = weights.get(frame);
    gemm.run(frame.team, [&](int64_t group) {
      const auto columns_of = [&](const float* row) { return row != nullptr ? row + (group * outputs) : nullptr; };
      return GemmOperands{x + (group * inputs), packed + (group * panels.floats()), frame.output() + (group * outputs),
                          columns_of(frame.input(kBias)), columns_of(frame.input(kResidual))};
    });
  };
  return {.name = conv.groups > 1 ? "conv_grouped"
                  : taps == 1     ? "conv_pointwise"
                                  : "conv",
          .run = run,
          .scratch_bytes = scratch.bytes(),
          .lines = dense_lines(isa, site, rows, padded, weights.constant(), store.format)};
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
