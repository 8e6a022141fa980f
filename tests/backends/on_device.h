// Runs one operator on a back end that has a device.
#pragma once

#include <vector>

#include "backends/registry.h"

namespace stretto::test {

/// The list in docs/gpu.md.
bool is_left_to_the_host(const Op& op, const std::vector<Tensor>& inputs);

/// Fails the test if any of the work goes to the host, a library's kernel is dropped, or a byte beside an output is
/// written. Inputs lie between bytes that read as NaN. With `constants`, all but the first are constants instead.
std::vector<Tensor> run_on_device(const BackendChoice& choice, bool constants, const Op& op,
                                  const std::vector<Tensor>& inputs);

}  // namespace stretto::test
