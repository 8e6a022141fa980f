// Transposed convolution of any rank. A matrix product gives what each input pixel contributes through each tap, and
// then each pixel of the result adds up those that reach it, so no zero is multiplied and no two threads write alike.
// A depthwise one needs no product: it weighs the input as it adds.
#include <algorithm>
#include <utility>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/tap_sums.h"
#include "backends/cpu/storage.h"
#include "base/limits.h"

namespace stretto::cpu {
namespace {

// With fewer outputs in a group, a product for each tap would leave most of a vector idle, so all taps share one.
constexpr int64_t kFewOutputs = 4;
// The floats of the result that a task finishes at a time, which stay in the cache for the activation.
constexpr int64_t kChunkFloats = 16 << 10;

/// Where the values to be added lie. The channels come in `parts` of equal width, each of which is dense.
struct Contributions {
  int64_t parts;
  int64_t part_step;
  int64_t tap_step;
  int64_t pixel_step;
};

/// Position cell * stride + phase of the result takes input position cell + shift through each tap of that phase.
struct Axis {
  struct Tap {
    int64_t number;  ///< Its share of the tap's number among those of all axes.
    int64_t shift;
  };

  int64_t old_size;
  int64_t new_size;
  int64_t stride;
  int64_t pixel_stride;
  std::vector<std::vector<Tap>> phases;
};

class Collector {
 public:
  Collector(Isa isa, const Site& site, Contributions from, Scratch& scratch)
      : kernels_(&tap_sum_kernels(isa)),
        activation_(isa, site.as<op::ConvTranspose>().activation),
        from_(from),
        channels_(site.outputs[0].shape().back()),
        taps_(product(site.as<op::ConvTranspose>().window.kernel)) {
    const op::Window& window = site.as<op::ConvTranspose>().window;
    const IntSpan image = IntSpan(site.inputs[kData].shape()).subspan(1, window.kernel.size());
    const Ints pixel_strides = dense_strides(image);
    const Ints tap_strides = dense_strides(window.kernel);
    image_pixels_ = product(image);
    for (size_t i = 0; i < image.size(); ++i) {
      const int64_t stride = window.strides[i];
      Axis& axis = axes_.emplace_back(Axis{image[i], site.outputs[0].shape()[i + 1], stride, pixel_strides[i], {}});
      check_room(std::min(stride, axis.new_size), sizeof(std::vector<Axis::Tap>));
      check_room(window.kernel[i], sizeof(Axis::Tap));
      axis.phases.resize(std::min(stride, axis.new_size));
      for (int64_t tap = 0; tap < window.kernel[i]; ++tap) {
        const int64_t reach = checked_add(checked_mul(tap, window.dilations[i]), -window.pad_before[i].value());
        const int64_t cells = floor_div(reach, stride);
        const int64_t phase = reach - (cells * stride);
        if (phase < axis.new_size) axis.phases[phase].push_back({tap * tap_strides[i], -cells});
      }
    }
    const Axis& last = axes_.back();
    lines_ = site.outputs[0].count() / (last.new_size * channels_);
    chunk_cells_ = std::max<int64_t>(kChunkFloats / (channels_ * std::ssize(last.phases)), 4);
    line_taps_ = scratch.add<TapOffsets>(2 * taps_, site.threads);
    run_taps_ = scratch.add<TapOffsets>(taps_, site.threads);
  }

  /// `weights` is [taps, channels], or null.
  void run(const Frame& frame, const float* values, const float* weights) const {
    const Axis& last = axes_.back();
    const int64_t cells = ceil_div(last.new_size, last.stride);
    const int64_t chunks = ceil_div(cells, chunk_cells_);
    frame.team.for_ranges(
        lines_ * chunks, 100 + (last.new_size * channels_ / chunks), [&](int64_t begin, int64_t end, int thread) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t first = task % chunks * chunk_cells_;
            const Chunk chunk{task / chunks, first, std::min(cells, first + chunk_cells_),
                              taps_of_line(task / chunks, line_taps_.in(frame, thread))};
            for (int64_t phase = 0; phase < std::ssize(last.phases); ++phase) {
              add_phase(frame, chunk, phase, values, weights, run_taps_.in(frame, thread));
            }
            const int64_t pixels = std::min(last.new_size, chunk.end * last.stride) - (first * last.stride);
            activation_.finish(frame.output() + offset_of(chunk.line, first, 0), pixels * channels_);
          }
        });
  }

