// The layers on bytes that treat each channel alone. They hold so few products that widening is most of the work, so
// each byte is widened once, to a float in a band that stays in the cache, and the float kernels slide over that.
// Floats hold these sums exactly.
#include <algorithm>

#include "backends/cpu/int8/layers.h"
#include "backends/cpu/window_walk.h"
#include "base/limits.h"

namespace stretto::cpu {
namespace {

// So many products of two differences of bytes add up to less than 2^24.
constexpr int64_t kMaxExactTaps = 256;
// Half of a small L2.
constexpr int64_t kBandFloats = 64 << 10;
// So many bytes add up to less than 2^31.
constexpr int64_t kMaxSummedBytes = int64_t{1} << 23;

struct ByteWindows {
  WindowFunction function;
  std::shared_ptr<const std::vector<float>> weights;  ///< [taps, channels], less their zero points; or null.
  std::shared_ptr<const Epilogue> epilogue;
  Grid input;
};

/// The part of an image that one thread holds as floats, less their zero point.
class Band {
 public:
  Band(const uint8_t* image, const Grid& grid, const ByteKernels& kernels, float* room, int64_t capacity)
      : image_(image),
        widen_(kernels.dequantize[grid.flip() != 0]),
        attributes_(Grid{grid.dtype, 1, grid.zero}.attributes()),
        room_(room),
        capacity_(capacity) {}

  /// Makes sure that it holds these elements, and gives the first that it holds.
  int64_t cover(int64_t begin, int64_t end) {
    if (begin < begin_ || begin > end_ || end - begin_ > capacity_) begin_ = end_ = begin;
    if (end > end_) {
      const void* from = image_ + end_;
      widen_(&from, room_ + (end_ - begin_), end - end_, attributes_);
      end_ = end;
    }
    return begin_;
  }

