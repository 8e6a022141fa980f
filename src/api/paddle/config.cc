// The functions that set a config's switches and read them back.
#include "api/paddle/config.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_set>

#include "api/paddle/arrays.h"
#include "api/paddle/failures.h"

namespace stretto::paddle_c {
namespace {

struct Adopted {
  std::mutex mutex;
  std::unordered_set<const PD_Config*> configs;
};

/// Never destroyed, since a caller's own destructors may still release configs as the process ends.
Adopted& adopted() {
  static Adopted& all = *new Adopted;
  return all;
}

// In each of these, `function` is the caller's name.

template <class Use>
auto with(PD_Config* config, const Use& use, const char* function = __builtin_FUNCTION()) {
  return guarded([&] { return use(*required(config, "the config")); }, function);
}

template <class T>
T get(PD_Config* config, T PD_Config::* field, const char* function = __builtin_FUNCTION()) {
  return with(config, [&](const PD_Config& from) { return from.*field; }, function);
}

const char* get(PD_Config* config, std::string PD_Config::* field, const char* function = __builtin_FUNCTION()) {
  return with(config, [&](const PD_Config& from) { return (from.*field).c_str(); }, function);
}

/// For the caller to free().
char* get_copy(PD_Config* config, std::string PD_Config::* field, const char* function = __builtin_FUNCTION()) {
  return with(config, [&](const PD_Config& from) { return strdup((from.*field).c_str()); }, function);
}

template <class T>
void set(PD_Config* config, T PD_Config::* field, std::type_identity_t<T> value,
         const char* function = __builtin_FUNCTION()) {
  with(config, [&](PD_Config& to) { to.*field = value; }, function);
}

void set_path(PD_Config* config, std::string PD_Config::* field, const char* path,
              const char* function = __builtin_FUNCTION()) {
  with(config, [&](PD_Config& to) { to.*field = required(path, "the path"); }, function);
}

void set_names(PD_Config* config, std::vector<std::string> PD_Config::* field, size_t count, const char** names,
               const char* function = __builtin_FUNCTION()) {
  const auto assign = [&](PD_Config& to) {
    std::vector<std::string> copies;
    for (const char* name : elements(names, count, "the list")) copies.emplace_back(required(name, "a name"));
    to.*field = std::move(copies);
  };
  with(config, assign, function);
}

std::string copy_buffer(const char* data, size_t size) {
  const std::span bytes = elements(data, size, "a buffer");
  return {bytes.begin(), bytes.end()};
}

}  // namespace

void adopt(const PD_Config* config) {
  const std::lock_guard lock(adopted().mutex);
  adopted().configs.insert(config);
}

}  // namespace stretto::paddle_c

using namespace stretto::paddle_c;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

PD_Config* PD_ConfigCreate() {
  return guarded([] { return new PD_Config; });
}

void PD_ConfigDestroy(PD_Config* config) {
  guarded([&] {
    const std::lock_guard lock(adopted().mutex);
    adopted().configs.erase(config);
  });
  delete config;
}

PD_Cstr* PD_ConfigSummary(PD_Config* config) {
  return with(config, [](const PD_Config& from) { return make_text(summarize(from)); });
}

void PD_ConfigSetInvalid(PD_Config* config) { set(config, &PD_Config::valid, false); }

PD_Bool PD_ConfigIsValid(PD_Config* config) {
  return with(config, [](const PD_Config& from) { return from.valid && from.from_memory == from.buffers.has_value(); });
}

// ---- The model ----

void PD_ConfigSetModel(PD_Config* config, const char* prog_file, const char* params_file) {
  with(config, [&](PD_Config& to) {
    to.prog_file = required(prog_file, "the program's path");
    to.params_file = params_file != nullptr ? params_file : "";
    to.from_memory = false;
    to.buffers.reset();
  });
}

void PD_ConfigSetModelBuffer(PD_Config* config, const char* prog, size_t prog_size, const char* params,
                             size_t params_size) {
  with(config, [&](PD_Config& to) {
    to.buffers = {copy_buffer(prog, prog_size), copy_buffer(params, params_size)};
    to.from_memory = true;
  });
}

