// The common depthwise convolutions on a processor with dot-product instructions, where bytes need no widening.
#include <algorithm>

#include "backends/cpu/int8/layers.h"
#include "backends/cpu/simd/byte_depthwise_rows.h"

namespace stretto::cpu {
namespace {

/// As in DepthwiseRow. The sums start from what takes the input's zero point out of them.
struct DotWeights {
  std::vector<int8_t> weights;
  std::vector<int32_t> start;

  DotWeights(const ByteWeights& source, int64_t size, int32_t zero)
      : weights(round_up(size, 4) * size * source.groups), start(source.groups) {
    for (int64_t channel = 0; channel < source.groups; ++channel) {
      for (int64_t y = 0; y < size; ++y) {
        for (int64_t x = 0; x < size; ++x) {
          const int8_t weight = source.elements().at(channel, 0, (y * size) + x);
          weights[(((((y / 4 * size) + x) * source.groups) + channel) * 4) + (y % 4)] = weight;
          start[channel] -= zero * weight;
        }
      }
    }
  }
};

Call plan(DepthwiseFunction function, const ByteProduct& layer, const std::shared_ptr<const DotWeights>& packed,
          const Site& site) {
  const op::Window& window = std::get<op::Conv>(site.as<op::Quantized>().op).window;
  const int64_t height = site.inputs[kData].shape()[1];
  const int64_t places = site.outputs[0].shape()[1];
  const DepthwiseRow settings{.width = site.inputs[kData].shape()[2],
                              .channels = layer.weights->groups,
                              .pad_left = window.pad_before[1].value(),
                              .padding = static_cast<uint8_t>(layer.input->zero ^ layer.input->flip()),
                              .flip = layer.input->flip(),
                              .weights = packed->weights.data(),
                              .start = packed->start.data(),
                              .pixels = site.outputs[0].shape()[2]};
  const int64_t row_bytes = settings.width * settings.channels;
  const int64_t row_sums = settings.pixels * settings.channels;
  Scratch scratch;
  const auto padding = scratch.add<uint8_t>(row_bytes);
  const auto sums = scratch.add<int32_t>(row_sums + kByteRowSlack, site.threads);

  const auto run = [=, rows = site.outputs[0].shape()[0] * places, size = window.kernel[0], stride = window.strides[0],
                    pad_top = window.pad_before[0].value()](const Frame& frame) {
    std::fill_n(padding.in(frame), row_bytes, settings.padding);
    frame.team.for_ranges(rows, row_sums / 2, [&](int64_t begin, int64_t end, int thread) {
      DepthwiseRow row = settings;
      row.sums = sums.in(frame, thread);
      for (int64_t index = begin; index < end; ++index) {
        const uint8_t* image = frame.input<uint8_t>(kData) + (index / places * height * row_bytes);
        for (int64_t i = 0, y = (index % places * stride) - pad_top; i < size; ++i, ++y) {
          row.rows[i] = y >= 0 && y < height ? image + (y * row_bytes) : padding.in(frame);
        }
        function(row);
        layer.epilogue->run(frame, {row.sums, false, row.channels, index * row.pixels, row.pixels, 0, row.channels});
      }
    });
  };
  return {"conv_depthwise_int8", run, scratch.bytes()};
}

}  // namespace

MaybeKernel depthwise_by_dots(const op::Window& window, const ByteProduct& layer, Isa isa) {
  const bool square =
      window.kernel.size() == 2 && window.kernel[0] == window.kernel[1] && window.dilations == Ints{1, 1};
  const DepthwiseFunction function = square ? depthwise_dot_kernel(isa, window.kernel[1], window.strides[1]) : nullptr;
  if (function == nullptr || layer.weights->groups < kMinDotChannels || !layer.weights->zeros.empty()) return {};
  const auto packed = std::make_shared<const DotWeights>(*layer.weights, window.kernel[0], layer.input->zero);
  return Kernel{[=](const Site& site) { return plan(function, layer, packed, site); }, {kWeights}};
}

}  // namespace stretto::cpu
