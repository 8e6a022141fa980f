// Where the time of a run goes: as a table, JSON, a trace and a page.
#pragma once

#include <span>

#include "api/clone.h"
#include "api/reports.h"

namespace stretto {

/// Runs once to warm up, and then `runs` times. The clone's state stays as it is.
std::unique_ptr<Report> record_profile(Clone& clone, std::span<const Tensor* const> inputs, int runs);

}  // namespace stretto
