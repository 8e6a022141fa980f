#include "backends/cpu/window_walk.h"

#include <algorithm>

#include "base/limits.h"

namespace stretto::cpu {

WindowWalk::WindowWalk(Isa isa, WindowFunction function, const Site& site, const op::Window& window,
                       const Shape& counted_before, const Shape& counted_after, Scratch& scratch)
    : function_(function), channels_(site.outputs[0].shape().back()), kernel_taps_(product(window.kernel)) {
  const Ints& image = site.inputs[0].shape();
  const Ints strides = dense_strides(image);
  image_floats_ = strides[0];
  line_floats_ = strides[strides.size() - 3];
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    const int64_t size = image[i + 1];
    const int64_t before = window.pad_before[i].value();
    const int64_t dilation = window.dilations[i];
    Axis& axis = axes_.emplace_back(Axis{site.outputs[0].shape()[i + 1],
                                         window.kernel[i],
                                         checked_mul(-before, strides[i + 1]),
                                         checked_mul(window.strides[i], strides[i + 1]),
                                         checked_mul(dilation, strides[i + 1]),
                                         {}});
    const int64_t low = counted_before.empty() ? 0 : -counted_before[i].value();
    const int64_t high = counted_after.empty() ? size : size + counted_after[i].value();
    check_room(axis.places, sizeof(Reach));
    axis.reaches.reserve(axis.places);
    for (int64_t place = 0; place < axis.places; ++place) {
      const auto taps_below = [&](int64_t limit) {
        return std::clamp<int64_t>(ceil_div(limit + before - (place * window.strides[i]), dilation), 0, axis.kernel);
      };
      axis.reaches.push_back({taps_below(0), taps_below(size), taps_below(high) - taps_below(low)});
    }
    taps_ *= std::min(axis.kernel, std::max<int64_t>(size, 1));
  }
  const Axis& last = axes_.back();
  for (int64_t place = 0; place < last.places; ++place) {
    if (place == 0 || last.reaches[place] != last.reaches[place - 1]) run_starts_.push_back(place);
  }
  run_starts_.push_back(last.places);
  if (const WindowKernels& kernels = window_kernels(isa);
      function == kernels.convolve && window.dilations.back() == 1) {
    const int64_t padding = std::max(window.pad_before.back().value(), window.pad_after.back().value());
    whole_row_ = kernels.convolve_row({last.places, channels_, last.kernel, window.strides.back(), padding});
  }
  rows_ = site.outputs[0].count() / (last.places * channels_);
  row_taps_ = scratch.add<RowTap>(taps_, site.threads);
  run_taps_ = scratch.add<Tap>(taps_, site.threads);
}

std::span<WindowWalk::RowTap> WindowWalk::row_taps(int64_t row, RowTap* taps, int64_t& counted) const {
  taps[0] = {0, 0};
  int64_t count = 1;
  int64_t numbers = axes_.back().kernel;
  for (size_t i = axes_.size() - 1; i-- > 0; row /= axes_[i].places, numbers *= axes_[i].kernel) {
    const Axis& axis = axes_[i];
    const int64_t place = row % axis.places;
    const Reach& reach = axis.reaches[place];
    // Backwards, so that the first group of taps, which the others are made from, is changed last.
    for (int64_t tap = reach.end_tap; tap-- > reach.first_tap;) {
      const int64_t offset = axis.origin + (place * axis.place_step) + (tap * axis.tap_step);
      for (int64_t j = 0; j < count; ++j) {
        taps[((tap - reach.first_tap) * count) + j] = {taps[j].offset + offset, taps[j].number + (tap * numbers)};
      }
    }
    count *= reach.end_tap - reach.first_tap;
    counted *= reach.counted;
  }
  for (int64_t j = 0; j < count; ++j) taps[j].offset += row * image_floats_;
  return {taps, static_cast<size_t>(count)};
}

std::pair<int64_t, int64_t> WindowWalk::reach_of(int64_t row) const {
  int64_t first = 0;
  int64_t last = 0;
  for (size_t i = axes_.size() - 1; i-- > 0; row /= axes_[i].places) {
    const Axis& axis = axes_[i];
    const int64_t place = row % axis.places;
    const Reach& reach = axis.reaches[place];
    if (reach.first_tap == reach.end_tap) return {0, 0};
    first += axis.origin + (place * axis.place_step) + (reach.first_tap * axis.tap_step);
    last += axis.origin + (place * axis.place_step) + ((reach.end_tap - 1) * axis.tap_step);
  }
  return {(row * image_floats_) + first, (row * image_floats_) + last + line_floats_};
}

int64_t WindowWalk::most_reach() const {
  int64_t most = line_floats_;
  for (const Axis& axis : std::span(axes_).first(axes_.size() - 1)) {
    most = checked_add(most, checked_mul(axis.kernel - 1, axis.tap_step));
  }
  return std::min(most, image_floats_);
}

