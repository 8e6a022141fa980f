#include "backends/registry.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "backends/cpu/cpu.h"
#include "backends/gpu/backend.h"
#include "backends/gpu/modules.h"
#include "backends/reference/reference.h"
#include "base/error.h"
#include "base/text.h"

namespace stretto {
namespace {

/// As a GPU's instruction set: no library's kernels.
constexpr const char* kGeneratedOnly = "generated";

/// "cuda" of "cuda:1".
std::string_view family_of(std::string_view name) { return name.substr(0, name.find(':')); }

std::optional<int> device_index(std::string_view name) {
  if (family_of(name) == name) return std::nullopt;
  const std::string_view digits = name.substr(family_of(name).size() + 1);
  int index = -1;
  if (std::from_chars(digits.begin(), digits.end(), index).ptr != digits.end() || index < 0) {
    throw invalid_argument("{} names no device; write \"{}:0\" for the first", quote(name), family_of(name));
  }
  return index;
}

std::shared_ptr<Backend> make_gpu_backend(const BackendChoice& choice) {
  const std::string family(family_of(choice.name));
  return gpu::make_backend(family, gpu::open_gpu(family, device_index(choice.name)),
                           {choice.instruction_set != kGeneratedOnly, choice.workspace_limit, choice.tune});
}

std::vector<std::string> gpu_instruction_sets() { return {"", kGeneratedOnly}; }

struct Registration {
  std::string_view name;
  std::shared_ptr<Backend> (*make)(const BackendChoice&);
  std::vector<std::string> (*instruction_sets)();
  std::string_view fallback;  ///< Takes what this one leaves.
  bool has_devices = false;
};

constexpr std::array kBackends{
    Registration{"reference", [](const BackendChoice&) { return make_reference_backend(); },
                 [] { return std::vector<std::string>(1); }, ""},
    Registration{"cpu", [](const BackendChoice& choice) { return make_cpu_backend(choice.instruction_set); },
                 cpu_instruction_sets, "reference"},
    Registration{"cuda", make_gpu_backend, gpu_instruction_sets, "cpu", true},
    Registration{"opencl", make_gpu_backend, gpu_instruction_sets, "cpu", true},
};

const Registration& find_backend(std::string_view name) {
  const auto* found = std::ranges::find(kBackends, family_of(name), &Registration::name);
  if (found == kBackends.end() || (!found->has_devices && found->name != name)) {
    throw invalid_argument("there is no back end {}; this machine has {}", quote(name), quote_all(backend_names()));
  }
  return *found;
}

void check_precision(const std::string& precision, const Registration& backend) {
  const bool half = precision == "f16" || precision == "bf16";
  if (precision == "f32" || (half && backend.has_devices)) return;
  const std::string_view usable = backend.has_devices ? R"("f32", "f16" or "bf16")" : R"("f32")";
  if (half || precision == "int8") {
    throw unsupported("the precision {} is not implemented on {}; use {}", quote(precision), backend.name, usable);
  }
  throw invalid_argument("unknown precision {}; use {}", quote(precision), usable);
}

/// None where the module, the driver or the hardware is missing. Asking for that back end tells which.
std::vector<gpu::DeviceInfo> devices_of(const Registration& backend) {
  try {
    return backend.has_devices ? gpu::list_devices(backend.name) : std::vector<gpu::DeviceInfo>();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

const std::vector<std::string>& backend_names() {
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names;
    for (const Registration& backend : kBackends) {
      if (!backend.has_devices || !devices_of(backend).empty()) names.emplace_back(backend.name);
    }
    return names;
  }();
  return kNames;
}

const std::vector<DeviceDescription>& device_descriptions() {
  static const std::vector<DeviceDescription> kDevices = [] {
    std::vector<DeviceDescription> all;
    for (const Registration& backend : kBackends) {
      int index = 0;
      for (const gpu::DeviceInfo& device : devices_of(backend)) {
        all.push_back({fmt::format("{}:{}", backend.name, index++), device.description});
      }
    }
    return all;
  }();
  return kDevices;
}

std::vector<BackendChoice> backend_choices() {
  std::vector<BackendChoice> choices;
  for (const std::string& name : backend_names()) {
    for (const std::string& set : find_backend(name).instruction_sets()) choices.push_back({name, "f32", set});
  }
  return choices;
}

Backends make_backends(const BackendChoice& choice) {
  const Registration& first = find_backend(choice.name);
  check_precision(choice.precision, first);
  if (choice.workspace_limit < 0) throw invalid_argument("the workspace limit cannot be negative");
  Backends backends{first.make(choice)};
  for (std::string_view next = first.fallback; !next.empty(); next = find_backend(next).fallback) {
    backends.push_back(find_backend(next).make({}));
  }
  return backends;
}

}  // namespace stretto
