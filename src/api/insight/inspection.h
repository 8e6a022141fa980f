// Tells as much of a model as can be known without running it, also where it cannot run.
#pragma once

#include "api/reports.h"

namespace stretto {

/// Fails only for a wrong option, or a file that is no whole model.
std::unique_ptr<Report> inspect(const Blob& content, const std::string& path, EngineOptions options);

}  // namespace stretto
