// The image is cut into tiles. A block of tiles is transformed, multiplied by one matrix of weights for each point of a
// tile, and transformed back.
#include "backends/cpu/winograd.h"

#include <algorithm>
#include <array>

#include "backends/cpu/gemm.h"
#include "backends/cpu/simd/winograd_tiles.h"
#include "base/processor.h"

namespace stretto::cpu {
namespace {

constexpr int64_t kTaps = 9;
constexpr int64_t kMaxPoints = 36;
// The widest vector. With fewer channels the transforms would cost more than the method saves.
constexpr int64_t kMinChannels = 16;
// A block's transformed inputs and products should stay in L2, but each block streams all the weights, so it must be
// tall enough to hide that.
constexpr int64_t kBlockFloats = 80 << 10;
constexpr int64_t kMinBlockTiles = 48;
// The transform multiplies weights by 1 / 36 to 1, and adds them up to less than 3 times the largest.
constexpr float kTransformRange = 36;
// Rounding transformed weights to 16 bits gives five times the error of rounding the filters. Up to this many filters
// are therefore stored as they are, and transformed on each run: the result stays in the cache, and such layers come
// early, where an error does the most harm and there are many tiles to repay the work.
constexpr int64_t kFewFilters = int64_t{128} * 128;

struct Geometry {
  int64_t images;
  int64_t in_height;
  int64_t in_width;
  int64_t inputs;
  int64_t height;
  int64_t width;
  int64_t outputs;
  int64_t pad_top;
  int64_t pad_left;

  int64_t tiles(int64_t side) const { return images * ceil_div(height, side) * ceil_div(width, side); }

  /// The estimated cycles with `side` outputs on a side of a tile, or for the direct method if that is 1.
  double cycles(int64_t side, Isa isa) const {
    static const bool kHalves = halves_wide_vectors();
    const int64_t lanes = gemm_kernels(isa).lanes / (isa == Isa::kAvx512 && kHalves ? 2 : 1);
    constexpr double kMultiplyAddsPerCycle = 2;  // Vectors.
    constexpr double kWeightsPerCycle = 1.2;     // Floats from memory: in a whole model they arrive cold.
    constexpr double kTransformCycles = 4;       // For each vector of each point.
    const auto points = static_cast<double>(side == 1 ? kTaps : (side + 2) * (side + 2));
    const double vectors = static_cast<double>(tiles(side)) * points / static_cast<double>(lanes);
    const auto weights = static_cast<double>(inputs * outputs);
    const double transforms = side == 1 ? 0 : vectors * static_cast<double>(inputs + outputs) * kTransformCycles;
    return std::max(vectors * weights / kMultiplyAddsPerCycle, points * weights / kWeightsPerCycle) + transforms;
  }
};

Packing pack_transformed(const WinogradKernels& kernels, Isa isa, PanelFormat format, int64_t inputs, int64_t outputs) {
  const int64_t points = (kernels.outputs + 2) * (kernels.outputs + 2);
  const Panels all(isa, inputs, outputs, format);
  const int64_t width = gemm_kernels(isa).panel_width;
  const auto pack = [=, &kernels](const float* from, float* to, Team& team) {
    all.for_each(team, 1, [&](int64_t /*matrix*/, int64_t index) {
      // The transform treats each weight alone, so it can work on the taps once they are packed.
      const Panels panel(isa, inputs, std::min(width, outputs - (index * width)));
      std::vector<float> taps(kTaps * panel.floats());
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        panel.pack(0, from + (index * width * inputs * kTaps) + tap, {kTaps, inputs * kTaps},
                   &taps[tap * panel.floats()]);
      }
      const auto transform = [&](float* first, int64_t stride) {
        kernels.transform_filters(taps.data(), panel.floats(), panel.floats(), first, stride);
      };
      if (format.storage == Storage::kF32) return transform(to + all.place(index).offset, all.floats());
      std::vector<float> wide(points * panel.floats());
      transform(wide.data(), panel.floats());
      for (int64_t point = 0; point < points; ++point) {
        all.narrow(index, &wide[point * panel.floats()], to + (point * all.floats()), 0, inputs);
      }
    });
  };
  return {all.name("winograd " + std::to_string(kernels.outputs)), points * all.floats(), pack};
}

/// A matrix for each point of a tile.
class PointWeights {
 public:
  PointWeights(Isa isa, const WeightStore& store, const Site& site, const Geometry& image, int64_t side,
               Scratch& scratch)
      : kernels_(&winograd_kernels(isa, side)),
        inputs_(image.inputs),
        each_run_(store.format.storage != Storage::kF32 && image.inputs * image.outputs <= kFewFilters),
        format_(each_run_ ? PanelFormat() : store.format),
        filters_(isa, kTaps * image.inputs, image.outputs, store.format),
        stride_(Panels(isa, image.inputs, image.outputs, format_).floats()) {
    const Packing packing = each_run_ ? pack_filters(filters_, 1, image.outputs, image.inputs, kTaps)
                                      : pack_transformed(*kernels_, isa, format_, image.inputs, image.outputs);
    packed_ = store.cache->get(site.inputs[kWeights], packing, site.threads);
    if (!each_run_) return;
    stride_ = odd_lines(stride_, sizeof(float));
    room_ = scratch.add((side + 2) * (side + 2) * stride_);
  }

