// Opens the modules that hold the drivers, and their devices.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "backends/gpu/gpu.h"

namespace stretto::gpu {

/// `family` is "cuda" or "opencl". Throws an error that says why there are none.
std::vector<DeviceInfo> list_devices(std::string_view family);

/// Without an index, the first GPU, or else the first device. It stays open for the life of the process, with the
/// kernels that it has loaded.
std::shared_ptr<Gpu> open_gpu(std::string_view family, std::optional<int> index = {});

}  // namespace stretto::gpu
