// Runs one operator on every back end, precision and instruction set that this machine has, against the reference.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "backends/random.h"
#include "ir/ops.h"

namespace stretto::test {

/// An element may differ by the sum of the three. Integers, infinities and NaN must match exactly.
struct Tolerance {
  double of_itself = 0;
  double of_largest = 0;  ///< Of the largest finite magnitude in the expected output.
  double absolute = 0;
};

inline constexpr Tolerance kExact;
/// For sums of up to a few thousand float32 products of values up to 1, which may cancel to nearly nothing.
inline constexpr Tolerance kSummed{.of_largest = 3e-6, .absolute = 1e-6};

/// Every back end must take the node. Each runs it on one thread and on several, with all inputs but the first as
/// run-time values and as misaligned constants. Every buffer ends at a guard page, and outputs and scratch start as
/// NaN. A device must take it unless `is_left_to_the_host`. STRETTO_TEST_BACKEND names the only back end to run on.
void check(const Op& op, std::vector<Tensor> inputs, Tolerance tolerance = kExact);

/// The same on back ends that have a device, for types that cpu leaves to the reference.
void check_on_devices(const Op& op, std::vector<Tensor> inputs, Tolerance tolerance);

/// Every back end must refuse these inputs at run time, with a message that contains `text`.
void check_refused(const Op& op, std::vector<Tensor> inputs, const std::string& text);

}  // namespace stretto::test
