/* What to load, and how to run it. Stretto's docs/paddle-c.md says what each switch does. */
#ifndef STRETTO_PADDLE_PD_CONFIG_H
#define STRETTO_PADDLE_PD_CONFIG_H

#include "pd_types.h"

/* NOLINTBEGIN(readability-identifier-naming): the names are Paddle's. */
#ifdef __cplusplus
extern "C" {
#endif

PADDLE_CAPI_EXPORT __pd_give PD_Config* PD_ConfigCreate(void);
PADDLE_CAPI_EXPORT void PD_ConfigDestroy(__pd_take PD_Config* config);
/* The switches, and the back end and precision that they come to. */
PADDLE_CAPI_EXPORT __pd_give PD_Cstr* PD_ConfigSummary(PD_Config* config);
/* An invalid config makes no predictor. */
PADDLE_CAPI_EXPORT void PD_ConfigSetInvalid(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigIsValid(PD_Config* config);

/* ---- The model, in any format that Stretto opens. Only Paddle's have parameters apart; otherwise give "". ---- */

PADDLE_CAPI_EXPORT void PD_ConfigSetModel(PD_Config* config, const char* prog_file, const char* params_file);
PADDLE_CAPI_EXPORT void PD_ConfigSetProgFile(PD_Config* config, const char* prog_file);
PADDLE_CAPI_EXPORT void PD_ConfigSetParamsFile(PD_Config* config, const char* params_file);
PADDLE_CAPI_EXPORT void PD_ConfigSetModelDir(PD_Config* config, const char* model_dir);
/* The bytes are copied. */
PADDLE_CAPI_EXPORT void PD_ConfigSetModelBuffer(PD_Config* config, const char* prog, size_t prog_size,
                                                const char* params, size_t params_size);
/* Each of these texts lasts until it is set again. */
PADDLE_CAPI_EXPORT const char* PD_ConfigGetProgFile(PD_Config* config);
PADDLE_CAPI_EXPORT const char* PD_ConfigGetParamsFile(PD_Config* config);
PADDLE_CAPI_EXPORT const char* PD_ConfigGetModelDir(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigModelFromMemory(PD_Config* config);

/* ---- Passes ---- */

PADDLE_CAPI_EXPORT void PD_ConfigSwitchIrOptim(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigIrOptim(PD_Config* config);
/* Dumps the graph after each pass into "ir_debug", in the cache folder or else the current one. */
PADDLE_CAPI_EXPORT void PD_ConfigSwitchIrDebug(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT void PD_ConfigSetOptimCacheDir(PD_Config* config, const char* cache_dir);
PADDLE_CAPI_EXPORT __pd_give PD_OneDimArrayCstr* PD_ConfigAllPasses(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDeletePass(PD_Config* config, const char* pass);
/* These bring back a pass that was deleted. The order in which passes run is fixed. */
PADDLE_CAPI_EXPORT void PD_ConfigInsertPass(PD_Config* config, size_t index, const char* pass);
PADDLE_CAPI_EXPORT void PD_ConfigAppendPass(PD_Config* config, const char* pass);

/* ---- Reports, on standard error ---- */

/* Destroying the predictor prints each layer's time. */
PADDLE_CAPI_EXPORT void PD_ConfigEnableProfile(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigProfileEnabled(PD_Config* config);
/* Silences warnings, but not failures. */
PADDLE_CAPI_EXPORT void PD_ConfigDisableGlogInfo(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigGlogInfoDisabled(PD_Config* config);

/* ---- The CPU ---- */

/* 1 by default; 0 means every core that the process may use. */
PADDLE_CAPI_EXPORT void PD_ConfigSetCpuMathLibraryNumThreads(PD_Config* config, int32_t threads);
PADDLE_CAPI_EXPORT int32_t PD_ConfigGetCpuMathLibraryNumThreads(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableMKLDNN(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMkldnnEnabled(PD_Config* config);
/* How many sets of input shapes keep their plan; 0 means Stretto's default. */
PADDLE_CAPI_EXPORT void PD_ConfigSetMkldnnCacheCapacity(PD_Config* config, int32_t capacity);
PADDLE_CAPI_EXPORT void PD_ConfigEnableMkldnnBfloat16(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMkldnnBfloat16Enabled(PD_Config* config);
/* Limits bfloat16 to these operators. */
PADDLE_CAPI_EXPORT void PD_ConfigSetBfloat16Op(PD_Config* config, size_t count, const char** operators);
/* A model's quantised layers run in int8. */
PADDLE_CAPI_EXPORT void PD_ConfigEnableMkldnnInt8(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMkldnnInt8Enabled(PD_Config* config);
/* Paddle 2's. It also calibrates a float model for int8, on the first inputs that are not blank. */
PADDLE_CAPI_EXPORT void PD_ConfigEnableMkldnnQuantizer(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMkldnnQuantizerEnabled(PD_Config* config);

/* The same, as later versions of Paddle 3 spell them. */
PADDLE_CAPI_EXPORT void PD_ConfigEnableONEDNN(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigSetOnednnCacheCapacity(PD_Config* config, int32_t capacity);

/* ---- The GPU ---- */

PADDLE_CAPI_EXPORT void PD_ConfigEnableUseGpu(PD_Config* config, uint64_t pool_size_mb, int32_t device_id,
                                              PD_PrecisionType precision);
PADDLE_CAPI_EXPORT void PD_ConfigDisableGpu(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigUseGpu(PD_Config* config);
PADDLE_CAPI_EXPORT int32_t PD_ConfigGpuDeviceId(PD_Config* config);
/* `stream` is a cudaStream_t. */
PADDLE_CAPI_EXPORT void PD_ConfigSetExecStream(PD_Config* config, void* stream);
/* After PD_ConfigEnableUseGpu. Sets the precision, and the most memory that one kernel may work in. */
PADDLE_CAPI_EXPORT void PD_ConfigEnableTensorRtEngine(PD_Config* config, int64_t workspace_size, int32_t max_batch_size,
                                                      int32_t min_subgraph_size, PD_PrecisionType precision,
                                                      PD_Bool use_static, PD_Bool use_calib_mode);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTensorRtEngineEnabled(PD_Config* config);

/* ---- Devices that Stretto lacks. With one of them enabled, PD_PredictorCreate fails. ---- */

PADDLE_CAPI_EXPORT void PD_ConfigEnableXpu(PD_Config* config, int32_t l3_size, PD_Bool l3_locked, PD_Bool autotune,
                                           const char* autotune_file, const char* precision, PD_Bool adaptive_seqlen,
                                           PD_Bool multi_stream);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigUseXpu(PD_Config* config);
PADDLE_CAPI_EXPORT int32_t PD_ConfigXpuDeviceId(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableNpu(PD_Config* config, int32_t device_id);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigUseNpu(PD_Config* config);
PADDLE_CAPI_EXPORT int32_t PD_ConfigNpuDeviceId(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableCustomDevice(PD_Config* config, char* device_type, int32_t device_id,
                                                    PD_PrecisionType precision);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigUseCustomDevice(PD_Config* config);
PADDLE_CAPI_EXPORT int32_t PD_ConfigCustomDeviceId(PD_Config* config);
/* Release it with free(). */
PADDLE_CAPI_EXPORT char* PD_ConfigCustomDeviceType(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableTensorRtDla(PD_Config* config, int32_t dla_core);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTensorRtDlaEnabled(PD_Config* config);

/* ---- Switches that are only recorded: they read back, and change nothing. ---- */

PADDLE_CAPI_EXPORT void PD_ConfigEnableMemoryOptim(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMemoryOptimEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDisableFCPadding(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigUseFcPadding(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigSetMkldnnOp(PD_Config* config, size_t count, const char** operators);
PADDLE_CAPI_EXPORT void PD_ConfigEnableNewExecutor(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigNewExecutorEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableNewIR(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigNewIREnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigUseOptimizedModel(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT void PD_ConfigEnableONNXRuntime(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDisableONNXRuntime(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigONNXRuntimeEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableORTOptimization(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableLiteEngine(PD_Config* config, PD_PrecisionType precision, PD_Bool zero_copy,
                                                  size_t pass_count, const char** passes, size_t operator_count,
                                                  const char** operators);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigLiteEngineEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigPartiallyRelease(PD_Config* config);

PADDLE_CAPI_EXPORT int32_t PD_ConfigMemoryPoolInitSizeMb(PD_Config* config);
/* Always 0, as no memory is reserved ahead. */
PADDLE_CAPI_EXPORT float PD_ConfigFractionOfGpuMemoryForPool(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableCudnn(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigCudnnEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableGpuMultiStream(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigThreadLocalStreamEnabled(PD_Config* config);

PADDLE_CAPI_EXPORT void PD_ConfigSetTrtDynamicShapeInfo(PD_Config* config, size_t count, const char** names,
                                                        size_t* ranks, int32_t** min_shapes, int32_t** max_shapes,
                                                        int32_t** optimal_shapes, PD_Bool disable_fp16_plugins);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTensorRtDynamicShapeEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableTunedTensorRtDynamicShape(PD_Config* config, const char* shape_range_path,
                                                                 PD_Bool allow_build_at_runtime);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTunedTensorRtDynamicShape(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTrtAllowBuildAtRuntime(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigCollectShapeRangeInfo(PD_Config* config, const char* shape_range_path);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigShapeRangeInfoCollected(PD_Config* config);
/* Release it with free(). */
PADDLE_CAPI_EXPORT const char* PD_ConfigShapeRangeInfoPath(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDisableTensorRtOPs(PD_Config* config, size_t count, const char** operators);
PADDLE_CAPI_EXPORT void PD_ConfigEnableVarseqlen(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableTensorRtOSS(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTensorRtOssEnabled(PD_Config* config);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(readability-identifier-naming) */

#endif
