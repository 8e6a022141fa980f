// Counts magnitudes in one pass, and chooses from the counts where to clip them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace stretto::quantization {

/// A bin is a float's exponent and first seven bits of mantissa. Each is so less than 1% wide, whatever the outliers,
/// and none need be moved when a later batch brings larger values. Zeros are left out, as they are always exact.
class Histogram {
 public:
  /// The values are finite.
  void add(std::span<const float> values);

  /// A magnitude that at least this share of them, in percent, do not exceed; 0 if there are none.
  float percentile(double percent) const;
  /// The magnitude at which clipping, and rounding to so many levels below it, loses the least information.
  float least_divergence(int levels) const;

 private:
  size_t bin_at(double percent) const;

  std::vector<uint64_t> counts_;
};

}  // namespace stretto::quantization