 private:
  /// Some cells of one line along the last axis.
  struct Chunk {
    int64_t line;
    int64_t begin;
    int64_t end;
    std::span<const TapOffsets> taps;  ///< Of all the other axes.
  };

  int64_t offset_of(int64_t line, int64_t cell, int64_t phase) const {
    return ((line * axes_.back().new_size) + (cell * axes_.back().stride) + phase) * channels_;
  }

  /// Appends `taps`, each moved on by one tap of a further axis, if that lies inside the input.
  TapOffsets* extend(std::span<const TapOffsets> taps, const Axis& axis, const Axis::Tap& tap, int64_t cell,
                     TapOffsets* to) const {
    const int64_t position = cell + tap.shift;
    if (position < 0 || position >= axis.old_size) return to;
    const int64_t value = (position * axis.pixel_stride * from_.pixel_step) + (tap.number * from_.tap_step);
    for (const TapOffsets& known : taps) *to++ = {known.value + value, known.weight + (tap.number * channels_)};
    return to;
  }

  /// `room` has two halves, which take turns.
  std::span<const TapOffsets> taps_of_line(int64_t line, TapOffsets* room) const {
    std::span<TapOffsets> taps(room, 1);
    taps[0] = {0, 0};
    for (size_t i = axes_.size() - 1; i-- > 0; line /= axes_[i].new_size) {
      const Axis& axis = axes_[i];
      const int64_t position = line % axis.new_size;
      TapOffsets* const first = taps.data() == room ? room + taps_ : room;
      TapOffsets* end = first;
      for (const Axis::Tap& tap : axis.phases[position % axis.stride])
        end = extend(taps, axis, tap, position / axis.stride, end);
      taps = {first, end};
    }
    for (TapOffsets& tap : taps) tap.value += line * image_pixels_ * from_.pixel_step;
    return taps;
  }

  /// In runs of cells that have the same taps inside the input.
  void add_phase(const Frame& frame, const Chunk& chunk, int64_t phase, const float* values, const float* weights,
                 TapOffsets* room) const {
    const Axis& axis = axes_.back();
    const int64_t width = channels_ / from_.parts;
    const int64_t end = std::min(chunk.end, ceil_div(axis.new_size - phase, axis.stride));
    InterruptPacer pacer;
    for (int64_t cell = chunk.begin, until = end; cell < end; cell = std::exchange(until, end)) {
      TapOffsets* next = room;
      for (const Axis::Tap& tap : axis.phases[phase]) {
        next = extend(chunk.taps, axis, tap, cell, next);
        for (const int64_t change : {-tap.shift, axis.old_size - tap.shift}) {
          if (change > cell) until = std::min(until, change);
        }
      }
      pacer.count((next - room) * (until - cell) * channels_);
      for (int64_t part = 0; part < from_.parts; ++part) {
        const int64_t at = offset_of(chunk.line, cell, phase) + (part * width);
        const auto moved = [](const float* x, int64_t by) { return x != nullptr ? x + by : nullptr; };
        kernels_->add_taps({{room, next},
                            until - cell,
                            width,
                            moved(values, part * from_.part_step),
                            from_.pixel_step,
                            frame.output() + at,
                            std::min(axis.stride, axis.new_size) * channels_,
                            weights,
                            moved(frame.input(kBias), part * width),
                            moved(frame.input(kResidual), at),
                            activation_.low,
                            activation_.high});
      }
    }
  }

