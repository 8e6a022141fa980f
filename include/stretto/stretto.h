/* Stretto's C interface: load a model, describe it and run it.
 *
 * A function that can fail returns a status, and stretto_last_error() then names the cause. No function aborts or
 * throws, and one that fails leaves its out-parameters as they were. Accessors answer NULL or 0 for a NULL handle or
 * an index out of range. Every destroy function accepts NULL. Text is UTF-8.
 */
#ifndef STRETTO_STRETTO_H
#define STRETTO_STRETTO_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#define STRETTO_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The library ---- */

typedef enum stretto_status {
  STRETTO_OK = 0,
  STRETTO_INVALID_ARGUMENT = 1, /* the call is wrong: a NULL handle, an unknown option value */
  STRETTO_INVALID_MODEL = 2,    /* the file is missing, damaged or not a model */
  STRETTO_UNSUPPORTED = 3,      /* the model or option is valid, but Stretto does not implement it */
  STRETTO_BAD_INPUT = 4,        /* the tensors given to a run do not suit the model */
  STRETTO_LIMIT = 5,            /* memory, time or another limit ran out */
  STRETTO_INTERNAL = 6,         /* a fault in Stretto */
  STRETTO_INTERRUPTED = 7,      /* the check of stretto_set_interrupt_check asked to stop */
  STRETTO_CANCELLED = 8         /* stretto_engine_cancel stopped the run */
} stretto_status;

/* The message of this thread's latest failure. It lasts until the thread's next failure. */
STRETTO_API const char* stretto_last_error(void);
STRETTO_API const char* stretto_version(void);

/* The back ends that are usable on this machine. */
STRETTO_API size_t stretto_backend_count(void);
STRETTO_API const char* stretto_backend_name(size_t index);
/* Fails, with the reason, unless this back end or device is usable. It opens no other back end's driver. */
STRETTO_API stretto_status stretto_check_backend(const char* backend);

/* The devices of those back ends. A name, such as "cuda:1", also serves as a back end's. */
STRETTO_API size_t stretto_device_count(void);
STRETTO_API const char* stretto_device_name(size_t index);
STRETTO_API const char* stretto_device_description(size_t index);

/* The rewrite rules that the passes consist of, in the order in which they first run. */
STRETTO_API size_t stretto_rule_count(void);
STRETTO_API const char* stretto_rule_name(size_t index);

/* Releases text that the library handed over. */
STRETTO_API void stretto_text_destroy(char* text);

/* Has this thread's calls ask `wants_to_stop` between the steps of their work, as often as every microsecond, so it
 * must be quick. Unless it answers 0, the call fails with STRETTO_INTERRUPTED, and the engine stays usable. NULL
 * removes the check. */
STRETTO_API void stretto_set_interrupt_check(int (*wants_to_stop)(void* user_data), void* user_data);

/* ---- The log, which the whole process shares ---- */

/* Each level includes those before it. */
typedef enum stretto_log_level {
  STRETTO_LOG_OFF = 0,
  STRETTO_LOG_ERROR = 1,   /* every call that fails */
  STRETTO_LOG_WARNING = 2, /* what has gone wrong without stopping anything */
  STRETTO_LOG_INFO = 3,    /* what is loaded, built and saved */
  STRETTO_LOG_DEBUG = 4
} stretto_log_level;

/* The default is off, or what the variable STRETTO_LOG names: "error", "warning", "info" or "debug". */
STRETTO_API stretto_status stretto_set_log_level(stretto_log_level level);
/* Sends the messages to `callback`, or with NULL to standard error again. It may be called from several threads at
 * once, and must not use an engine. `release`, unless NULL, is called once with `user_data` when nothing needs it. */
typedef void (*stretto_log_callback)(stretto_log_level level, const char* message, void* user_data);
STRETTO_API stretto_status stretto_set_log_callback(stretto_log_callback callback, void* user_data,
                                                    void (*release)(void* user_data));

/* ---- Tensors: dense, in row-major order ---- */

