// Operators that blend rows chosen at run time: GridSample, RoiAlign and EmbeddingBag.
#include <algorithm>
#include <array>
#include <limits>

#include "backends/cpu/countable.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/blends.h"
#include "ir/sampling.h"
#include "ir/scalar_math.h"

namespace stretto::cpu {
namespace {

/// A table for each thread.
class TableRoom {
 public:
  TableRoom(int64_t taps, int64_t results, int threads, Scratch& scratch)
      : taps_(taps),
        results_(results),
        rows_(scratch.add<int32_t>(checked_mul(taps, results), threads)),
        weights_(scratch.add(taps * results, threads)) {}

  TapTable in(const Frame& frame, int thread) const {
    return {rows_.in(frame, thread), weights_.in(frame, thread), taps_, results_};
  }

 private:
  int64_t taps_;
  int64_t results_;
  Scratch::Part<int32_t> rows_;
  Scratch::Part<float> weights_;
};

/// Reads one of an input's indices, and checks it.
int64_t index_at(const Frame& frame, size_t input, bool wide, int64_t i, int64_t size) {
  return scalar::checked_index(wide ? frame.input<int64_t>(input)[i] : frame.input<int32_t>(input)[i], size);
}

Call plan_grid_sample(const BlendKernels& kernels, const Site& site) {
  const auto& op = site.as<op::GridSample>();
  const Ints& shape = site.inputs[0].shape();
  const Ints sizes(shape.begin() + 1, shape.end() - 1);
  const int64_t rank = std::ssize(sizes);
  const int64_t channels = shape.back();
  const int64_t images = shape[0];
  const int64_t image_floats = site.inputs[0].count() / images;
  const int64_t points = site.outputs[0].count() / (images * channels);
  expect_countable(product(sizes), "pixels in an image");

  const int64_t axis_taps =
      op.interpolation == op::Interpolation::kNearest ? 1 : 2 * sampling::filter_radius(op.interpolation);
  const int64_t taps = product(Ints(rank, axis_taps));
  Scratch scratch;
  const TableRoom tables(taps, kGridBlock, site.threads, scratch);
  const TableRoom axis_tables(axis_taps, kGridBlock, site.threads, scratch);
  const auto sample_block = [=, &kernels](const Frame& frame, int64_t image, int64_t first, int thread) {
    const int64_t count = std::min(kGridBlock, points - first);
    const int64_t point = (image * points) + first;
    const TapTable along = axis_tables.in(frame, thread);
    TapTable table = tables.in(frame, thread);
    table.taps = axis_taps;
    std::array<float, kGridBlock> values{};
    for (int64_t axis = 0; axis < rank; ++axis) {
      const float* grid = frame.input(1) + ((point + 1) * rank) - 1 - axis;
      for (int64_t i = 0; i < count; ++i) values[i] = grid[i * rank];
      kernels.grid_taps(op, values.data(), sizes[axis], axis == 0 ? table : along);
      if (axis > 0) kernels.add_axis(table, along, sizes[axis]);
    }
    kernels.sum(table, count, frame.input(0) + (image * image_floats), channels, frame.output() + (point * channels));
  };
  const auto run = [=, blocks = ceil_div(points, kGridBlock)](const Frame& frame) {
    const int64_t cycles = kGridBlock * taps * (3 + (channels / 4));
    frame.team.for_ranges(images * blocks, cycles, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t i = begin; i < end; ++i) sample_block(frame, i / blocks, i % blocks * kGridBlock, thread);
    });
  };
  return {"grid_sample", run, scratch.bytes()};
}

/// What the samples of one bin make of one pixel along an axis.
struct Coverage {
  int64_t pixel;
  float sum;
  float least;
  float most;
};

/// Lists the pixels that a bin touches, once each, in `room`. Sets `all_inside` to false if a sample lies outside.
std::span<const Coverage> cover(const sampling::RoiAxis& axis, int64_t bin, Coverage* room, bool& all_inside) {
  Coverage* end = room;
  const auto add = [&](int64_t pixel, float weight) {
    // The samples move one way, so a pixel that is met again is among the last four.
    Coverage* known = std::ranges::find(end - std::min<int64_t>(end - room, 4), end, pixel, &Coverage::pixel);
    if (known == end) *end++ = {pixel, 0, weight, weight};
    *known = {pixel, known->sum + weight, std::min(known->least, weight), std::max(known->most, weight)};
  };
  int64_t inside = 0;
  axis.for_each_sample(bin, [&](const sampling::RoiAxis::Sample& sample) {
    add(sample.low, 1 - sample.fraction);
    add(sample.high, sample.fraction);
    ++inside;
  });
  all_inside = all_inside && inside > 0 && inside == axis.count();
  return {room, end};
}

class RoiAligner {
 public:
  RoiAligner(const BlendKernels& kernels, const Site& site, Scratch& scratch)
      : kernels_(&kernels),
        op_(site.as<op::RoiAlign>()),
        images_(site.inputs[0].shape()[0]),
        height_(site.inputs[0].shape()[1]),
        width_(site.inputs[0].shape()[2]),
        channels_(site.inputs[0].shape()[3]),
        regions_(site.inputs[1].shape()[0]),
        wide_indices_(site.inputs[2].dtype() == DType::kI64),
        rows_(scratch.add<Coverage>(most_covered(height_), site.threads)),
        columns_(scratch.add<Coverage>(most_covered(width_), site.threads)),
        tables_(2 * most_covered(height_) * most_covered(width_), 1, site.threads, scratch) {
    expect_countable(height_ * width_, "pixels in an image");
  }

