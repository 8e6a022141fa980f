#include "backends/registry.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "backends/cpu/cpu.h"
#include "backends/gpu/backend.h"
#include "backends/gpu/modules.h"
#include "backends/onednn/backend.h"
#include "backends/reference/reference.h"
#include "base/error.h"
#include "base/text.h"

namespace stretto {
namespace {

/// As a GPU's instruction set: no library's kernels.
constexpr const char* kGeneratedOnly = "generated";

struct Precision {
  std::string_view name;
  DType floats;  ///< Of the layers that are not quantised.
};

constexpr std::array kPrecisions{Precision{"f32", DType::kF32}, Precision{"f16", DType::kF16},
                                 Precision{"bf16", DType::kBF16}, Precision{"int8", DType::kF32}};

DType float_type(const BackendChoice& choice) {
  const auto* found = std::ranges::find(kPrecisions, choice.precision, &Precision::name);
  if (found == kPrecisions.end()) {
    throw invalid_argument(R"(unknown precision {}; use "f32", "f16", "bf16" or "int8")", quote(choice.precision));
  }
  return found->floats;
}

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

/// What a back end passes on to the one that stands in for it.
BackendChoice precision_only(const BackendChoice& choice) {
  return {.precision = choice.precision, .keep_f32 = choice.keep_f32};
}

#ifdef STRETTO_WITHOUT_CPU
constexpr std::string_view kHost = "reference";
#else
/// Takes what a device leaves.
constexpr std::string_view kHost = "cpu";
/// As oneDNN's instruction set: its plain loops, which take int8 on any processor.
constexpr const char* kOneDnnReference = "reference";

std::shared_ptr<Backend> make_cpu(const BackendChoice& choice) {
  return make_cpu_backend(choice.instruction_set, float_type(choice), choice.keep_f32);
}

std::shared_ptr<Backend> make_onednn(const BackendChoice& choice) {
  const auto kernels =
      choice.instruction_set == kOneDnnReference ? onednn::Kernels::kReference : onednn::Kernels::kTuned;
  return onednn::make_backend(onednn::load_module(), {kernels, float_type(choice), choice.keep_f32},
                              make_cpu(precision_only(choice)));
}

std::vector<std::string> onednn_instruction_sets() { return {"", kOneDnnReference}; }
#endif

/// Who lowers the precision: the passes, or the back end as it packs weights.
enum class Narrowing { kOfGraph, kOfWeights };

struct Registration {
  std::string_view name;
  std::shared_ptr<Backend> (*make)(const BackendChoice&);
  std::vector<std::string> (*instruction_sets)();
  std::string_view fallback;  ///< Takes what this one leaves.
  Narrowing narrowing;
  bool has_devices = false;
};

constexpr std::array kBackends{
    Registration{"reference", [](const BackendChoice&) { return make_reference_backend(); },
                 [] { return std::vector<std::string>(1); }, "", Narrowing::kOfGraph},
#ifndef STRETTO_WITHOUT_CPU
    Registration{"cpu", make_cpu, cpu_instruction_sets, "reference", Narrowing::kOfWeights},
    Registration{"onednn", make_onednn, onednn_instruction_sets, "cpu", Narrowing::kOfWeights},
#endif
    Registration{"cuda", make_gpu_backend, gpu_instruction_sets, kHost, Narrowing::kOfGraph, true},
    Registration{"opencl", make_gpu_backend, gpu_instruction_sets, kHost, Narrowing::kOfGraph, true},
};

const Registration& find_backend(std::string_view name) {
  const auto* found = std::ranges::find(kBackends, family_of(name), &Registration::name);
  if (found == kBackends.end() || (!found->has_devices && found->name != name)) {
    throw invalid_argument("there is no back end {}; this machine has {}", quote(name), quote_all(backend_names()));
  }
  return *found;
}

/// None where the module, the driver or the hardware is missing. Asking for that back end tells which.
std::vector<gpu::DeviceInfo> devices_of(const Registration& backend) {
  try {
    return backend.has_devices ? gpu::list_devices(backend.name) : std::vector<gpu::DeviceInfo>();
  } catch (const Error&) {
    return {};
  }
}

bool is_usable(const Registration& backend) {
#ifndef STRETTO_WITHOUT_CPU
  try {
    if (backend.name == "onednn") onednn::load_module();
  } catch (const Error&) {
    return false;
  }
#endif
  return !backend.has_devices || !devices_of(backend).empty();
}

}  // namespace

const std::vector<std::string>& backend_names() {
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names;
    for (const Registration& backend : kBackends) {
      if (is_usable(backend)) names.emplace_back(backend.name);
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
    const Registration& backend = find_backend(name);
    for (const std::string& set : backend.instruction_sets()) {
      choices.push_back({name, "f32", set});
      if (backend.narrowing == Narrowing::kOfWeights)
        choices.insert(choices.end(), {{name, "f16", set}, {name, "bf16", set}});
    }
  }
  return choices;
}

DType graph_precision(const BackendChoice& choice) {
  const DType dtype = float_type(choice);
  return find_backend(choice.name).narrowing == Narrowing::kOfGraph ? dtype : DType::kF32;
}

Backends make_backends(const BackendChoice& choice) {
  const Registration& first = find_backend(choice.name);
  // What the passes have left in float32 stays so.
  const BackendChoice rest = is_half(graph_precision(choice)) ? BackendChoice() : precision_only(choice);
  if (choice.workspace_limit < 0) throw invalid_argument("the workspace limit cannot be negative");
  Backends backends{first.make(choice)};
  for (std::string_view next = first.fallback; !next.empty(); next = find_backend(next).fallback) {
    backends.push_back(find_backend(next).make(rest));
  }
  return backends;
}

}  // namespace stretto