typedef enum stretto_dtype {
  STRETTO_FLOAT32 = 0,
  STRETTO_FLOAT64 = 1,
  STRETTO_FLOAT16 = 2,
  STRETTO_BFLOAT16 = 3,
  STRETTO_INT8 = 4,
  STRETTO_INT16 = 5,
  STRETTO_INT32 = 6,
  STRETTO_INT64 = 7,
  STRETTO_UINT8 = 8,
  STRETTO_UINT16 = 9,
  STRETTO_UINT32 = 10,
  STRETTO_UINT64 = 11,
  STRETTO_BOOL = 12 /* one byte, 0 or 1 */
} stretto_dtype;

/* NumPy's name for the type, such as "float32". */
STRETTO_API const char* stretto_dtype_name(stretto_dtype dtype);
STRETTO_API size_t stretto_dtype_size(stretto_dtype dtype);

typedef struct stretto_tensor stretto_tensor;

/* A tensor that owns its memory, filled with zeros. */
STRETTO_API stretto_status stretto_tensor_create(stretto_dtype dtype, const int64_t* shape, size_t rank,
                                                 stretto_tensor** tensor);
/* A tensor over the caller's memory, which must outlive it and be aligned for its element type. */
STRETTO_API stretto_status stretto_tensor_wrap(stretto_dtype dtype, const int64_t* shape, size_t rank, void* data,
                                               stretto_tensor** tensor);
STRETTO_API void stretto_tensor_destroy(stretto_tensor* tensor);

STRETTO_API stretto_dtype stretto_tensor_dtype(const stretto_tensor* tensor);
STRETTO_API size_t stretto_tensor_rank(const stretto_tensor* tensor);
STRETTO_API const int64_t* stretto_tensor_shape(const stretto_tensor* tensor);
STRETTO_API size_t stretto_tensor_element_count(const stretto_tensor* tensor);
/* For a tensor on a device, this is an address in the device's memory. */
STRETTO_API void* stretto_tensor_data(const stretto_tensor* tensor);
/* The name of the device that holds the elements; NULL for the host. */
STRETTO_API const char* stretto_tensor_device(const stretto_tensor* tensor);

/* ---- Options for loading. Values are checked by the load, which copies them. ---- */

typedef struct stretto_options stretto_options;

STRETTO_API stretto_status stretto_options_create(stretto_options** options);
STRETTO_API void stretto_options_destroy(stretto_options* options);

/* "cpu" by default. "cuda:1" picks a device. */
STRETTO_API stretto_status stretto_options_set_backend(stretto_options* options, const char* backend);
/* "f32" by default, or what an engine file was saved with. */
STRETTO_API stretto_status stretto_options_set_precision(stretto_options* options, const char* precision);
/* Keeps a layer in float32 at any precision. `layer` is a name, in which "*" stands for any text, or a kind of
 * operator, the framework's or the summary's. One that matches nothing fails the load, unless it has "?" at its end. */
STRETTO_API stretto_status stretto_options_keep_f32(stretto_options* options, const char* layer);
/* 0, the default, means the cores that the affinity mask and the cgroup quota allow. */
STRETTO_API stretto_status stretto_options_set_threads(stretto_options* options, int threads);
/* Cut the graph at the named values. Inputs and outputs take the order of these calls. */
STRETTO_API stretto_status stretto_options_add_input(stretto_options* options, const char* name);
STRETTO_API stretto_status stretto_options_add_output(stretto_options* options, const char* name);
/* Fixes an input's sizes, or supplies those that the file lacks. A size of -1 is left free. */
STRETTO_API stretto_status stretto_options_set_shape(stretto_options* options, const char* input, const int64_t* shape,
                                                     size_t rank);
/* Which of a SavedModel's signatures to run; "serving_default" by default. Other formats refuse one. */
STRETTO_API stretto_status stretto_options_set_signature(stretto_options* options, const char* signature);
/* A Paddle program's parameters, which are otherwise looked for beside it. Other formats refuse them. The second
 * copies the bytes. Each call replaces the last. */
STRETTO_API stretto_status stretto_options_set_params(stretto_options* options, const char* path);
STRETTO_API stretto_status stretto_options_set_params_memory(stretto_options* options, const void* data, size_t size);
/* Unless 0, each output that has a LoD in Paddle gains an output "NAME.lod" of int64 offsets, after all the others. */
STRETTO_API stretto_status stretto_options_set_lod_outputs(stretto_options* options, int wanted);
/* Sizes for which the load makes a plan, and so compiles, checks and tunes a device's kernels. Other sizes still run.
 * If one input has a typical shape, so must each that has free sizes. */
