// Rounds a layer's weights to integers.
#pragma once

#include <span>
#include <vector>

#include "base/tensor.h"

namespace stretto::quantization {

/// Weights with a row for each output channel.
class WeightMatrix {
 public:
  /// From float32 [rows, ...], or if `transposed`, from [columns, rows]. Throws unless all are finite.
  WeightMatrix(const Tensor& weights, bool transposed);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  std::span<const float> row(int64_t index) const { return std::span(values_).subspan(index * columns_, columns_); }

  /// Raises each of `peaks` to the largest magnitude in its column.
  void raise_column_peaks(std::span<float> peaks) const;
  void scale_columns(std::span<const float> factors);

 private:
  int64_t rows_;
  int64_t columns_;
  std::vector<float> values_;
};

struct RoundedWeights {
  Tensor steps;   ///< int8
  Tensor scales;  ///< float32, with size 1 along the last axis
};

/// To [rows, columns] from -127 to 127. With `headroom`, for weights that meet 8-bit inputs, a row without outliers
/// uses only a part of that.
RoundedWeights round_to_int8(const WeightMatrix& weights, bool headroom = false);

/// How many 4-bit weights share a scale, which adds one bit to each.
inline constexpr int64_t kInt4Block = 32;
/// To [rows, columns / kInt4Block, kInt4Block] from -8 to 7.
RoundedWeights round_to_int4(const WeightMatrix& weights);

/// What rounding to int8 takes from each output on average, given the mean of each input channel. The rows form
/// `groups`, each with its own run of those channels, and a row has the same number of taps for each of them.
std::vector<float> rounding_losses(const WeightMatrix& weights, const RoundedWeights& rounded,
                                   std::span<const float> means, int64_t groups);

/// What to divide each input channel by, and multiply its weights by, so that both end up with the same peaks. This
/// is SmoothQuant (Xiao et al., 2022) at a strength of one half.
std::vector<float> smoothing_factors(std::span<const float> input_peaks, std::span<const float> weight_peaks);

}  // namespace stretto::quantization