void WindowWalk::run_row(const Frame& frame, int thread, int64_t row, const WindowRow& operands) const {
  const Axis& last = axes_.back();
  Tap* const taps = run_taps_.in(frame, thread);
  WindowRun run{.channels = channels_,
                .input_step = last.place_step,
                .bias = operands.bias,
                .low = operands.low,
                .high = operands.high,
                .weights_step = kernel_taps_ * channels_};
  int64_t counted = 1;
  const std::span<RowTap> outer = row_taps(row, row_taps_.in(frame, thread), counted);
  for (RowTap& above : outer) {
    above.offset =
        (operands.image_period > 0 ? above.offset % operands.image_period : above.offset) - operands.image_start;
  }
  if (whole_row_ != nullptr) return run_whole_row(run, outer, taps, operands);

  InterruptPacer pacer;
  for (size_t i = 0; i + 1 < run_starts_.size(); ++i) {
    const int64_t place = run_starts_[i];
    const Reach& reach = last.reaches[place];
    const int64_t origin = last.origin + (place * last.place_step);
    Tap* next = taps;
    for (const RowTap& above : outer) {
      for (int64_t tap = reach.first_tap; tap < reach.end_tap; ++tap) {
        *next++ = {operands.image + (above.offset + origin + (tap * last.tap_step)),
                   operands.weights != nullptr ? operands.weights + ((above.number + tap) * channels_) : nullptr};
      }
    }
    run.taps = {taps, next};
    run.pixels = run_starts_[i + 1] - place;
    run.out = operands.out + (place * channels_);
    run.residual = operands.residual != nullptr ? operands.residual + (place * channels_) : nullptr;
    run.scale = 1 / static_cast<float>(counted * reach.counted);
    pacer.count(std::ssize(run.taps) * run.pixels * channels_);
    function_(run);
  }
}

void WindowWalk::run_whole_row(WindowRun& run, std::span<const RowTap> outer, Tap* taps,
                               const WindowRow& operands) const {
  run.taps = {taps, outer.size()};
  for (const RowTap& above : outer)
    *taps++ = {operands.image + above.offset, operands.weights + (above.number * channels_)};
  run.pixels = axes_.back().places;
  run.pad_before = -axes_.back().origin / channels_;
  run.image_width = line_floats_ / channels_;
  run.out = operands.out;
  run.residual = operands.residual;
  whole_row_(run);
}

void WindowWalk::finish_row(const Frame& frame, int thread, int64_t row, WindowRow operands,
                            const Activation& activation) const {
  operands.bias = frame.input(kBias);
  if (const float* residual = frame.input(kResidual)) operands.residual = residual + (row * row_floats());
  operands.low = activation.low;
  operands.high = activation.high;
  run_row(frame, thread, row, operands);
  activation.finish(operands.out, row_floats());
}

void WindowWalk::run(const Frame& frame, const float* weights, const Activation& activation) const {
  frame.team.for_ranges(rows_, row_cycles(), [&](int64_t begin, int64_t end, int thread) {
    for (int64_t row = begin; row < end; ++row) {
      float* out = frame.output() + (row * row_floats());
      finish_row(frame, thread, row, {.image = frame.input(kData), .weights = weights, .out = out}, activation);
    }
  });
}

std::shared_ptr<const Linewise> WindowWalk::linewise(const Site& site, const op::Window& window, const float* weights,
                                                     const Activation& activation) const {
  std::shared_ptr<Linewise> lines = window_lines(site, window, row_cycles());
  if (!lines) return nullptr;
  lines->make = [=, walk = *this](const Frame& frame, int thread, int64_t line, const LineBuffer& input,
                                  std::byte* out) {
    const WindowRow operands{.image = input.at(0),
                             .image_period = input.capacity * walk.line_floats_,
                             .weights = weights,
                             .out = reinterpret_cast<float*>(out)};
    walk.finish_row(frame, thread, line, operands, activation);
  };
  return lines;
}

std::shared_ptr<Linewise> window_lines(const Site& site, const op::Window& window, int64_t cycles) {
  const Ints& in = site.inputs[0].shape();
  const Ints& out = site.outputs[0].shape();
  if (in.size() != 4 || site.inputs[0].count() == 0) return nullptr;
  const int64_t extent = ((window.kernel[0] - 1) * window.dilations[0]) + 1;
  const LineGeometry geometry{in[0], in[1], out[1], extent, window.strides[0], window.pad_before[0].value()};
  constexpr int64_t kBytes = sizeof(float);
  return std::make_shared<Linewise>(Linewise{geometry, in[2] * in[3] * kBytes, out[2] * out[3] * kBytes, cycles});
}

}  // namespace stretto::cpu
