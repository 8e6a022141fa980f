#include "backends/registry.h"

#include <algorithm>
#include <array>

#include "backends/cpu/cpu.h"
#include "backends/reference/reference.h"
#include "base/error.h"
#include "base/text.h"

namespace stretto {
namespace {

struct Registration {
  std::string_view name;
  std::shared_ptr<Backend> (*make)(const BackendChoice&);
  std::vector<std::string> (*instruction_sets)();
  std::string_view fallback;  ///< Takes what this one leaves.
};

constexpr std::array kBackends{
    Registration{"reference", [](const BackendChoice&) { return make_reference_backend(); },
                 [] { return std::vector<std::string>(1); }, ""},
    Registration{"cpu", [](const BackendChoice& choice) { return make_cpu_backend(choice.instruction_set); },
                 cpu_instruction_sets, "reference"},
};

void check_precision(const std::string& precision) {
  if (precision == "f32") return;
  if (precision == "f16" || precision == "bf16" || precision == "int8") {
    throw unsupported("the precision {} is not implemented; use \"f32\"", quote(precision));
  }
  throw invalid_argument("unknown precision {}; use \"f32\"", quote(precision));
}

}  // namespace

const std::vector<std::string>& backend_names() {
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names(kBackends.size());
    std::ranges::transform(kBackends, names.begin(), &Registration::name);
    return names;
  }();
  return kNames;
}

const std::vector<DeviceDescription>& device_descriptions() {
  static const std::vector<DeviceDescription> kDevices;
  return kDevices;
}

std::vector<BackendChoice> backend_choices() {
  std::vector<BackendChoice> choices;
  for (const Registration& backend : kBackends) {
    for (const std::string& set : backend.instruction_sets())
      choices.push_back({std::string(backend.name), "f32", set});
  }
  return choices;
}

Backends make_backends(const BackendChoice& choice) {
  check_precision(choice.precision);
  Backends backends;
  for (std::string_view next = choice.name; backends.empty() || !next.empty();) {
    const auto* found = std::ranges::find(kBackends, next, &Registration::name);
    if (found == kBackends.end()) {
      throw invalid_argument("there is no back end {}; this machine has {}", quote(choice.name),
                             quote_all(backend_names()));
    }
    backends.push_back(found->make(choice));
    next = found->fallback;
  }
  return backends;
}

}  // namespace stretto