STRETTO_API stretto_status stretto_options_set_typical_shape(stretto_options* options, const char* input,
                                                             const int64_t* shape, size_t rank);
/* Unless 0, the load times a device's candidate kernels at the typical shapes, and keeps the fastest. */
STRETTO_API stretto_status stretto_options_set_tune(stretto_options* options, int tune);
/* The most device memory that one kernel of a vendor's library may work in; 256 MiB by default. */
STRETTO_API stretto_status stretto_options_set_workspace_limit(stretto_options* options, int64_t bytes);
/* How many sets of input shapes keep their plan: at least 1, and 64 by default. */
STRETTO_API stretto_status stretto_options_set_plan_cache_capacity(stretto_options* options, size_t capacity);
/* Bounds what the model may cost: "memory" and "decompressed" in bytes, "load_ms", "run_ms", "nesting", "inlining",
 * "folding" or "loop_iterations". The defaults are above what real models need; docs/security.md has them. */
STRETTO_API stretto_status stretto_options_set_limit(stretto_options* options, const char* name, int64_t value);
/* Switches off one rewrite rule, by the name that stretto_rule_name gives, or every rule with "all". */
STRETTO_API stretto_status stretto_options_disable_rule(stretto_options* options, const char* rule);
/* Writes the graph into this folder, as text and for Graphviz, after the import and after each rule that changes it. */
STRETTO_API stretto_status stretto_options_set_dump_directory(stretto_options* options, const char* directory);

/* ---- Custom operators ---- */

/* One use of a custom operator. It, and all that it hands out, lasts until the callback returns. */
typedef struct stretto_call stretto_call;
typedef stretto_status (*stretto_callback)(stretto_call* call, void* user_data);

/* Supplies the operator `name`: "domain::Type" for ONNX, or "Type" in the default domain; "aten::name" for PyTorch.
 * `shape_rule` reads the inputs' types and shapes (their data is NULL) and declares every output. `kernel` reads the
 * inputs and fills the outputs. Both may be called from several threads at once.
 * `release`, unless NULL, is called once with `user_data` when nothing needs it any more, also if this call fails.
 *
 * The name "*" stands for every PyTorch operator that Stretto lacks. Its text attributes are "operator", the name, and
 * "arguments", JSON in which {"tensor": i} is input i. Its shape rule declares as many outputs as it has, in order.
 * In a run that rule sees the inputs' data; before, it may declare -1 for a size that depends on them. */
STRETTO_API stretto_status stretto_options_add_operator(stretto_options* options, const char* name,
                                                        stretto_callback shape_rule, stretto_callback kernel,
                                                        void* user_data, void (*release)(void* user_data));

STRETTO_API size_t stretto_call_input_count(const stretto_call* call);
/* NULL for an optional input that the model leaves out. */
STRETTO_API const stretto_tensor* stretto_call_input(const stretto_call* call, size_t index);
STRETTO_API size_t stretto_call_attribute_count(const stretto_call* call);
STRETTO_API const char* stretto_call_attribute_name(const stretto_call* call, size_t index);
/* A number, a list of numbers or a tensor; NULL if the attribute is text. */
STRETTO_API const stretto_tensor* stretto_call_attribute_tensor(const stretto_call* call, size_t index);
/* NULL unless the attribute is text. */
STRETTO_API const char* stretto_call_attribute_text(const stretto_call* call, size_t index);
STRETTO_API size_t stretto_call_output_count(const stretto_call* call);
/* For the shape rule. */
STRETTO_API stretto_status stretto_call_declare_output(stretto_call* call, size_t index, stretto_dtype dtype,
                                                       const int64_t* shape, size_t rank);
/* For the kernel. */
STRETTO_API stretto_tensor* stretto_call_output(stretto_call* call, size_t index);
/* Gives the reason why the callback is about to return a failure. */
STRETTO_API void stretto_call_set_error(stretto_call* call, const char* message);

