// The summary and the profile, as text for people and as JSON.
#pragma once

#include <span>
#include <string>

#include "api/clone.h"

namespace stretto {

enum class ReportFormat { kText, kJson };

std::string summary_report(const Engine& engine, ReportFormat format);

/// Runs once to warm up, and then `runs` times. The clone's state stays as it is.
std::string profile_report(Clone& clone, std::span<const Tensor* const> inputs, int runs, ReportFormat format);

/// How a free size is shown to users: a symbol's bare name, or a formula.
std::string size_name(const Dim& size);

}  // namespace stretto