  const TapSumKernels* kernels_;
  Activation activation_;
  Contributions from_;
  int64_t channels_;
  int64_t taps_;
  std::vector<Axis> axes_;
  int64_t image_pixels_;
  int64_t lines_;
  int64_t chunk_cells_;
  Scratch::Part<TapOffsets> line_taps_;
  Scratch::Part<TapOffsets> run_taps_;
};

Call plan_depthwise(Isa isa, const WeightStore& store, const Site& site) {
  const auto& conv = site.as<op::ConvTranspose>();
  const int64_t channels = conv.groups;
  const int64_t taps = product(conv.window.kernel);
  Scratch scratch;
  const PackedInput weights(site, kWeights, store.cache, pack_by_tap(isa, channels, taps), scratch);
  const Collector collector(isa, site, {1, 0, 0, channels}, scratch);
  const auto run = [=](const Frame& frame) { collector.run(frame, frame.input(kData), weights.get(frame)); };
  return {"conv_transpose_depthwise", run, scratch.bytes()};
}

Call plan_dense(Isa isa, const WeightStore& store, const Site& site) {
  const auto& conv = site.as<op::ConvTranspose>();
  const IntSpan image = site.inputs[kData].shape();
  const int64_t pixels = product(image.first(image.size() - 1));
  const int64_t inputs = image.back() / conv.groups;
  const int64_t outputs = site.inputs[kWeights].shape()[1];
  const int64_t taps = product(conv.window.kernel);

  // Either a product [pixels, outputs] for each group and tap, or a product [pixels, outputs * taps] for each group.
  const bool shared = outputs < kFewOutputs;
  const int64_t per_group = shared ? 1 : taps;
  const int64_t products = conv.groups * per_group;
  const int64_t columns = shared ? outputs * taps : outputs;
  const int64_t product_step = shared ? columns : checked_mul(pixels, columns);
  const Contributions layout = shared
                                   ? Contributions{conv.groups * outputs, taps, 1, products * columns}
                                   : Contributions{conv.groups, checked_mul(taps, product_step), product_step, columns};
  GemmShape shape = GemmShape::plain(pixels, inputs, image.back(), columns, layout.pixel_step);
  shape.batch = products;
  const Gemm gemm(isa, shape, {}, site.threads, store.format);

  const Panels panels(isa, inputs, columns, store.format);
  const auto pack = [=](const float* from, float* to, Team& team) {
    panels.for_each(team, products, [&](int64_t index, int64_t panel) {
      panels.pack(panel, from + (index / per_group * inputs * outputs * taps) + (index % per_group),
                  {outputs * taps, per_group}, to + (index * panels.floats()));
    });
  };
  Scratch scratch;
  const PackedInput weights(site, kWeights, store.cache,
                            {panels.name("transposed filters in " + std::to_string(conv.groups)),
                             checked_mul(products, panels.floats()), pack},
                            scratch);
  const auto contributions = scratch.add(product(Ints{products, pixels, columns}));
  const Collector collector(isa, site, layout, scratch);
  const auto run = [=](const Frame& frame) {
    const float* packed = weights.get(frame);
    if (pixels > 0) {
      gemm.run(frame.team, [&](int64_t index) {
        return GemmOperands{frame.input(kData) + (index / per_group * inputs), packed + (index * panels.floats()),
                            contributions.in(frame) + (index * product_step)};
      });
    }
    collector.run(frame, contributions.in(frame), nullptr);
  };
  return {"conv_transpose", run, scratch.bytes()};
}

}  // namespace

MaybeKernel lower(const op::ConvTranspose& op, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  const auto plan = [groups = op.groups, isa = machine.isa,
                     store = store_for(machine, node, kWeights)](const Site& site) {
    const Ints& weights = site.inputs[kWeights].shape();
    return (weights[0] == groups && weights[1] == 1 ? plan_depthwise : plan_dense)(isa, store, site);
  };
  return Kernel{plan, {kWeights}};
}

}  // namespace stretto::cpu
