// 3 x 3 convolution of bytes by Winograd's F(2,3), in 16 bits, for processors without dot-product instructions. It
// takes 16 products for 36, and gives exactly the sums of the direct method.
#include <algorithm>
#include <array>

#include "backends/cpu/int8/layers.h"
#include "backends/cpu/product_rows.h"
#include "backends/cpu/simd/byte_winograd_tiles.h"
#include "backends/cpu/winograd.h"

namespace stretto::cpu {
namespace {

constexpr int64_t kPoints = 16;
// Four times a sum over so many channels still fits int32.
constexpr int64_t kMaxChannels = 1800;
// With fewer the transforms would cost more than the method saves.
constexpr int64_t kMinChannels = 16;
// The weights grow 3.6 times, and with fewer tiles the layer would wait for them.
constexpr int64_t kMinTiles = 24;
// Each block streams all the weights, so it must be tall enough to hide that, but its points should stay in L2.
constexpr int64_t kBlockTiles = 54;

/// The filter's transform along one axis, doubled.
std::array<int, 4> spread(int a, int b, int c) { return {2 * a, a + b + c, a - b + c, 2 * c}; }

/// For each panel of columns, the 16 points' matrices, as the micro-kernel reads them.
void pack_transformed(const DotKernels& dots, const ByteWeights& weights, int16_t* packed, Team& team) {
  const int64_t depth = round_up(weights.channels, dots.group);
  team.for_each(ceil_div(weights.columns, dots.panel_width),
                [&, source = weights.elements()](int64_t panel, int /*thread*/) {
                  const int64_t first = panel * dots.panel_width;
                  const int64_t columns = std::min(dots.panel_width, weights.columns - first);
                  const int64_t width = round_up(columns, dots.lanes);
                  int16_t* const matrices = packed + (first * depth * kPoints);
                  std::fill_n(matrices, kPoints * depth * width, 0);
                  for (int64_t column = 0; column < columns; ++column) {
                    for (int64_t channel = 0; channel < weights.channels; ++channel) {
                      const auto line = [&](int64_t tap) {
                        const auto at = [&](int64_t i) { return source.at(first + column, channel, tap + i); };
                        return spread(at(0), at(1), at(2));
                      };
                      const std::array lines{line(0), line(3), line(6)};
                      const int64_t within = channel & (dots.group - 1);
                      int16_t* const to = matrices + ((channel - within) * width) + (column * dots.group) + within;
                      for (int64_t j = 0; j < 4; ++j) {
                        const std::array points = spread(lines[0][j], lines[1][j], lines[2][j]);
                        for (int64_t i = 0; i < 4; ++i)
                          to[((4 * i) + j) * depth * width] = static_cast<int16_t>(points[i]);
                      }
                    }
                  }
                });
}

class ByteWinograd {
 public:
  ByteWinograd(Isa isa, WeightCache& cache, const ByteProduct& layer, const Site& site, Scratch& scratch)
      : dots_(wide_dot_kernels(isa)),
        kernels_(&byte_winograd_kernels(isa)),
        layer_(layer),
        height_(site.outputs[0].shape()[1]),
        width_(site.outputs[0].shape()[2]),
        down_(ceil_div(height_, 2)),
        across_(ceil_div(width_, 2)),
        tiles_(site.outputs[0].shape()[0] * down_ * across_),
        channels_(layer.weights->channels),
        depth_(round_up(channels_, dots_->group)),
        columns_(round_up(layer.weights->columns, dots_->lanes)),
        padder_(make_padder(isa, site)),
        blocks_(ceil_div(tiles_, kBlockTiles)) {
    const Packing packing{fmt::format("{} winograd", name(layer.weights->tensor.dtype())),
                          kPoints * depth_ * columns_ / 2, [&](const float* /*from*/, float* to, Team& team) {
                            pack_transformed(*dots_, *layer.weights, reinterpret_cast<int16_t*>(to), team);
                          }};
    packed_ = reinterpret_cast<const int16_t*>(cache.get(layer.weights->tensor, packing, site.threads));
    // Threads take whole blocks where there are enough. Otherwise each transforms the block for its own columns.
    if (blocks_ >= site.threads) {
      blocks_ = std::min(tiles_, round_up(blocks_, site.threads));
    } else {
      column_blocks_ = std::min<int64_t>(ceil_div(columns_, dots_->panel_width), site.threads);
    }
    const int64_t block_tiles = ceil_div(tiles_, blocks_);
    tile_stride_ = round_up(depth_, kAlignment / sizeof(int16_t));
    in_stride_ = odd_lines(block_tiles * tile_stride_, sizeof(int16_t));
    out_stride_ = odd_lines(block_tiles * dots_->panel_width, sizeof(int32_t));
    padded_ =
        scratch.add<uint8_t>(checked_mul(tiles_ / across_ / down_ * ((2 * down_) + 2), line_bytes()) + kByteRowSlack);
    in_points_ = scratch.add<int16_t>(kPoints * in_stride_, site.threads);
    out_points_ = scratch.add<int32_t>(kPoints * out_stride_, site.threads);
    pixels_ = scratch.add<int32_t>((4 * block_tiles * dots_->panel_width) + kByteRowSlack, site.threads);
  }

  void operator()(const Frame& frame) const {
    const auto zero = static_cast<uint8_t>(layer_.input->zero ^ layer_.input->flip());
    padder_.run(frame.inputs[kData], &zero, padded_.in(frame), frame.team);
    frame.team.for_each(blocks_ * column_blocks_, [&](int64_t index, int thread) {
      const int64_t first = part_start(tiles_, 1, blocks_, index % blocks_);
      const int64_t count = part_start(tiles_, 1, blocks_, (index % blocks_) + 1) - first;
      const auto column = [&](int64_t part) { return part_start(columns_, dots_->panel_width, column_blocks_, part); };
      transform_input(frame, thread, first, count);
      for (int64_t j = column(index / blocks_); j < column((index / blocks_) + 1); j += dots_->panel_width) {
        const int64_t width = std::min(dots_->panel_width, columns_ - j);
        multiply(frame, thread, count, j, width);
        transform_output(frame, thread, first, count, j, width);
      }
    });
  }

