#include "api/quantization/histogram.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace stretto::quantization {
namespace {

constexpr int kDroppedBits = 16;
constexpr size_t kBins = 1 << 15;
// The divergence sees spikes in a distribution, as from a picture's flat background, and would cut deep to resolve
// them. So it may clip no more than this.
constexpr double kLeastCovered = 99.99;
// Thresholds are tried about 3% apart.
constexpr size_t kBinsPerCandidate = 4;
// Each level is compared with so many slices of the distribution.
constexpr int kSlicesPerLevel = 8;

size_t bin_of(float x) { return (std::bit_cast<uint32_t>(x) >> kDroppedBits) % kBins; }

float lower_edge(size_t bin) {
  return std::min(std::bit_cast<float>(static_cast<uint32_t>(bin << kDroppedBits)), std::numeric_limits<float>::max());
}

/// The share of the magnitudes below any number, taking those in a bin to be spread evenly.
class Cumulative {
 public:
  explicit Cumulative(const std::vector<uint64_t>& counts) : below_(counts.size() + 1) {
    std::inclusive_scan(counts.begin(), counts.end(), below_.begin() + 1, std::plus(), 0.0);
  }

  double operator()(double x) const {
    const size_t bin = bin_of(static_cast<float>(x));
    const double part = (x - lower_edge(bin)) / (double{lower_edge(bin + 1)} - lower_edge(bin));
    return std::lerp(below_[bin], below_[bin + 1], part > 0 ? std::min(part, 1.0) : 0) / below_.back();
  }

 private:
  std::vector<double> below_;
};

/// The Kullback-Leibler divergence from the distribution that is clipped at `threshold`, with what lies beyond piled
/// up there, to the one that is flat within each level. Empty slices count too: otherwise nothing would seem lost
/// where a far outlier crowds all the rest into one slice.
double divergence(const Cumulative& share_below, double threshold, int levels) {
  const double width = threshold / (levels * kSlicesPerLevel);
  const double covered = share_below(threshold);
  double total = 0;
  for (int level = 0; level < levels; ++level) {
    std::array<double, kSlicesPerLevel> slices{};
    for (int i = 0; i < kSlicesPerLevel; ++i) {
      const double start = width * ((level * kSlicesPerLevel) + i);
      slices[i] = share_below(start + width) - share_below(start);
    }
    const double mass = std::reduce(slices.begin(), slices.end());
    if (level == levels - 1) slices.back() += 1 - covered;
    for (const double p : slices) {
      if (p > 0) total += p * std::log(p * kSlicesPerLevel * covered / mass);
    }
  }
  return total;
}

}  // namespace

void Histogram::add(std::span<const float> values) {
  counts_.resize(kBins);
  for (const float x : values) counts_[bin_of(x)] += x != 0 ? 1 : 0;
}

size_t Histogram::bin_at(double percent) const {
  const auto total = static_cast<double>(std::reduce(counts_.begin(), counts_.end()));
  size_t bins = 0;
  for (uint64_t covered = 0; static_cast<double>(covered) < total * (percent / 100); ++bins) covered += counts_[bins];
  return bins;
}

float Histogram::percentile(double percent) const { return lower_edge(bin_at(percent)); }

float Histogram::least_divergence(int levels) const {
  const size_t last = bin_at(100);
  if (last == 0) return 0;
  const Cumulative share_below(counts_);
  std::pair best(std::numeric_limits<double>::infinity(), lower_edge(last));
  for (size_t edge = bin_at(kLeastCovered); edge < last + kBinsPerCandidate; edge += kBinsPerCandidate) {
    const float threshold = lower_edge(std::min(edge, last));
    if (const double lost = divergence(share_below, threshold, levels); lost < best.first) best = {lost, threshold};
  }
  return best.second;
}

}  // namespace stretto::quantization