  PanelFormat format() const { return format_; }
  int64_t stride() const { return stride_; }

  /// Call it once for each run, outside any parallel loop.
  const float* get(const Frame& frame) const {
    if (!each_run_) return packed_;
    filters_.for_each(frame.team, 1, [&](int64_t /*matrix*/, int64_t panel) { transform(panel, room_.in(frame)); });
    return room_.in(frame);
  }

 private:
  void transform(int64_t panel, float* to) const {
    constexpr int64_t kRows = 16;
    const Panels::Place place = filters_.place(panel);
    alignas(kAlignment) std::array<float, kTaps * kRows * kMaxPanelWidth> taps;
    for (int64_t row = 0; row < inputs_; row += kRows) {
      const int64_t rows = std::min(kRows, inputs_ - row);
      const int64_t count = rows * place.width;
      for (int64_t tap = 0; tap < kTaps; ++tap)
        filters_.widen(panel, packed_, (tap * inputs_) + row, rows, &taps[tap * count]);
      kernels_->transform_filters(taps.data(), count, count, to + (place.first_column * inputs_) + (row * place.width),
                                  stride_);
    }
  }

  const WinogradKernels* kernels_;
  int64_t inputs_;
  bool each_run_;
  PanelFormat format_;  ///< Of the matrices.
  Panels filters_;
  int64_t stride_;
  const float* packed_;
  Scratch::Part<float> room_;
};

class Winograd {
 public:
  Winograd(Isa isa, const WeightStore& store, const Site& site, const Geometry& geometry, int64_t side,
           Scratch& scratch)
      : kernels_(&winograd_kernels(isa, side)),
        image_(geometry),
        side_(side),
        points_((side + 2) * (side + 2)),
        tiles_(geometry.tiles(side)),
        activation_(isa, site.as<op::Conv>().activation),
        weights_(isa, store, site, geometry, side, scratch),
        zeros_(std::max(image_.inputs, image_.outputs)) {
    const int64_t wanted = std::max(kMinBlockTiles, kBlockFloats / (points_ * (image_.inputs + image_.outputs)));
    int64_t blocks = std::max<int64_t>(tiles_ / wanted, 1);
    // Threads take whole blocks where there are enough. Otherwise they share each step of a block.
    by_blocks_ = blocks >= site.threads;
    if (by_blocks_) blocks = round_up(blocks, site.threads);
    block_tiles_ = ceil_div(tiles_, blocks);
    for (const int64_t rows : {block_tiles_, ((tiles_ - 1) % block_tiles_) + 1}) {
      GemmShape shape = GemmShape::plain(rows, image_.inputs, image_.inputs, image_.outputs, image_.outputs);
      shape.batch = points_;
      products_.emplace_back(isa, std::move(shape), op::Unary(), by_blocks_ ? 1 : site.threads, weights_.format());
    }
    in_stride_ = odd_lines(block_tiles_ * image_.inputs, sizeof(float));
    out_stride_ = odd_lines(block_tiles_ * image_.outputs, sizeof(float));
    in_points_ = scratch.add(points_ * in_stride_, by_blocks_ ? site.threads : 1);
    out_points_ = scratch.add(points_ * out_stride_, by_blocks_ ? site.threads : 1);
    discarded_ = scratch.add(image_.outputs, site.threads);
  }

  void operator()(const Frame& frame) const {
    const int64_t blocks = ceil_div(tiles_, block_tiles_);
    const float* weights = weights_.get(frame);
    if (by_blocks_) {
      frame.team.for_each(blocks, [&](int64_t block, int thread) {
        Team alone(1);
        run_block(frame, weights, alone, thread, block * block_tiles_);
      });
    } else {
      for (int64_t block = 0; block < blocks; ++block) run_block(frame, weights, frame.team, 0, block * block_tiles_);
    }
  }

 private:
  /// A tile's first pixel in the result.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(int64_t tile) const {
    const int64_t across = ceil_div(image_.width, side_);
    const int64_t down = ceil_div(image_.height, side_);
    return {tile / across / down, tile / across % down * side_, tile % across * side_};
  }

