#include "backends/gpu/modules.h"

#include <algorithm>

#include "backends/module.h"
#include "base/error.h"
#include "base/text.h"

namespace stretto::gpu {
namespace {

const Module& module_of(std::string_view family) { return open_module<Module>(family, "stretto_gpu_module"); }

}  // namespace

std::vector<DeviceInfo> list_devices(std::string_view family) {
  try {
    return module_of(family).devices();
  } catch (const Error& error) {
    throw error.within(fmt::format("the back end {} cannot be used", quote(family)));
  }
}

std::shared_ptr<Gpu> open_gpu(std::string_view family, std::optional<int> index) {
  const std::vector<DeviceInfo> devices = list_devices(family);
  if (!index) {
    const auto gpu = std::ranges::find_if(devices, &DeviceInfo::is_gpu);
    index = gpu != devices.end() ? static_cast<int>(gpu - devices.begin()) : 0;
  }
  if (*index >= std::ssize(devices)) {
    throw invalid_argument("there is no device \"{}:{}\"; {} has {}, numbered from 0", family, *index, family,
                           plural(std::ssize(devices), "device"));
  }
  // Never destroyed: when the process ends, the drivers may have gone before it.
  static auto& opened = *new std::map<std::string, std::shared_ptr<Gpu>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Gpu>& gpu = opened[fmt::format("{}:{}", family, *index)];
  if (!gpu) gpu = std::make_shared<Gpu>(module_of(family).open(*index));
  return gpu;
}

}  // namespace stretto::gpu
