// What a config records, and what that comes to in Stretto's terms.
#pragma once

#include <pd_config.h>

#include <optional>
#include <stretto/stretto.hpp>
#include <string>
#include <vector>

struct PD_Config {  // NOLINT(readability-identifier-naming): pd_common.h names it.
  struct Buffers {
    std::string program;
    std::string params;
  };

  bool valid = true;
  std::string model_dir;
  std::string prog_file;
  std::string params_file;
  bool from_memory = false;
  std::optional<Buffers> buffers;  ///< Until a predictor is made of them.

  bool ir_optim = true;
  bool ir_debug = false;
  std::string cache_dir;
  std::vector<std::string> deleted_rules;
  std::vector<std::pair<size_t, std::string>> added_passes;  ///< Those that Stretto lacks, with their places.
  bool profile = false;
  bool quiet = false;

  int32_t threads = 1;
  bool mkldnn = false;
  int32_t cache_capacity = 0;
  bool bfloat16 = false;
  std::vector<std::string> bfloat16_operators;
  bool int8 = false;
  bool quantizer = false;

  bool gpu = false;
  int32_t gpu_id = 0;
  PD_PrecisionType gpu_precision = PD_PRECISION_FLOAT32;
  std::optional<void*> stream;
  bool tensorrt = false;
  PD_PrecisionType tensorrt_precision = PD_PRECISION_FLOAT32;
  int64_t workspace_size = 0;
  bool tensorrt_calibrates = false;

  bool xpu = false;
  bool npu = false;
  int32_t npu_id = 0;
  bool custom_device = false;
  std::string custom_device_type;
  int32_t custom_device_id = 0;
  bool dla = false;

  // The rest is only recorded.
  bool memory_optim = false;
  bool fc_padding = true;
  std::vector<std::string> mkldnn_operators;
  bool new_executor = false;
  bool new_ir = false;
  bool optimized_model = false;
  bool onnxruntime = false;
  bool ort_optimization = false;
  bool lite = false;
  int32_t pool_size_mb = 100;
  bool cudnn = false;
  bool multi_stream = false;
  bool dynamic_shapes = false;
  bool tuned_shapes = false;
  bool build_at_runtime = true;
  bool collect_shapes = false;
  std::string shape_range_path;
  std::vector<std::string> tensorrt_disabled_operators;
  bool varseqlen = false;
};

namespace stretto::paddle_c {

/// How the model is to run.
struct Choice {
  Options options;
  bool int8 = false;                 ///< Whether the caller expects quantised layers.
  bool calibrates = false;           ///< Whether a float model is to be given some.
  std::vector<std::string> remarks;  ///< Where this falls short of the switches.
};

/// Fails for no config, so that any can be summarised.
Choice choose(const PD_Config& config);
std::string summarize(const PD_Config& config);

struct Loaded {
  Engine engine;
  bool awaits_calibration = false;
};

/// Takes the config's buffers, also if it fails.
Loaded load(PD_Config& config);

/// Unless the config asks for quiet. `function` is the caller's name.
void warn(bool quiet, const std::string& message, const char* function);

/// Programs written for Paddle before 2.5 never destroy a config that made a predictor, and later ones do, at any time.
/// So such a config stays, as the library's, until the caller destroys it or the process ends.
void adopt(const PD_Config* config);

}  // namespace stretto::paddle_c
