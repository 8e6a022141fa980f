#include "passes/quantization/weights.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace stretto::quantization {
namespace {

// A square of this side, and its transpose, stay in the first cache.
constexpr int64_t kTile = 32;
// Without VNNI, x86's fast byte kernel adds four products in 16 bits, and needs extra steps for any run of weights that
// could overflow those. Such runs are rare while a row's RMS is at most this many steps, which still gives 37 dB.
constexpr float kMaxRmsSteps = 21;
// The limits of a smoothing factor, over the median. A channel that calibration found idle may not always be, so it is
// raised only so far. The other limit just keeps the factor of a channel with no weights finite.
constexpr float kLeastSmoothing = 1.0F / 16;
constexpr float kMostSmoothing = 4096;

std::vector<float> transpose(const std::vector<float>& values, int64_t rows, int64_t columns) {
  std::vector<float> result(values.size());
  for (int64_t top = 0; top < rows; top += kTile) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = top; row < std::min(rows, top + kTile); ++row) {
        result[(column * rows) + row] = values[(row * columns) + column];
      }
    }
  }
  return result;
}

/// The element of the largest magnitude, with its sign.
float extreme(std::span<const float> values) {
  float found = 0;
  for (const float x : values) found = std::abs(x) > std::abs(found) ? x : found;
  return found;
}

/// The most that leave headroom. A whole number keeps the peak exact, and with it all of a mean's or a sum's weights.
float steps_to_peak(std::span<const float> values, float peak) {
  if (peak == 0) return 127;
  double squares = 0;
  for (const double x : values) squares += x * x;
  const double rms = std::sqrt(squares / static_cast<double>(values.size()));
  return static_cast<float>(std::min(std::floor(kMaxRmsSteps * (peak / rms)), 127.0));
}

/// Stores the nearest steps, and returns the scale. One too small to divide by becomes 1, which leaves only zeros.
float round_run(std::span<const float> values, float scale, float highest, int8_t* steps) {
  if (std::abs(scale) < std::numeric_limits<float>::min()) scale = 1;
  const float inverse = 1 / scale;
  for (const float x : values) {
    const float exact = std::min(x * inverse, highest);
    *steps++ = static_cast<int8_t>(exact + std::copysign(0.5F, exact));  // std::round would be a call.
  }
  return scale;
}

/// The scale at which these steps come closest to the values, by least squares.
float fitted_scale(std::span<const float> values, const int8_t* steps) {
  double products = 0;
  int squares = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    products += double{values[i]} * steps[i];
    squares += steps[i] * steps[i];
  }
  return squares > 0 ? static_cast<float>(products / squares) : 1;
}

template <typename T>
T* elements(const Tensor& tensor) {
  return reinterpret_cast<T*>(tensor.mutable_bytes());
}

}  // namespace

WeightMatrix::WeightMatrix(const Tensor& weights, bool transposed)
    : rows_(weights.shape()[transposed ? 1 : 0]),
      columns_(weights.count() / rows_),
      values_(weights.to_vector<float>()) {
  if (!std::ranges::all_of(values_, [](float x) { return std::isfinite(x); })) {
    throw unsupported("its weights are not all finite, so it cannot be quantised; name it in keep_f32");
  }
  if (transposed) values_ = transpose(values_, weights.shape()[0], weights.shape()[1]);
}

void WeightMatrix::raise_column_peaks(std::span<float> peaks) const {
  for (int64_t i = 0; i < rows_; ++i) {
    std::ranges::transform(row(i), peaks, peaks.begin(),
                           [](float x, float most) { return std::max(most, std::abs(x)); });
  }
}

void WeightMatrix::scale_columns(std::span<const float> factors) {
  for (int64_t i = 0; i < rows_; ++i) {
    std::ranges::transform(row(i), factors, values_.begin() + (i * columns_), std::multiplies());
  }
}

RoundedWeights round_to_int8(const WeightMatrix& weights, bool headroom) {
  RoundedWeights rounded{{DType::kI8, {weights.rows(), weights.columns()}}, {DType::kF32, {weights.rows(), 1}}};
  for (int64_t i = 0; i < weights.rows(); ++i) {
    int8_t* steps = elements<int8_t>(rounded.steps) + (i * weights.columns());
    const std::span<const float> row = weights.row(i);
    const float peak = std::abs(extreme(row));
    elements<float>(rounded.scales)[i] = round_run(row, peak / (headroom ? steps_to_peak(row, peak) : 127), 127, steps);
  }
  return rounded;
}

RoundedWeights round_to_int4(const WeightMatrix& weights) {
  const int64_t blocks = weights.columns() / kInt4Block;
  RoundedWeights rounded{{DType::kI8, {weights.rows(), blocks, kInt4Block}},
                         {DType::kF32, {weights.rows(), blocks, 1}}};
  for (int64_t i = 0; i < weights.rows() * blocks; ++i) {
    const std::span<const float> block = weights.row(i / blocks).subspan(i % blocks * kInt4Block, kInt4Block);
    int8_t* steps = elements<int8_t>(rounded.steps) + (i * kInt4Block);
    // The scale's sign puts the extreme on -8, so that none of the 16 steps is wasted.
    round_run(block, extreme(block) / -8, 7, steps);
    elements<float>(rounded.scales)[i] = fitted_scale(block, steps);
  }
  return rounded;
}

std::vector<float> rounding_losses(const WeightMatrix& weights, const RoundedWeights& rounded,
                                   std::span<const float> means, int64_t groups) {
  const int64_t channels = std::ssize(means) / groups;
  const int64_t taps = weights.columns() / channels;
  const int8_t* step = elements<int8_t>(rounded.steps);
  std::vector<float> losses(weights.rows());
  for (int64_t i = 0; i < weights.rows(); ++i) {
    const float scale = elements<float>(rounded.scales)[i];
    const float* exact = weights.row(i).data();
    float loss = 0;
    for (const float mean : means.subspan(i / (weights.rows() / groups) * channels, channels)) {
      for (int64_t tap = 0; tap < taps; ++tap) loss += mean * (*exact++ - (scale * static_cast<float>(*step++)));
    }
    losses[i] = loss;
  }
  return losses;
}

std::vector<float> smoothing_factors(std::span<const float> input_peaks, std::span<const float> weight_peaks) {
  std::vector<float> factors(input_peaks.size());
  std::ranges::transform(input_peaks, weight_peaks, factors.begin(), [](float input, float weight) {
    return std::sqrt(input) / std::sqrt(std::max(weight, std::numeric_limits<float>::min()));
  });
  std::vector<float> sorted = factors;
  std::ranges::sort(sorted);
  const float median = sorted[sorted.size() / 2];
  for (float& factor : factors) {
    factor = std::isnormal(median) ? std::clamp(factor / median, kLeastSmoothing, kMostSmoothing) : 1;
  }
  return factors;
}

}  // namespace stretto::quantization
