#include "backends/gpu/modules.h"

#include <algorithm>
#include <filesystem>

#include "base/dynamic_library.h"
#include "base/error.h"
#include "base/text.h"

namespace stretto::gpu {
namespace {

const Module& open_module(std::string_view family) {
  const std::string path = fmt::format("{}/libstretto_{}.so", own_folder(), family);
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    throw unsupported("this Stretto was built without it: there is no {}", quote(path));
  }
  const auto entry = DynamicLibrary(path).find<const Module*()>("stretto_gpu_module");
  if (entry == nullptr) throw unsupported("{} is not a module of Stretto", quote(path));
  const Module& module = *entry();
  if (std::string_view(module.version) != STRETTO_VERSION) {
    throw unsupported("{} belongs to Stretto {}, and this is {}", quote(path), module.version, STRETTO_VERSION);
  }
  return module;
}

}  // namespace

std::vector<DeviceInfo> list_devices(std::string_view family) {
  try {
    return open_module(family).devices();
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
  if (!gpu) gpu = std::make_shared<Gpu>(open_module(family).open(*index));
  return gpu;
}

}  // namespace stretto::gpu
