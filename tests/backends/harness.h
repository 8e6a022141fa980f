// Runs one operator on every back end, precision and instruction set that this machine has, against the reference.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <vector>

#include "backends/random.h"
#include "backends/registry.h"
#include "ir/ops.h"

namespace stretto::test {

/// An element may differ by the sum of the three. Infinities and NaN must match exactly, and so must integers, but for
/// `steps`.
struct Tolerance {
  double of_itself = 0;
  double of_largest = 0;  ///< Of the largest finite magnitude in the expected output.
  double absolute = 0;
  int steps = 0;  ///< How far int8 and uint8 results may differ.
};

inline constexpr Tolerance kExact;
/// For sums of up to a few thousand float32 products of values up to 1, which may cancel to nearly nothing.
inline constexpr Tolerance kSummed{.of_largest = 3e-6, .absolute = 1e-6};

testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

struct Outcome {
  std::vector<Tensor> outputs;
  std::string_view kernel;
  int64_t weight_bytes = 0;
};

/// Runs the node on one back end of the host, guarded as below, with all inputs but the first as constants. Gives
/// nothing if the back end declines it.
std::optional<Outcome> run_on(const BackendChoice& choice, const Op& op, std::vector<Tensor> inputs, int threads = 1);

/// Every back end must take the node. Each runs it on one thread and on several, with all inputs but the first as
/// run-time values and as misaligned constants. Every buffer ends at a guard page, and outputs and scratch start as
/// NaN. A device must take it unless `is_left_to_the_host`. STRETTO_TEST_BACKEND names the only back end to run on.
/// onednn runs what it takes. Products also run in f16 and bf16, on factors that have been rounded to those.
void check(const Op& op, std::vector<Tensor> inputs, Tolerance tolerance = kExact);

/// The same on back ends that have a device, for types that cpu leaves to the reference.
void check_on_devices(const Op& op, std::vector<Tensor> inputs, Tolerance tolerance);

/// The same with all inputs but the first as constants only. A device may decline the node.
void check_with_constants(const Op& op, std::vector<Tensor> inputs, Tolerance tolerance = kExact);

/// Every back end must refuse these inputs at run time, with a message that contains `text`.
void check_refused(const Op& op, std::vector<Tensor> inputs, const std::string& text);

}  // namespace stretto::test