 private:
  int64_t line_bytes() const { return ((2 * across_) + 2) * channels_; }

  /// Out to whole tiles.
  Padder make_padder(Isa isa, const Site& site) const {
    const op::Window& window = std::get<op::Conv>(site.as<op::Quantized>().op).window;
    const Ints before{0, window.pad_before[0].value(), window.pad_before[1].value(), 0};
    const Ints& image = site.inputs[kData].shape();
    const Ints after{0, (2 * down_) + 2 - before[1] - image[1], (2 * across_) + 2 - before[2] - image[2], 0};
    return {isa, site.inputs[kData], before, after, op::PadMode::kConstant};
  }

  /// Calls `body(place in the block, tiles, image, y, x)` for each part of a block that lies in one row of tiles.
  template <typename Body>
  void for_each_run(int64_t first, int64_t count, const Body& body) const {
    for (int64_t i = 0; i < count;) {
      const int64_t tile = first + i;
      const int64_t tiles = std::min(across_ - (tile % across_), count - i);
      body(i, tiles, tile / across_ / down_, tile / across_ % down_ * 2, tile % across_ * 2);
      i += tiles;
    }
  }

  void transform_input(const Frame& frame, int thread, int64_t first, int64_t count) const {
    for_each_run(first, count, [&](int64_t i, int64_t tiles, int64_t image, int64_t y, int64_t x) {
      const uint8_t* corner = padded_.in(frame) + (((image * ((2 * down_) + 2)) + y) * line_bytes()) + (x * channels_);
      kernels_->transform_input({tiles, channels_, in_stride_, tile_stride_, line_bytes(), channels_}, corner,
                                layer_.input->flip(), static_cast<int16_t>(layer_.input->zero),
                                in_points_.in(frame, thread) + (i * tile_stride_));
    });
  }

  void multiply(const Frame& frame, int thread, int64_t count, int64_t column, int64_t width) const {
    const int16_t* panel = packed_ + (column * depth_ * kPoints);
    for (int64_t point = 0; point < kPoints; ++point, panel += depth_ * width) {
      dots_->multiply_wide(
          {.left = reinterpret_cast<const std::byte*>(in_points_.in(frame, thread) + (point * in_stride_)),
           .left_stride = tile_stride_ * int64_t{sizeof(int16_t)},
           .rows = count,
           .panel = panel,
           .depth = depth_,
           .columns = width,
           .sums = out_points_.in(frame, thread) + (point * out_stride_),
           .sums_stride = width,
           .next_panel = panel + (depth_ * width)});
    }
  }

  void transform_output(const Frame& frame, int thread, int64_t first, int64_t count, int64_t column,
                        int64_t width) const {
    int32_t* const pixels = pixels_.in(frame, thread);
    const int64_t columns = std::min(width, layer_.weights->columns - column);
    for_each_run(first, count, [&](int64_t i, int64_t tiles, int64_t image, int64_t y, int64_t x) {
      const int64_t line = 2 * tiles * width;
      kernels_->transform_output({tiles, width, out_stride_, width, line, width},
                                 out_points_.in(frame, thread) + (i * width), pixels);
      for (int64_t row = 0; row < std::min<int64_t>(2, height_ - y); ++row) {
        layer_.epilogue->run(frame, {pixels + (row * line), false, width, (((image * height_) + y + row) * width_) + x,
                                     std::min(2 * tiles, width_ - x), column, columns});
      }
    });
  }

  const DotKernels* dots_;
  const ByteWinogradKernels* kernels_;
  ByteProduct layer_;
  int64_t height_;
  int64_t width_;
  int64_t down_;
  int64_t across_;
  int64_t tiles_;
  int64_t channels_;
  int64_t depth_;    ///< In whole groups.
  int64_t columns_;  ///< In whole vectors.
  Padder padder_;
  int64_t blocks_;
  int64_t column_blocks_ = 1;
  const int16_t* packed_;
  int64_t tile_stride_;
  int64_t in_stride_;
  int64_t out_stride_;
  Scratch::Part<uint8_t> padded_;
  Scratch::Part<int16_t> in_points_;
  Scratch::Part<int32_t> out_points_;
  Scratch::Part<int32_t> pixels_;
};

}  // namespace

std::optional<Call> plan_byte_winograd(Isa isa, WeightCache& cache, const ByteProduct& layer, const Site& site) {
  const op::Window& window = std::get<op::Conv>(site.as<op::Quantized>().op).window;
  const ByteWeights& weights = *layer.weights;
  const Ints ones{1, 1};
  if (wide_dot_kernels(isa) == nullptr || !layer.input || weights.groups > 1 || !weights.zeros.empty() ||
      window.kernel != Ints{3, 3} || window.strides != ones || window.dilations != ones ||
      std::min(weights.channels, weights.columns) < kMinChannels || weights.channels > kMaxChannels) {
    return std::nullopt;
  }
  const Ints& out = site.outputs[0].shape();
  if (out[0] * ceil_div(out[1], 2) * ceil_div(out[2], 2) < kMinTiles || std::min(out[1], out[2]) < 2)
    return std::nullopt;
  Scratch scratch;
  ByteWinograd run(isa, cache, layer, site, scratch);
  return Call{"conv_winograd_int8", std::move(run), scratch.bytes()};
}

}  // namespace stretto::cpu