/* ---- Engines. All functions but destroy may be called from many threads on one engine. ---- */

typedef struct stretto_engine stretto_engine;

/* Opens a model's file or folder; its content tells the format. `options` may be NULL.
 * A file over 16 MiB stays mapped while the engine lives: replace it by renaming another onto it, never by writing. */
STRETTO_API stretto_status stretto_load(const char* path, const stretto_options* options, stretto_engine** engine);
/* The same from memory. The bytes are copied. */
STRETTO_API stretto_status stretto_load_memory(const void* data, size_t size, const stretto_options* options,
                                               stretto_engine** engine);
/* Another engine that shares this one's weights and plans, but starts from the model's initial state and has no
 * caller's stream. Either may be destroyed first. */
STRETTO_API stretto_status stretto_engine_clone(const stretto_engine* engine, stretto_engine** clone);
STRETTO_API void stretto_engine_destroy(stretto_engine* engine);

/* Puts the model's variables, such as a stateful LSTM's cells, back to their initial values. Each run that succeeds
 * moves them on, so the runs of an engine that has any take turns. */
STRETTO_API stretto_status stretto_engine_reset(stretto_engine* engine);

/* Writes an engine file, which stretto_load opens on any machine. `path` holds its old content until the new is whole.
 * A model whose graph depends on its inputs needs their shapes or a run first. The state is not saved. */
STRETTO_API stretto_status stretto_engine_save(const stretto_engine* engine, const char* path);

/* Writes the model as ONNX, under the same conditions. Weights past 2 GiB go into a second file beside it. A model with
 * variables or custom operators is refused. */
STRETTO_API stretto_status stretto_engine_export(const stretto_engine* engine, const char* path);

/* Frees the working memory that the engine and its clones keep between runs, and gives the bytes freed on the host. */
STRETTO_API size_t stretto_engine_release_memory(stretto_engine* engine);

/* What has gone wrong so far without stopping anything, such as a library's kernel that had to be dropped. A load or a
 * run may add to the end of the list. Each text lasts as long as its engine. */
STRETTO_API size_t stretto_engine_warning_count(const stretto_engine* engine);
STRETTO_API const char* stretto_engine_warning(const stretto_engine* engine, size_t index);

/* The description of an input or output. It lasts as long as its engine. Where the file does not record an output's
 * type or rank, ask again after a run. */
typedef struct stretto_port stretto_port;

STRETTO_API size_t stretto_engine_input_count(const stretto_engine* engine);
STRETTO_API size_t stretto_engine_output_count(const stretto_engine* engine);
STRETTO_API const stretto_port* stretto_engine_input(const stretto_engine* engine, size_t index);
STRETTO_API const stretto_port* stretto_engine_output(const stretto_engine* engine, size_t index);

STRETTO_API const char* stretto_port_name(const stretto_port* port);
STRETTO_API stretto_dtype stretto_port_dtype(const stretto_port* port);
/* 0 where the file does not record the type. An input then takes any, and its dtype is only a guess. */
STRETTO_API int stretto_port_is_typed(const stretto_port* port);
/* -1 where the file does not record it. */
STRETTO_API int stretto_port_rank(const stretto_port* port);
/* -1 for a free dimension. */
STRETTO_API int64_t stretto_port_size(const stretto_port* port, size_t axis);
/* The name or formula of a free dimension; NULL for a fixed one. */
STRETTO_API const char* stretto_port_size_name(const stretto_port* port, size_t axis);

/* What the file says about itself: its format, producer and its author's own entries. */
STRETTO_API size_t stretto_engine_metadata_count(const stretto_engine* engine);
STRETTO_API const char* stretto_engine_metadata_key(const stretto_engine* engine, size_t index);
STRETTO_API const char* stretto_engine_metadata_value(const stretto_engine* engine, size_t index);

/* Every report has the first two forms. Only a stretto_report can have others. */
typedef enum stretto_report_format {
  STRETTO_REPORT_TEXT = 0,
  STRETTO_REPORT_JSON = 1,
  STRETTO_REPORT_DOT = 2,   /* the graph, for Graphviz */
  STRETTO_REPORT_TRACE = 3, /* the Trace Event Format, for Perfetto or chrome://tracing */
  STRETTO_REPORT_HTML = 4   /* one page that needs no other file */
} stretto_report_format;

