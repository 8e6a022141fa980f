// Compares an engine's outputs with those of `reference`, or with expected ones.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "api/reports.h"

namespace stretto {

/// `expected` is empty for `reference`. Otherwise it has an entry for each output, absent if that is not to be checked.
std::unique_ptr<Report> verify_outputs(const std::shared_ptr<Engine>& engine, std::span<const Tensor* const> inputs,
                                       std::vector<Tensor> expected, std::optional<double> tolerance);

}  // namespace stretto
