// How far a quantised model's results lie from the float model's.
#pragma once

#include "base/tensor.h"

namespace stretto::quantization {

/// Of one value, over any number of batches. Integers, such as labels, count by the share of them that differ, and a
/// result of another shape, such as one more detection, counts as 1.
class Difference {
 public:
  void add(const Tensor& actual, const Tensor& expected);

  /// The largest difference over the largest expected magnitude, in the batch where that is worst.
  double worst() const { return worst_; }
  /// The root of the squared differences over the squared expected values, in all the batches together.
  double rms() const;

 private:
  void add_floats(const std::vector<float>& actual, const std::vector<float>& expected);
  void add_mismatches(double wrong, double count);

  double worst_ = 0;
  double noise_ = 0;
  double signal_ = 0;
};

}  // namespace stretto::quantization