/* Inputs, outputs, operators, what was fused and what runs where. Release it with stretto_text_destroy. */
STRETTO_API stretto_status stretto_engine_summary(const stretto_engine* engine, stretto_report_format format,
                                                  char** text);

/* Runs the model. `names` gives each input's name, or is NULL for inputs in the model's order. Inputs are only read.
 * `outputs` has one entry for each output. A NULL entry receives a new tensor, which the caller destroys. Any other
 * entry is filled in place: it must have the result's type and shape, and overlap no input or other output.
 * Any of the tensors may lie on the engine's device; new ones do if an input does. All work has ended on return. */
STRETTO_API stretto_status stretto_run(stretto_engine* engine, const char* const* names,
                                       const stretto_tensor* const* inputs, size_t input_count,
                                       stretto_tensor** outputs, size_t output_count);

/* The same, but fails with STRETTO_LIMIT once it has worked this long, whatever the limit "run_ms" is. */
STRETTO_API stretto_status stretto_run_within(stretto_engine* engine, const char* const* names,
                                              const stretto_tensor* const* inputs, size_t input_count,
                                              stretto_tensor** outputs, size_t output_count, int64_t milliseconds);

/* Makes the runs that other threads have begun on this engine fail with STRETTO_CANCELLED. It does not wait for them,
 * and touches neither later runs nor clones. A run that fails leaves the engine usable and its state as it was. */
STRETTO_API void stretto_engine_cancel(stretto_engine* engine);

/* Runs the model `runs` times and reports each node's mean time, kernel and arithmetic rate. The state stays.
 * Release the text with stretto_text_destroy. */
STRETTO_API stretto_status stretto_profile(stretto_engine* engine, const char* const* names,
                                           const stretto_tensor* const* inputs, size_t input_count, int runs,
                                           stretto_report_format format, char** text);

/* ---- Reports, which are made once and written in several forms. Each may outlive its engine. ---- */

typedef struct stretto_report stretto_report;

/* The summary of a model, with its arithmetic and its arena at the typical shapes, or else with a free batch as 1.
 * Nothing is run. A model that cannot run gives a report too, which tells why. Text, JSON or DOT. */
STRETTO_API stretto_status stretto_inspect(const char* path, const stretto_options* options, stretto_report** report);

/* What stretto_profile reports. Text, JSON, a trace of the first runs, or HTML. */
STRETTO_API stretto_status stretto_record_profile(stretto_engine* engine, const char* const* names,
                                                  const stretto_tensor* const* inputs, size_t input_count, int runs,
                                                  stretto_report** report);

/* Compares the engine's outputs, from the model's initial state, with those of the back end "reference" in f32 and
 * without rewrites. Where one differs or holds a NaN, it finds the first layer that does. Text or JSON.
 * Unless `expected_count` is 0, the outputs are compared with `expected` instead, which has an entry for each, NULL if
 * it is not to be checked. `tolerance` is the error allowed, below 1; a negative one stands for the precision's own.
 * All the tensors must lie on the host. */
STRETTO_API stretto_status stretto_verify(const stretto_engine* engine, const char* const* names,
                                          const stretto_tensor* const* inputs, size_t input_count,
                                          const stretto_tensor* const* expected, size_t expected_count,
                                          double tolerance, stretto_report** report);

/* Release the text with stretto_text_destroy. */
STRETTO_API stretto_status stretto_report_text(const stretto_report* report, stretto_report_format format, char** text);
/* 0 for the inspection of a model that cannot run, and for a verification that has failed. */
STRETTO_API int stretto_report_passed(const stretto_report* report);
STRETTO_API void stretto_report_destroy(stretto_report* report);

/* ---- Quantisation ---- */

/* Runs the model's layers in int8 by this file of ranges: one that a calibration saved, or a calibration cache of
 * TensorRT's. The file is read here. */
STRETTO_API stretto_status stretto_options_set_ranges(stretto_options* options, const char* path);
/* "int8" or "int4": rounds the weights alone, which needs no data. */
STRETTO_API stretto_status stretto_options_set_weights(stretto_options* options, const char* type);

