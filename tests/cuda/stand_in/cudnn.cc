// A stand-in for cuDNN's backend API. It evaluates graphs on the host, or has the real library plan them for a device
// that it is only told about.
#include <fmt/core.h>

#include <array>

#include "cuda/stand_in/cudnn_description.h"
#include "cuda/stand_in/elements.h"

using namespace stand_in;

namespace {

struct Handle : Object {
  CUstream stream = nullptr;
  CUstream captured_by = nullptr;  ///< The handle's inner streams stay in a capture that they have joined.
};

struct Descriptor : Object {
  std::shared_ptr<Description> description = std::make_shared<Description>();
};

/// What the heuristic offers for any graph, in order.
struct Engine {
  std::vector<cudnnBackendNumericalNote_t> notes;
  int64_t workspace_bytes;
};

const Engine& engine_at(int64_t index) {
  static const std::array<Engine, 6> kEngines{{
      {{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, 0},
      {{CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}, 0},
      {{CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}, 0},
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 4096},
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 0},
      {{}, 0},
  }};
  return kEngines.at(index);
}
constexpr int64_t kFirstExactEngine = 3;
constexpr int64_t kPlainEngine = 5;
constexpr int64_t kEngineCount = 6;

cudnnStatus_t cudnn_call(const char* name, const std::function<int()>& body) {
  return static_cast<cudnnStatus_t>(call(name, CUDNN_STATUS_EXECUTION_FAILED, body));
}

std::shared_ptr<Description> description_of(cudnnBackendDescriptor_t handle, bool finalized) {
  std::shared_ptr<Description> description = object<Descriptor>(handle).description;
  require(description->finalized == finalized,
          finalized ? "a descriptor is not finalized" : "it is too late to change");
  return description;
}

size_t size_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN: return sizeof(bool);
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR: return sizeof(int64_t);
    default: return sizeof(int32_t);
  }
}

/// An engine's descriptor, and a configuration's, hold its index and its graph.
void describe_engine(cudnnBackendDescriptor_t handle, int64_t index,
                     const std::vector<std::shared_ptr<const Description>>& graph) {
  Description& description = *description_of(handle, false);
  description.values[CUDNN_ATTR_ENGINE_GLOBAL_INDEX].assign(reinterpret_cast<const char*>(&index), sizeof index);
  description.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = graph;
  description.finalized = true;
}

int64_t index_of(const Description& engine) { return engine.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX); }

/// Returns the number of elements.
int64_t get_attribute(const Description& description, cudnnBackendAttributeName_t name, int64_t most, void* values) {
  auto* descriptors = static_cast<cudnnBackendDescriptor_t*>(values);
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS: {
      const auto& graph = description.parts.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
      if (most == 0) return kEngineCount;
      // As in the real library, the count includes configurations that turn out to be unusable.
      if (graph[0]->flag(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED) && !settings().cudnn_any_sizes) return 0;
      for (int64_t i = 0; i < std::min(most, kEngineCount); ++i) describe_engine(descriptors[i], i, graph);
      return std::min(most, kEngineCount);
    }
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      describe_engine(descriptors[0], index_of(description), description.parts.at(CUDNN_ATTR_ENGINE_OPERATION_GRAPH));
      return 1;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE: {
      const auto& notes = engine_at(index_of(description)).notes;
      std::copy_n(notes.begin(), std::min(most, std::ssize(notes)), static_cast<cudnnBackendNumericalNote_t*>(values));
      return std::ssize(notes);
    }
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      *static_cast<int64_t*>(values) =
          engine_at(index_of(description.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG))).workspace_bytes;
      return 1;
    default: throw Violation{"the stand-in lacks the attribute"};
  }
}

std::function<void()> bind_plan(const Description& plan, const Description& pack) {
  const Description& configuration = plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Description& graph = configuration.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  object<Handle>(graph.value<cudnnHandle_t>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
  const int64_t index = index_of(configuration);
  require(index >= (is_float32(graph) ? kPlainEngine : kFirstExactEngine), "the engine's notes rule it out");

  const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = pack.list<const void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  require(ids.size() == pointers.size(), "the variant pack's lists differ in length");
  std::map<int64_t, const void*> addresses;
  for (size_t i = 0; i < ids.size(); ++i) addresses[ids[i]] = pointers[i];

  return [evaluate = bind_graph(graph, addresses), bytes = engine_at(index).workspace_bytes,
          workspace = pack.value<const void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)] {
    if (bytes > 0) std::memset(device_bytes(workspace, bytes, 16), 0xff, bytes);
    evaluate();
  };
}