 private:
  const uint8_t* image_;
  RowFunction widen_;
  op::Unary attributes_;
  float* room_;
  int64_t capacity_;
  int64_t begin_ = 0;
  int64_t end_ = 0;
};

Call plan_windows(std::string_view name, Isa isa, const ByteWindows& layer, const Site& site, const op::Pool& pool) {
  Scratch scratch;
  const WindowWalk walk(isa, layer.function, site, pool.window, pool.counted_before, pool.counted_after, scratch);
  const int64_t channels = site.outputs[0].shape().back();
  const int64_t pixels = walk.row_floats() / channels;
  // Twice what a row needs, so that at most half is widened again when the band moves on.
  const int64_t capacity = std::min(site.inputs[0].count(), std::max(kBandFloats, 2 * walk.most_reach()));
  const auto bands = scratch.add(capacity, site.threads);
  const auto sums = scratch.add(walk.row_floats() + kByteRowSlack, site.threads);
  const auto run = [=, &kernels = byte_kernels(isa)](const Frame& frame) {
    frame.team.for_ranges(walk.rows(), walk.row_cycles(), [&](int64_t begin, int64_t end, int thread) {
      Band band(frame.input<uint8_t>(kData), layer.input, kernels, bands.in(frame, thread), capacity);
      WindowRow operands{.image = bands.in(frame, thread),
                         .weights = layer.weights ? layer.weights->data() : nullptr,
                         .out = sums.in(frame, thread)};
      for (int64_t row = begin; row < end; ++row) {
        const auto [first, last] = walk.reach_of(row);
        operands.image_start = band.cover(first, last);
        walk.run_row(frame, thread, row, operands);
        layer.epilogue->run(frame, {operands.out, true, channels, row * pixels, pixels, 0, channels});
      }
    });
  };
  return {name, run, scratch.bytes()};
}

std::optional<Grid> input_grid(const Node& node) {
  const std::optional<Grid> grid = grid_of(coded_operands(*node.as<op::Quantized>(), node.inputs())[kData]);
  const Dim& channels = node.output()->size(-1);
  return grid && grid->scale > 0 && channels.is_constant() ? grid : std::nullopt;
}

std::shared_ptr<const Epilogue> scaling_epilogue(Isa isa, const Node& node, float scale) {
  const int64_t channels = node.output()->size(-1).value();
  check_room(channels, 2 * sizeof(float));  // A scale and a bias for each, which no weights pay for.
  return Epilogue::make(isa, node, {}, std::vector(channels, scale));
}

Call plan_mean(Isa isa, const Grid& input, const std::shared_ptr<const Epilogue>& epilogue, const Site& site) {
  const int64_t channels = site.outputs[0].shape().back();
  const int64_t images = site.outputs[0].count() / channels;
  const int64_t pixels = site.inputs[0].count() / site.outputs[0].count();
  Scratch scratch;
  const auto part_sums = scratch.add<int32_t>(channels + kByteRowSlack, site.threads);
  const auto means = scratch.add(channels + kByteRowSlack, site.threads);
  const auto run = [=, &kernels = byte_kernels(isa)](const Frame& frame) {
    frame.team.for_ranges(images, pixels * channels / 8, [&](int64_t begin, int64_t end, int thread) {
      int32_t* const sums = part_sums.in(frame, thread);
      float* const mean = means.in(frame, thread);
      for (int64_t image = begin; image < end; ++image) {
        std::fill_n(mean, channels, pixels > 0 ? 0 : std::numeric_limits<float>::quiet_NaN());
        for (int64_t first = 0; first < pixels; first += kMaxSummedBytes) {
          const int64_t count = std::min(kMaxSummedBytes, pixels - first);
          kernels.sum_columns(frame.input<uint8_t>(0) + (((image * pixels) + first) * channels), count, channels,
                              channels, input.flip(), sums);
          for (int64_t j = 0; j < channels; ++j) {
            mean[j] += static_cast<float>(sums[j] - (count * input.zero)) / static_cast<float>(pixels);
          }
        }
        epilogue->run(frame, {mean, true, channels, image, 1, 0, channels});
      }
    });
  };
  return {"mean_int8", run, scratch.bytes()};
}

}  // namespace

bool suits_depthwise(const ByteProduct& layer, const Node& node) {
  const ByteWeights& weights = *layer.weights;
  return weights.groups > 1 && weights.columns == 1 && weights.channels == 1 && weights.taps <= kMaxExactTaps &&
         layer.input && node.output()->dtype() != DType::kI32;
}

Kernel depthwise_on_bytes(const ByteProduct& layer, Isa isa) {
  const ByteWeights& weights = *layer.weights;
  auto by_tap = std::make_shared<std::vector<float>>();
  for (int64_t tap = 0; tap < weights.taps; ++tap) {
    for (int64_t channel = 0; channel < weights.groups; ++channel) {
      const int32_t zero = weights.zeros.empty() ? 0 : weights.zeros[channel];
      by_tap->push_back(static_cast<float>(weights.elements().at(channel, 0, tap) - zero));
    }
  }
  const ByteWindows windows{window_kernels(isa).convolve, std::move(by_tap), layer.epilogue, *layer.input};
  return {[=](const Site& site) {
            const op::Window& window = std::get<op::Conv>(site.as<op::Quantized>().op).window;
            return plan_windows("conv_depthwise_int8", isa, windows, site, {.window = window});
          },
          {kWeights}};
}

MaybeKernel lower_bytes(const op::Pool& op, const Node& node, Machine& machine) {
  const std::optional<Grid> input = input_grid(node);
  const auto epilogue = input ? scaling_epilogue(machine.isa, node, input->scale) : nullptr;
  if (!epilogue) return std::nullopt;
  const bool max = op.fn == op::PoolFn::kMax;
  const WindowKernels& kernels = window_kernels(machine.isa);
  const ByteWindows windows{max ? kernels.max : kernels.average, nullptr, epilogue, *input};
  return Kernel{[=, isa = machine.isa](const Site& site) {
    return plan_windows(max ? "max_pool_int8" : "average_pool_int8", isa, windows, site,
                        std::get<op::Pool>(site.as<op::Quantized>().op));
  }};
}

MaybeKernel lower_bytes(const op::Reduce& op, const Node& node, Machine& machine) {
  const int64_t rank = node.output()->rank();
  if (op.fn != op::ReduceFn::kMean || op.axes.empty() || op.axes != iota(op.axes[0], rank - 1)) return std::nullopt;
  const std::optional<Grid> input = input_grid(node);
  const auto epilogue = input ? scaling_epilogue(machine.isa, node, input->scale) : nullptr;
  if (!epilogue) return std::nullopt;
  return Kernel{[=, isa = machine.isa](const Site& site) { return plan_mean(isa, *input, epilogue, site); }};
}

}  // namespace stretto::cpu