  /// `owner` is the thread whose scratch holds the block; the threads of `team` count on from it.
  void run_block(const Frame& frame, const float* weights, Team& team, int owner, int64_t first) const {
    const int64_t count = std::min(block_tiles_, tiles_ - first);
    float* const in = in_points_.in(frame, owner);
    float* const out = out_points_.in(frame, owner);
    team.for_ranges(count, points_ * image_.inputs / 2, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t i = begin; i < end; ++i) transform_input(frame, corner_of(first + i), in + (i * image_.inputs));
    });
    products_[count == block_tiles_ ? 0 : 1].run(team, [&](int64_t point) {
      return GemmOperands{in + (point * in_stride_), weights + (point * weights_.stride()),
                          out + (point * out_stride_)};
    });
    team.for_ranges(count, points_ * image_.outputs / 2, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t i = begin; i < end; ++i) {
        transform_output(frame, corner_of(first + i), out + (i * image_.outputs), discarded_.in(frame, owner + thread));
      }
    });
  }

  void transform_input(const Frame& frame, Corner corner, float* points) const {
    std::array<const float*, kMaxPoints> pixels;
    auto* pixel = pixels.data();
    for (int64_t y = corner.y - image_.pad_top; y < corner.y - image_.pad_top + side_ + 2; ++y) {
      for (int64_t x = corner.x - image_.pad_left; x < corner.x - image_.pad_left + side_ + 2; ++x) {
        const bool inside = y >= 0 && y < image_.in_height && x >= 0 && x < image_.in_width;
        const int64_t at = ((((corner.image * image_.in_height) + y) * image_.in_width) + x) * image_.inputs;
        *pixel++ = inside ? frame.input(kData) + at : zeros_.data();
      }
    }
    kernels_->transform_input(pixels.data(), image_.inputs, points, in_stride_);
  }

  /// The pixels that overhang the result go to `discarded`.
  void transform_output(const Frame& frame, Corner corner, const float* points, float* discarded) const {
    std::array<float*, kMaxPoints> pixels;
    std::array<const float*, kMaxPoints> residuals;
    const float* residual = frame.input(kResidual);
    const int64_t height = std::min(side_, image_.height - corner.y);
    const int64_t width = std::min(side_, image_.width - corner.x);
    for (int64_t y = 0, i = 0; y < side_; ++y) {
      for (int64_t x = 0; x < side_; ++x, ++i) {
        const bool inside = y < height && x < width;
        const int64_t at =
            ((((corner.image * image_.height) + corner.y + y) * image_.width) + corner.x + x) * image_.outputs;
        pixels[i] = inside ? frame.output() + at : discarded;
        residuals[i] = inside && residual != nullptr ? residual + at : zeros_.data();
      }
    }
    kernels_->transform_output(points, out_stride_, image_.outputs,
                               {pixels.data(), residual != nullptr ? residuals.data() : nullptr, frame.input(kBias),
                                activation_.low, activation_.high});
    for (int64_t y = 0; y < height; ++y) activation_.finish(pixels[y * side_], width * image_.outputs);
  }

  const WinogradKernels* kernels_;
  Geometry image_;
  int64_t side_;
  int64_t points_;
  int64_t tiles_;
  Activation activation_;
  PointWeights weights_;
  std::vector<float> zeros_;
  bool by_blocks_;
  int64_t block_tiles_;
  std::vector<Gemm> products_;  ///< For a whole block, and for the last.
  int64_t in_stride_;
  int64_t out_stride_;
  Scratch::Part<float> in_points_;
  Scratch::Part<float> out_points_;
  Scratch::Part<float> discarded_;
};

}  // namespace

WeightStore winograd_store_for(Machine& machine, const Node& node) {
  const auto& [window, groups, activation] = *node.as<op::Conv>();
  const Ints ones{1, 1};
  if (groups != 1 || window.kernel != Ints{3, 3} || window.strides != ones || window.dilations != ones) return {};
  const Tensor* weights = node.input(kWeights)->constant();
  if (weights == nullptr || weights->count() <= kFewFilters * kTaps) return store_for(machine, node, kWeights);
  // For bfloat16 too, transformed weights are float16, whose finer steps make up for their greater error.
  return store_as(is_half(machine.precision) ? DType::kF16 : DType::kF32, machine, node, kWeights, kTransformRange);
}

std::optional<Call> plan_winograd(Isa isa, const WeightStore& store, const Site& site) {
  if (store.cache == nullptr) return std::nullopt;
  const op::Window& window = site.as<op::Conv>().window;
  const Ints& in = site.inputs[kData].shape();
  const Ints& out = site.outputs[0].shape();
  const Geometry geometry{
      in[0], in[1], in[2], in[3], out[1], out[2], out[3], window.pad_before[0].value(), window.pad_before[1].value()};
  if (std::min(geometry.inputs, geometry.outputs) < kMinChannels) return std::nullopt;

  const int64_t side = std::ranges::min({1, 2, 4}, {}, [&](int64_t s) { return geometry.cycles(s, isa); });
  if (side == 1) return std::nullopt;
  Scratch scratch;
  Winograd run(isa, store, site, geometry, side, scratch);
  return Call{side == 4 ? "conv_winograd_4" : "conv_winograd_2", std::move(run), scratch.bytes()};
}

}  // namespace stretto::cpu