void PD_ConfigSetProgFile(PD_Config* config, const char* prog_file) {
  set_path(config, &PD_Config::prog_file, prog_file);
}
void PD_ConfigSetParamsFile(PD_Config* config, const char* params_file) {
  set_path(config, &PD_Config::params_file, params_file);
}
void PD_ConfigSetModelDir(PD_Config* config, const char* model_dir) {
  set_path(config, &PD_Config::model_dir, model_dir);
}
const char* PD_ConfigGetProgFile(PD_Config* config) { return get(config, &PD_Config::prog_file); }
const char* PD_ConfigGetParamsFile(PD_Config* config) { return get(config, &PD_Config::params_file); }
const char* PD_ConfigGetModelDir(PD_Config* config) { return get(config, &PD_Config::model_dir); }
PD_Bool PD_ConfigModelFromMemory(PD_Config* config) { return get(config, &PD_Config::from_memory); }

// ---- Passes and reports ----

void PD_ConfigSwitchIrOptim(PD_Config* config, PD_Bool on) { set(config, &PD_Config::ir_optim, on != 0); }
PD_Bool PD_ConfigIrOptim(PD_Config* config) { return get(config, &PD_Config::ir_optim); }
void PD_ConfigSwitchIrDebug(PD_Config* config, PD_Bool on) { set(config, &PD_Config::ir_debug, on != 0); }
void PD_ConfigSetOptimCacheDir(PD_Config* config, const char* cache_dir) {
  set_path(config, &PD_Config::cache_dir, cache_dir);
}
void PD_ConfigEnableProfile(PD_Config* config) { set(config, &PD_Config::profile, true); }
PD_Bool PD_ConfigProfileEnabled(PD_Config* config) { return get(config, &PD_Config::profile); }
void PD_ConfigDisableGlogInfo(PD_Config* config) { set(config, &PD_Config::quiet, true); }
PD_Bool PD_ConfigGlogInfoDisabled(PD_Config* config) { return get(config, &PD_Config::quiet); }

// ---- The CPU ----

void PD_ConfigSetCpuMathLibraryNumThreads(PD_Config* config, int32_t threads) {
  set(config, &PD_Config::threads, threads);
}
int32_t PD_ConfigGetCpuMathLibraryNumThreads(PD_Config* config) { return get(config, &PD_Config::threads); }
void PD_ConfigEnableMKLDNN(PD_Config* config) { set(config, &PD_Config::mkldnn, true); }
PD_Bool PD_ConfigMkldnnEnabled(PD_Config* config) { return get(config, &PD_Config::mkldnn); }
void PD_ConfigSetMkldnnCacheCapacity(PD_Config* config, int32_t capacity) {
  set(config, &PD_Config::cache_capacity, capacity);
}
void PD_ConfigEnableMkldnnBfloat16(PD_Config* config) { set(config, &PD_Config::bfloat16, true); }
PD_Bool PD_ConfigMkldnnBfloat16Enabled(PD_Config* config) { return get(config, &PD_Config::bfloat16); }
void PD_ConfigSetBfloat16Op(PD_Config* config, size_t count, const char** operators) {
  set_names(config, &PD_Config::bfloat16_operators, count, operators);
}
void PD_ConfigEnableMkldnnInt8(PD_Config* config) { set(config, &PD_Config::int8, true); }
PD_Bool PD_ConfigMkldnnInt8Enabled(PD_Config* config) { return get(config, &PD_Config::int8); }
void PD_ConfigEnableMkldnnQuantizer(PD_Config* config) { set(config, &PD_Config::quantizer, true); }
PD_Bool PD_ConfigMkldnnQuantizerEnabled(PD_Config* config) { return get(config, &PD_Config::quantizer); }
void PD_ConfigEnableONEDNN(PD_Config* config) { PD_ConfigEnableMKLDNN(config); }
void PD_ConfigSetOnednnCacheCapacity(PD_Config* config, int32_t capacity) {
  PD_ConfigSetMkldnnCacheCapacity(config, capacity);
}

// ---- The GPU ----

// A program built for Paddle before 2.5 passes no precision, so any that is unknown stands for float32.
void PD_ConfigEnableUseGpu(PD_Config* config, uint64_t pool_size_mb, int32_t device_id, PD_PrecisionType precision) {
  with(config, [&](PD_Config& to) {
    to.gpu = true;
    to.gpu_id = device_id;
    to.gpu_precision = precision;
    to.pool_size_mb = static_cast<int32_t>(std::min<uint64_t>(pool_size_mb, INT32_MAX));
  });
}

