// Convolution of any rank. A dense or grouped one is a matrix product whose rows are windows, read where they lie in
// the image. A depthwise one slides its window over each channel.
#include <algorithm>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/pad.h"
#include "backends/cpu/storage.h"
#include "backends/cpu/window_walk.h"
#include "backends/cpu/winograd.h"

namespace stretto::cpu {
namespace {

Call plan_depthwise(Isa isa, WeightCache* cache, const Site& site) {
  const auto& conv = site.as<op::Conv>();
  const int64_t channels = conv.groups;
  const int64_t taps = product(conv.window.kernel);
  const Packing by_tap{"depthwise", channels * taps, [=](const float* from, float* to, Team& /*team*/) {
                         transpose_kernel(isa)(from, taps, to, channels, channels, taps);
                       }};
  Scratch scratch;
  const PackedInput weights(site, kWeights, cache, by_tap, scratch);
  const WindowWalk walk(site, conv.window, {}, {}, scratch);
  const auto run = [=, function = window_kernels(isa).convolve, activation = Activation(isa, conv.activation)](
                       const Frame& frame) { walk.run(frame, function, weights.get(frame), activation); };
  return {"conv_depthwise", run, scratch.bytes()};
}

/// Each group's weights [outputs, inputs, taps] become a matrix [taps * inputs, outputs].
Packing pack_filters(const Panels& panels, int64_t groups, int64_t outputs, int64_t inputs, int64_t taps) {
  return {panels.name("filters in " + std::to_string(groups)), checked_mul(groups, panels.floats()),
          [=](const float* from, float* to, Team& team) {
            panels.for_each(team, groups, [&](int64_t group, int64_t panel) {
              for (int64_t tap = 0; tap < taps; ++tap) {
                panels.pack(panel, from + (group * outputs * inputs * taps) + tap, {taps, inputs * taps},
                            to + (group * panels.floats()), tap * inputs, inputs);
              }
            });
          }};
}

/// The taps of a window in an image with these strides, each `length` channels long. Neighbours that touch are joined.
std::vector<Segment> window_segments(const op::Window& window, IntSpan image_strides, int64_t length) {
  Ints steps;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    steps.push_back(checked_mul(window.dilations[axis], image_strides[axis + 1]));
  }
  const LoopNest taps(window.kernel, {steps});
  std::vector<Segment> segments;
  for (int64_t tap = 0; tap < taps.count(); ++tap) {
    const int64_t offset = taps.offset(0, tap);
    if (segments.empty() || segments.back().offset + segments.back().length != offset) segments.push_back({offset, 0});
    segments.back().length += length;
  }
  return segments;
}

/// A spatial list, with `outside` for the batch and the channels.
Ints for_all_axes(Ints spatial, int64_t outside) {
  spatial.insert(spatial.begin(), outside);
  spatial.push_back(outside);
  return spatial;
}

Call plan_dense(Isa isa, const WeightStore& store, const Site& site) {
  const auto& conv = site.as<op::Conv>();
  const Ints& out_shape = site.outputs[0].shape();
  const int64_t inputs = site.inputs[kWeights].shape()[1];
  const int64_t outputs = out_shape.back() / conv.groups;
  const int64_t taps = product(conv.window.kernel);
  Scratch scratch;

  // With a padded copy of the image, every window has the same segments, and the micro-kernel needs no table of them.
  // The copy moves each pixel once, where the product uses it once for every tap and output.
  const Ints before = for_all_axes(to_ints(conv.window.pad_before), 0);
  const Ints after = for_all_axes(to_ints(conv.window.pad_after), 0);
  Ints image = site.inputs[kData].shape();
  for (size_t axis = 0; axis < image.size(); ++axis) image[axis] += before[axis] + after[axis];
  std::optional<Padder> padder;
  Scratch::Part<float> padded;
  if (image != site.inputs[kData].shape() && inputs > 0) {
    padded = scratch.add(product(image));
    padder.emplace(isa, site.inputs[kData], before, after, op::PadMode::kConstant);
  }

  const Ints image_strides = dense_strides(image);
  Ints place_steps = for_all_axes(conv.window.strides, 1);
  std::ranges::transform(place_steps, image_strides, place_steps.begin(), checked_mul);
  const Gemm gemm(isa,
                  {LoopNest(IntSpan(out_shape).first(out_shape.size() - 1), {place_steps}),
                   window_segments(conv.window, image_strides, inputs), outputs, out_shape.back(), conv.groups},
                  conv.activation, site.threads, store.format);
  const Panels panels(isa, taps * inputs, outputs, store.format);
  const PackedInput weights(site, kWeights, store.cache, pack_filters(panels, conv.groups, outputs, inputs, taps),
                            scratch);

  const auto run = [=](const Frame& frame) {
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
    const Ints& weights = site.inputs[kWeights].shape();
    if (groups > 1 && weights[0] == groups && weights[1] == 1) return plan_depthwise(isa, store.cache, site);
    std::optional<Call> winograd = plan_winograd(isa, transformed, site);
    return winograd ? std::move(*winograd) : plan_dense(isa, store, site);
  };
  return Kernel{plan, {kWeights}};
}

}  // namespace stretto::cpu