/* How stretto_quantize goes about its work. */
typedef struct stretto_calibration stretto_calibration;

STRETTO_API stretto_status stretto_calibration_create(stretto_calibration** calibration);
STRETTO_API void stretto_calibration_destroy(stretto_calibration* calibration);

/* How a value's range is chosen: "minmax" (the default), "percentile" or "entropy". */
STRETTO_API stretto_status stretto_calibration_set_method(stretto_calibration* calibration, const char* method);
/* For "percentile": the share of a value's magnitudes that its range covers; 99.99 by default. */
STRETTO_API stretto_status stretto_calibration_set_percentile(stretto_calibration* calibration, double percentile);
/* Keeps the most harmful layers in float, until no output differs from float32's by more than this fraction of its
 * largest magnitude. */
STRETTO_API stretto_status stretto_calibration_set_max_error(stretto_calibration* calibration, double error);
/* Also writes the ranges to this file, for stretto_options_set_ranges. */
STRETTO_API stretto_status stretto_calibration_save_ranges(stretto_calibration* calibration, const char* path);
/* Called after each step, on the thread that quantises. `total` is 0 until it is known. A failure ends the work. */
typedef stretto_status (*stretto_progress_callback)(const char* stage, size_t done, size_t total, void* user_data);
STRETTO_API stretto_status stretto_calibration_set_progress(stretto_calibration* calibration,
                                                            stretto_progress_callback progress, void* user_data);

/* Called for one batch after another, on the thread that quantises. It fills `batch`, or leaves it alone when there
 * are no more. A failure ends the work. */
typedef struct stretto_batch stretto_batch;
typedef stretto_status (*stretto_batch_callback)(stretto_batch* batch, void* user_data);
/* Takes inputs as stretto_run does, and copies them. */
STRETTO_API stretto_status stretto_batch_fill(stretto_batch* batch, const char* const* names,
                                              const stretto_tensor* const* inputs, size_t input_count);

/* Calibrates the engine's model on the batches, and gives an int8 engine with the same options. Where those name
 * ranges or a type for the weights, the batches only measure the error. `calibration` may be NULL. */
STRETTO_API stretto_status stretto_quantize(const stretto_engine* engine, const stretto_calibration* calibration,
                                            stretto_batch_callback next_batch, void* user_data,
                                            stretto_engine** quantized);
/* For an engine that stretto_quantize made: the error of each output and each layer. Release it with
 * stretto_text_destroy. */
STRETTO_API stretto_status stretto_engine_quantization_report(const stretto_engine* engine,
                                                              stretto_report_format format, char** text);

/* ---- Devices ---- */

/* Such as "cuda:0"; NULL for an engine that runs on the host, which the functions below refuse. */
STRETTO_API const char* stretto_engine_device(const stretto_engine* engine);

/* A tensor over the caller's memory on the engine's device, such as cudaMalloc gives. The address is checked. */
STRETTO_API stretto_status stretto_tensor_wrap_device(const stretto_engine* engine, stretto_dtype dtype,
                                                      const int64_t* shape, size_t rank, void* data,
                                                      stretto_tensor** tensor);
/* Copies between the host and a device. Any engine on that device takes the tensor, which may outlive them all. */
STRETTO_API stretto_status stretto_tensor_to_device(const stretto_engine* engine, const stretto_tensor* tensor,
                                                    stretto_tensor** copy);
STRETTO_API stretto_status stretto_tensor_to_host(const stretto_tensor* tensor, stretto_tensor** copy);

/* An engine works in streams of its own, so whatever writes a device tensor must have ended before a run reads it.
 * Either wait for the stream that writes it, or have the engine queue its runs in that stream, behind that work.
 * `stream` is a CUstream or cudaStream_t; NULL is CUDA's default stream. */
STRETTO_API stretto_status stretto_engine_wait_for_stream(stretto_engine* engine, void* stream);
STRETTO_API stretto_status stretto_engine_set_stream(stretto_engine* engine, void* stream);
STRETTO_API stretto_status stretto_engine_unset_stream(stretto_engine* engine);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