void PD_ConfigEnableTensorRtEngine(PD_Config* config, int64_t workspace_size, int32_t /*max_batch_size*/,
                                   int32_t /*min_subgraph_size*/, PD_PrecisionType precision, PD_Bool /*use_static*/,
                                   PD_Bool use_calib_mode) {
  with(config, [&](PD_Config& to) {
    if (!to.gpu) fail("TensorRT needs the GPU; call PD_ConfigEnableUseGpu first");
    if (precision < PD_PRECISION_FLOAT32 || precision > PD_PRECISION_HALF) fail("{} is not a precision", precision);
    to.tensorrt = true;
    to.tensorrt_precision = precision;
    to.workspace_size = workspace_size;
    to.tensorrt_calibrates = use_calib_mode != 0;
  });
}

void PD_ConfigDisableGpu(PD_Config* config) { set(config, &PD_Config::gpu, false); }
PD_Bool PD_ConfigUseGpu(PD_Config* config) { return get(config, &PD_Config::gpu); }
int32_t PD_ConfigGpuDeviceId(PD_Config* config) { return get(config, &PD_Config::gpu_id); }
void PD_ConfigSetExecStream(PD_Config* config, void* stream) { set(config, &PD_Config::stream, stream); }
PD_Bool PD_ConfigTensorRtEngineEnabled(PD_Config* config) { return get(config, &PD_Config::tensorrt); }

// ---- Devices that Stretto lacks ----

void PD_ConfigEnableXpu(PD_Config* config, int32_t /*l3_size*/, PD_Bool /*l3_locked*/, PD_Bool /*autotune*/,
                        const char* /*autotune_file*/, const char* /*precision*/, PD_Bool /*adaptive_seqlen*/,
                        PD_Bool /*multi_stream*/) {
  set(config, &PD_Config::xpu, true);
}

void PD_ConfigEnableNpu(PD_Config* config, int32_t device_id) {
  with(config, [&](PD_Config& to) {
    to.npu = true;
    to.npu_id = device_id;
  });
}

void PD_ConfigEnableCustomDevice(PD_Config* config, char* device_type, int32_t device_id,
                                 PD_PrecisionType /*precision*/) {
  with(config, [&](PD_Config& to) {
    to.custom_device_type = required(device_type, "the device's type");
    to.custom_device_id = device_id;
    to.custom_device = true;
  });
}

PD_Bool PD_ConfigUseXpu(PD_Config* config) { return get(config, &PD_Config::xpu); }
int32_t PD_ConfigXpuDeviceId(PD_Config* /*config*/) { return 0; }  // No function sets another.
PD_Bool PD_ConfigUseNpu(PD_Config* config) { return get(config, &PD_Config::npu); }
int32_t PD_ConfigNpuDeviceId(PD_Config* config) { return get(config, &PD_Config::npu_id); }
PD_Bool PD_ConfigUseCustomDevice(PD_Config* config) { return get(config, &PD_Config::custom_device); }
int32_t PD_ConfigCustomDeviceId(PD_Config* config) { return get(config, &PD_Config::custom_device_id); }
char* PD_ConfigCustomDeviceType(PD_Config* config) { return get_copy(config, &PD_Config::custom_device_type); }
void PD_ConfigEnableTensorRtDla(PD_Config* config, int32_t /*dla_core*/) { set(config, &PD_Config::dla, true); }
PD_Bool PD_ConfigTensorRtDlaEnabled(PD_Config* config) { return get(config, &PD_Config::dla); }

// ---- Switches that are only recorded ----