/// The properties of an H100 or an A100, in the form in which the real library saves a device's.
std::string device_json(int architecture) {
  const bool hopper = architecture >= 90;
  return fmt::format(
      R"({{"deviceVer": {}, "multiProcessorCount": {}, "maxSharedMemoryPerBlockOptin": {}, "driverVer": {},
      "deviceName": "", "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "warpSize": 32,
      "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64], "regsPerBlock": 65536,
      "maxRegistersPerSM": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
      "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024, "oversizedSharedMemoryPerBlock": 0,
      "totalGlobalMem": 85029158912, "l2CacheSize": 52428800, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
      "memoryBusWidth": 5120}})",
      architecture * 10, hopper ? 132 : 108, hopper ? 232448 : 166912, CUDA_VERSION);
}

/// Gives a real heuristic or plan the current device's properties, which a handle would have brought.
cudnnStatus_t set_real_device(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name) {
  static auto& devices = *new std::map<int, cudnnBackendDescriptor_t>;
  const int architecture = settings().architectures.at(device_of(current_context()));
  cudnnBackendDescriptor_t& device = devices[architecture];
  const auto set = STRETTO_REAL(cudnnBackendSetAttribute);
  if (device == nullptr) {
    const std::string json = device_json(architecture);
    require(STRETTO_REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device) == 0 &&
                set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json) + 1,
                    json.c_str()) == 0 &&
                STRETTO_REAL(cudnnBackendFinalize)(device) == 0,
            "this cuDNN describes a device in other terms");
  }
  return set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<const void*>(&device));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

size_t cudnnGetVersion() { return settings().cudnn_version != 0 ? settings().cudnn_version : CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t status) { return STRETTO_REAL(cudnnGetErrorString)(status); }

void cudnnGetLastErrorString(char* message, size_t size) {
  *message = '\0';
  if (settings().real_cudnn) STRETTO_REAL(cudnnGetLastErrorString)(message, size);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return cudnn_call(__func__, [&] {
    current_context();
    require_no_capture();
    *handle = static_cast<cudnnHandle_t>(add_object("a cuDNN handle", std::make_shared<Handle>()));
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return static_cast<cudnnStatus_t>(release(__func__, CUDNN_STATUS_INTERNAL_ERROR, [&] { remove_object(handle); }));
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return cudnn_call(__func__, [&] {
    object_here<Handle>(handle).stream = stream;
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* handle) {
  return cudnn_call(__func__, [&] {
    if (settings().real_cudnn) return STRETTO_REAL(cudnnBackendCreateDescriptor)(type, handle);
    const auto descriptor = std::make_shared<Descriptor>();
    descriptor->description->type = type;
    *handle = add_object("a cuDNN descriptor", descriptor);
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  if (settings().real_cudnn) return STRETTO_REAL(cudnnBackendDestroyDescriptor)(handle);
  return static_cast<cudnnStatus_t>(release(__func__, CUDNN_STATUS_INTERNAL_ERROR, [&] { remove_object(handle); }));
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  return cudnn_call(__func__, [&] {
    if (settings().real_cudnn) {
      if (type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;
      const cudnnStatus_t status = STRETTO_REAL(cudnnBackendSetAttribute)(handle, name, type, count, values);
      const bool is_heuristic = name == CUDNN_ATTR_ENGINEHEUR_MODE && status == CUDNN_STATUS_SUCCESS;
      return is_heuristic ? set_real_device(handle, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP) : status;
    }
    Description& description = *description_of(handle, false);
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      description.values[name].assign(static_cast<const char*>(values), count * size_of(type));
      return CUDNN_STATUS_SUCCESS;
    }
    for (int64_t i = 0; i < count; ++i) {
      description.parts[name].push_back(description_of(static_cast<const cudnnBackendDescriptor_t*>(values)[i], true));
    }
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  return cudnn_call(__func__, [&] {
    if (settings().real_cudnn) return STRETTO_REAL(cudnnBackendFinalize)(handle);
    Description& description = *description_of(handle, false);
    if (description.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
      current_context();
      require_no_capture();
    }
    description.finalized = true;
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most, int64_t* count, void* values) {
  return cudnn_call(__func__, [&] {
    if (settings().real_cudnn) return STRETTO_REAL(cudnnBackendGetAttribute)(handle, name, type, most, count, values);
    *count = get_attribute(*description_of(handle, true), name, most, values);
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  return cudnn_call(__func__, [&] {
    auto& state = object_here<Handle>(handle);
    if (settings().real_cudnn) return CUDNN_STATUS_SUCCESS;
    const auto is_captured = [](CUstream stream) {
      return find_object(stream) != nullptr && stream_of(stream).capture != CU_STREAM_CAPTURE_STATUS_NONE;
    };
    require(state.captured_by == state.stream || !is_captured(state.captured_by), "the handle is in another capture");
    state.captured_by = is_captured(state.stream) ? state.stream : nullptr;

    const auto run = [plan, evaluate = bind_plan(*description_of(plan, true), *description_of(pack, true))] {
      object<Descriptor>(plan);
      evaluate();
    };
    return enqueue(state.stream, {"cudnn", run}) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