  void run(const Frame& frame) const {
    const int64_t cycles = op_.width * (200 + (2 * channels_));
    frame.team.for_ranges(regions_ * op_.height, cycles, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t row = begin; row < end; ++row) pool_row(frame, row, thread);
    });
  }

 private:
  int64_t most_covered(int64_t size) const {
    return op_.samples > 0 && op_.samples < size / 2 ? 2 * op_.samples : size;
  }

  void pool_row(const Frame& frame, int64_t row, int thread) const {
    const int64_t region = row / op_.height;
    const float* corners = frame.input(1) + (4 * region);
    const float* image =
        frame.input(0) + (index_at(frame, 2, wide_indices_, region, images_) * height_ * width_ * channels_);
    const sampling::RoiAxis down(op_, corners[1], corners[3], op_.height, height_);
    const sampling::RoiAxis across(op_, corners[0], corners[2], op_.width, width_);
    const float share = 1 / (static_cast<float>(down.count()) * static_cast<float>(across.count()));
    const bool average = op_.fn == op::PoolFn::kAverage;
    bool rows_inside = true;
    const auto rows = cover(down, row % op_.height, rows_.in(frame, thread), rows_inside);
    for (int64_t bin = 0; bin < op_.width; ++bin) {
      bool all_inside = rows_inside;
      const auto columns = cover(across, bin, columns_.in(frame, thread), all_inside);
      TapTable table = tables_.in(frame, thread);
      table.taps = 0;
      for (const Coverage& y : rows) {
        for (const Coverage& x : columns) {
          const int64_t pixel = (y.pixel * width_) + x.pixel;
          // A pixel's greatest product is with its greatest weight, or if it is negative, with its least.
          table.set(table.taps++, 0, pixel, average ? y.sum * x.sum * share : y.most * x.most);
          if (!average) table.set(table.taps++, 0, pixel, y.least * x.least);
        }
      }
      float* out = frame.output() + (((row * op_.width) + bin) * channels_);
      (average ? kernels_->sum : kernels_->max)(table, 1, image, channels_, out);
      if (!average && !all_inside) std::transform(out, out + channels_, out, [](float x) { return std::max(x, 0.0F); });
    }
  }

  const BlendKernels* kernels_;
  op::RoiAlign op_;
  int64_t images_;
  int64_t height_;
  int64_t width_;
  int64_t channels_;
  int64_t regions_;
  bool wide_indices_;
  Scratch::Part<Coverage> rows_;
  Scratch::Part<Coverage> columns_;
  TableRoom tables_;
};

Call plan_embedding_bag(const BlendKernels& kernels, const Site& site) {
  const op::ReduceFn fn = site.as<op::EmbeddingBag>().fn;
  const int64_t entries = site.inputs[0].shape()[0];
  const int64_t length = site.inputs[0].shape()[1];
  const int64_t bag_size = site.inputs[1].shape().back();
  const int64_t bags = site.outputs[0].count() / length;
  expect_countable(entries, "rows in a table");
  if (fn == op::ReduceFn::kMean && bag_size == 0) {
    return {"embedding_bag", [=](const Frame& frame) {
              std::fill_n(frame.output(), bags * length, std::numeric_limits<float>::quiet_NaN());
            }};
  }
  const float weight = fn == op::ReduceFn::kMean ? 1 / static_cast<float>(bag_size) : 1;
  const BlendFunction blend = fn == op::ReduceFn::kMin   ? kernels.min
                              : fn == op::ReduceFn::kMax ? kernels.max
                                                         : kernels.sum;
  Scratch scratch;
  const TableRoom tables(bag_size, 1, site.threads, scratch);
  const auto run = [=, wide = site.inputs[1].dtype() == DType::kI64](const Frame& frame) {
    frame.team.for_ranges(bags, (bag_size + 1) * (20 + (length / 2)), [&](int64_t begin, int64_t end, int thread) {
      const TapTable table = tables.in(frame, thread);
      for (int64_t bag = begin; bag < end; ++bag) {
        for (int64_t i = 0; i < bag_size; ++i) {
          table.set(i, 0, index_at(frame, 1, wide, (bag * bag_size) + i, entries), weight);
        }
        blend(table, 1, frame.input(0), length, frame.output() + (bag * length));
      }
    });
  };
  return {"embedding_bag", run, scratch.bytes()};
}

}  // namespace

MaybeKernel lower(const op::GridSample& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  return Kernel{[&kernels = blend_kernels(machine.isa)](const Site& site) { return plan_grid_sample(kernels, site); }};
}

MaybeKernel lower(const op::RoiAlign& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  return Kernel{[&kernels = blend_kernels(machine.isa)](const Site& site) -> Call {
    Scratch scratch;
    const RoiAligner aligner(kernels, site, scratch);
    return {"roi_align", [aligner](const Frame& frame) { aligner.run(frame); }, scratch.bytes()};
  }};
}

MaybeKernel lower(const op::EmbeddingBag& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  const auto plan = [&kernels = blend_kernels(machine.isa)](const Site& site) {
    return plan_embedding_bag(kernels, site);
  };
  return Kernel{plan, {0}};
}

}  // namespace stretto::cpu
