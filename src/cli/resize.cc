// Resizes pictures.
#include "cli/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/elements.h"

namespace stretto::cli {
namespace {

// The source positions that make one target position.
struct Taps {
  size_t first;
  std::vector<double> weights;
};

Taps taps_for(size_t target, size_t source_size, size_t target_size) {
  const double step = static_cast<double>(source_size) / static_cast<double>(target_size);
  const double radius = std::max(step, 1.0);
  const double centre = (static_cast<double>(target) + 0.5) * step;
  Taps taps{static_cast<size_t>(std::lround(std::max(centre - radius, 0.0))), {}};
  const size_t end = std::min(static_cast<size_t>(std::lround(centre + radius)), source_size);
  for (size_t i = taps.first; i < end; ++i) {
    taps.weights.push_back(std::max(1 - std::abs(static_cast<double>(i) + 0.5 - centre) / radius, 0.0));
  }
  const double total = std::reduce(taps.weights.begin(), taps.weights.end());
  for (double& weight : taps.weights) weight /= total;
  return taps;
}

// Resizes the middle axis of [outer, source_size, inner].
template <class Sample>
std::vector<float> resize_axis(const std::vector<Sample>& source, size_t outer, size_t source_size, size_t target_size,
                               size_t inner) {
  std::vector<float> result(
      element_count({static_cast<int64_t>(outer), static_cast<int64_t>(target_size), static_cast<int64_t>(inner)}));
  for (size_t target = 0; target < target_size; ++target) {
    const auto [first, weights] = taps_for(target, source_size, target_size);
    for (size_t o = 0; o < outer; ++o) {
      const Sample* from = &source[(o * source_size + first) * inner];
      for (size_t i = 0; i < inner; ++i) {
        double sum = 0;
        for (size_t tap = 0; tap < weights.size(); ++tap) sum += weights[tap] * from[tap * inner + i];
        result[(o * target_size + target) * inner + i] = static_cast<float>(sum);
      }
    }
  }
  return result;
}

}  // namespace

std::vector<float> resize(const Picture& picture, size_t width, size_t height) {
  const std::vector<float> rows =
      resize_axis(picture.samples, picture.height, picture.width, width, Picture::kChannels);
  return resize_axis(rows, 1, picture.height, height, width * Picture::kChannels);
}

}  // namespace stretto::cli
