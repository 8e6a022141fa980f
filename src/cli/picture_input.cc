// Turns a picture into the tensor that a model's input asks for.
#include "cli/picture_input.h"

#include <algorithm>
#include <cmath>

#include "cli/elements.h"
#include "cli/failure.h"
#include "cli/resize.h"
#include "cli/text.h"

namespace stretto::cli {
namespace {

// How an input holds pictures. A batch of more than one gets the same picture in every place.
struct Layout {
  Shape shape;
  size_t height;
  size_t width;
  size_t channels;
  bool channels_last;
};

// Only TorchScript records neither a type nor a rank, and PyTorch's pictures have their channels first.
Shape declared_sizes(const Port& port) {
  if (!port.shape && !port.typed) return {1, 3, -1, -1};
  Shape shape;
  for (const Dimension& axis : port.shape.value_or(std::vector<Dimension>())) shape.push_back(axis.size);
  return shape;
}

Layout find_layout(const Picture& picture, const Port& port) {
  Shape shape = declared_sizes(port);
  const size_t rank = shape.size();
  const auto is_channel_count = [](int64_t size) { return size == 1 || size == 3; };
  // [height, width] and [batch, height, width] are grey pictures with no axis for the channel.
  const bool first = rank >= 3 && is_channel_count(shape[rank - 3]);
  const bool last =
      rank >= 3 && is_channel_count(shape[rank - 1]) && shape[rank - 3] != 3 && !(first && shape[rank - 1] == 1);
  const bool plain_grey = (rank == 3 || rank == 2) && shape[rank - 2] > 1 && shape[rank - 1] > 1;
  if (rank > 4 || !(first || last || plain_grey) || std::ranges::count(shape, 0) > 0) {
    fail(
        "input \"{}\" is {}, which is not a picture of 1 or 3 channels; fix its sizes with --shape, or give a .npy "
        "file",
        port.name, type_text(port));
  }

  int64_t& height = shape[rank - (last ? 3 : 2)];
  int64_t& width = shape[rank - (last ? 2 : 1)];
  if (height < 0) height = static_cast<int64_t>(picture.height);
  if (width < 0) width = static_cast<int64_t>(picture.width);
  std::ranges::replace(shape, -1, 1);
  const int64_t channels = last ? shape[rank - 1] : first ? shape[rank - 3] : 1;
  return {shape, static_cast<size_t>(height), static_cast<size_t>(width), static_cast<size_t>(channels), last};
}

// A mean or deviation above 1 makes no sense for pixels in 0..1, nor a fraction for pixels in 0..255.
int find_pixel_range(const PictureOptions& options, DType dtype) {
  if (!is_float(dtype)) {
    if (!options.mean.empty() || !options.deviation.empty() || options.pixel_range == 1) {
      fail_usage("the input is {}, so it takes pixels as they are: drop --mean, --std and --pixel-range",
                 dtype_name(dtype));
    }
    return 255;
  }
  if (options.pixel_range != 0) return options.pixel_range;
  bool large = false;
  bool fraction = false;
  for (const auto* values : {&options.mean, &options.deviation}) {
    large |= std::ranges::any_of(*values, [](double value) { return std::abs(value) > 1; });
    fraction |= std::ranges::any_of(*values, [](double value) { return value != 0 && std::abs(value) < 1; });
  }
  if (large && fraction) {
    fail_usage(
        "--mean and --std mix values for pixels in 0..1 with values for 0..255 (--std divides; it does not multiply); "
        "if that is meant, add --pixel-range 1 or --pixel-range 255");
  }
  return large ? 255 : 1;
}

std::vector<double> per_channel(std::string_view option, const std::vector<double>& values, double fallback,
                                size_t channels) {
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    fail_usage("{} must be finite", option);
  }
  if (values.size() <= 1) return std::vector<double>(channels, values.empty() ? fallback : values.front());
  if (values.size() != channels) {
    fail_usage("{} has {} values, but the input's channel count is {}", option, values.size(), channels);
  }
  return values;
}

std::string describe_steps(const Picture& picture, const Layout& layout, const PictureOptions& options, int range) {
  std::string steps = fmt::format("{}x{}", picture.width, picture.height);
  if (layout.width != picture.width || layout.height != picture.height) {
    steps += fmt::format(" resized to {}x{}", layout.width, layout.height);
  }
  steps += fmt::format(", {} in 0..{}", layout.channels == 1 ? "grey" : options.bgr ? "BGR" : "RGB", range);
  if (!options.mean.empty()) steps += fmt::format(", minus {}", fmt::join(options.mean, ","));
  if (!options.deviation.empty()) steps += fmt::format(", over {}", fmt::join(options.deviation, ","));
  return steps;
}

}  // namespace

PictureInput to_input(const Picture& picture, const Port& port, const PictureOptions& options) {
  const bool holds_pixels = port.dtype != DType::kBool && port.dtype != DType::kInt8;
  if (!holds_pixels) fail("input \"{}\" is {}, which cannot hold pixels; give a .npy file", port.name, type_text(port));
  const Layout layout = find_layout(picture, port);
  const int range = find_pixel_range(options, port.dtype);
  const std::vector<double> mean = per_channel("--mean", options.mean, 0, layout.channels);
  const std::vector<double> deviation = per_channel("--std", options.deviation, 1, layout.channels);
  if (std::ranges::any_of(deviation, [](double value) { return value <= 0; })) fail_usage("--std must be above 0");

  const size_t pixels = element_count({static_cast<int64_t>(layout.height), static_cast<int64_t>(layout.width), 3}) / 3;
  const std::vector<float> samples = resize(picture, layout.width, layout.height);
  const auto element = [&](size_t index) {
    const size_t channel = (layout.channels_last ? index : index / pixels) % layout.channels;
    const size_t pixel = (layout.channels_last ? index / layout.channels : index) % pixels;
    const float* rgb = &samples[pixel * Picture::kChannels];
    const double sample = layout.channels == 1 ? 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]  // ITU-R BT.601
                                               : rgb[options.bgr ? 2 - channel : channel];
    const double value = (sample * range / Picture::kWhite - mean[channel]) / deviation[channel];
    return is_float(port.dtype) ? value : std::round(value);
  };
  return {generate(port.dtype, layout.shape, element), describe_steps(picture, layout, options, range)};
}

}  // namespace stretto::cli
