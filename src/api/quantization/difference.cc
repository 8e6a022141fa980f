#include "api/quantization/difference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stretto::quantization {
namespace {

/// Any difference from nothing but zeros is taken to be the whole of the value.
double ratio(double difference, double size) {
  if (size > 0) return difference / size;
  return difference > 0 ? 1 : 0;
}

}  // namespace

void Difference::add(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) {
    const auto count = static_cast<double>(std::max(actual.count(), expected.count()));
    return add_mismatches(count, count);
  }
  if (is_float(expected.dtype())) return add_floats(actual.to_vector<float>(), expected.to_vector<float>());
  const Ints ours = actual.to_vector<int64_t>();
  const Ints theirs = expected.to_vector<int64_t>();
  add_mismatches(std::inner_product(ours.begin(), ours.end(), theirs.begin(), 0.0, std::plus(), std::not_equal_to()),
                 static_cast<double>(ours.size()));
}

void Difference::add_floats(const std::vector<float>& actual, const std::vector<float>& expected) {
  double furthest = 0;
  double largest = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double x = actual[i];
    const double y = expected[i];
    if (!std::isfinite(x - y)) {
      // A masked logit is minus infinity on both sides.
      if (x != y && !(std::isnan(x) && std::isnan(y))) add_mismatches(1, 1);
      continue;
    }
    furthest = std::max(furthest, std::abs(x - y));
    largest = std::max(largest, std::abs(y));
    noise_ += (x - y) * (x - y);
    signal_ += y * y;
  }
  worst_ = std::max(worst_, ratio(furthest, largest));
}

void Difference::add_mismatches(double wrong, double count) {
  worst_ = std::max(worst_, ratio(wrong, count));
  noise_ += wrong;
  signal_ += count;
}

double Difference::rms() const { return std::sqrt(ratio(noise_, signal_)); }

}  // namespace stretto::quantization