void PD_ConfigEnableMemoryOptim(PD_Config* config, PD_Bool on) { set(config, &PD_Config::memory_optim, on != 0); }
PD_Bool PD_ConfigMemoryOptimEnabled(PD_Config* config) { return get(config, &PD_Config::memory_optim); }
void PD_ConfigDisableFCPadding(PD_Config* config) { set(config, &PD_Config::fc_padding, false); }
PD_Bool PD_ConfigUseFcPadding(PD_Config* config) { return get(config, &PD_Config::fc_padding); }
void PD_ConfigSetMkldnnOp(PD_Config* config, size_t count, const char** operators) {
  set_names(config, &PD_Config::mkldnn_operators, count, operators);
}
void PD_ConfigEnableNewExecutor(PD_Config* config, PD_Bool on) { set(config, &PD_Config::new_executor, on != 0); }
PD_Bool PD_ConfigNewExecutorEnabled(PD_Config* config) { return get(config, &PD_Config::new_executor); }
void PD_ConfigEnableNewIR(PD_Config* config, PD_Bool on) { set(config, &PD_Config::new_ir, on != 0); }
PD_Bool PD_ConfigNewIREnabled(PD_Config* config) { return get(config, &PD_Config::new_ir); }
void PD_ConfigUseOptimizedModel(PD_Config* config, PD_Bool on) { set(config, &PD_Config::optimized_model, on != 0); }
void PD_ConfigEnableONNXRuntime(PD_Config* config) { set(config, &PD_Config::onnxruntime, true); }
void PD_ConfigDisableONNXRuntime(PD_Config* config) { set(config, &PD_Config::onnxruntime, false); }
PD_Bool PD_ConfigONNXRuntimeEnabled(PD_Config* config) { return get(config, &PD_Config::onnxruntime); }
void PD_ConfigEnableORTOptimization(PD_Config* config) { set(config, &PD_Config::ort_optimization, true); }
PD_Bool PD_ConfigLiteEngineEnabled(PD_Config* config) { return get(config, &PD_Config::lite); }
void PD_ConfigPartiallyRelease(PD_Config* /*config*/) {}  // Making a predictor has released the model already.
int32_t PD_ConfigMemoryPoolInitSizeMb(PD_Config* config) { return get(config, &PD_Config::pool_size_mb); }
float PD_ConfigFractionOfGpuMemoryForPool(PD_Config* /*config*/) { return 0; }
void PD_ConfigEnableCudnn(PD_Config* config) { set(config, &PD_Config::cudnn, true); }
PD_Bool PD_ConfigCudnnEnabled(PD_Config* config) { return get(config, &PD_Config::cudnn); }
void PD_ConfigEnableGpuMultiStream(PD_Config* config) { set(config, &PD_Config::multi_stream, true); }
PD_Bool PD_ConfigThreadLocalStreamEnabled(PD_Config* config) { return get(config, &PD_Config::multi_stream); }
PD_Bool PD_ConfigTensorRtDynamicShapeEnabled(PD_Config* config) { return get(config, &PD_Config::dynamic_shapes); }
PD_Bool PD_ConfigTunedTensorRtDynamicShape(PD_Config* config) { return get(config, &PD_Config::tuned_shapes); }
PD_Bool PD_ConfigTrtAllowBuildAtRuntime(PD_Config* config) { return get(config, &PD_Config::build_at_runtime); }
PD_Bool PD_ConfigShapeRangeInfoCollected(PD_Config* config) { return get(config, &PD_Config::collect_shapes); }
const char* PD_ConfigShapeRangeInfoPath(PD_Config* config) { return get_copy(config, &PD_Config::shape_range_path); }
void PD_ConfigDisableTensorRtOPs(PD_Config* config, size_t count, const char** operators) {
  set_names(config, &PD_Config::tensorrt_disabled_operators, count, operators);
}
void PD_ConfigEnableVarseqlen(PD_Config* config) { set(config, &PD_Config::varseqlen, true); }
void PD_ConfigEnableTensorRtOSS(PD_Config* config) { PD_ConfigEnableVarseqlen(config); }
PD_Bool PD_ConfigTensorRtOssEnabled(PD_Config* config) { return get(config, &PD_Config::varseqlen); }

void PD_ConfigEnableLiteEngine(PD_Config* config, PD_PrecisionType /*precision*/, PD_Bool /*zero_copy*/,
                               size_t /*pass_count*/, const char** /*passes*/, size_t /*operator_count*/,
                               const char** /*operators*/) {
  set(config, &PD_Config::lite, true);
}

void PD_ConfigSetTrtDynamicShapeInfo(PD_Config* config, size_t count, const char** /*names*/, size_t* /*ranks*/,
                                     int32_t** /*min_shapes*/, int32_t** /*max_shapes*/, int32_t** /*optimal_shapes*/,
                                     PD_Bool /*disable_fp16_plugins*/) {
  set(config, &PD_Config::dynamic_shapes, count > 0);
}

void PD_ConfigEnableTunedTensorRtDynamicShape(PD_Config* config, const char* shape_range_path,
                                              PD_Bool allow_build_at_runtime) {
  with(config, [&](PD_Config& to) {
    to.shape_range_path = required(shape_range_path, "the path");
    to.tuned_shapes = true;
    to.build_at_runtime = allow_build_at_runtime != 0;
  });
}

void PD_ConfigCollectShapeRangeInfo(PD_Config* config, const char* shape_range_path) {
  with(config, [&](PD_Config& to) {
    to.shape_range_path = required(shape_range_path, "the path");
    to.collect_shapes = true;
  });
}
