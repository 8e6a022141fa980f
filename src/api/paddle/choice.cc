// Turns a config's switches into Stretto's options, and loads the model with them.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "api/paddle/config.h"
#include "api/paddle/failures.h"
#include "api/paddle/quantizer.h"

namespace stretto::paddle_c {
namespace {

struct Product {
  std::string_view kind;    ///< Stretto's.
  std::string_view paddle;  ///< One of Paddle's operators that come to it.
};

/// Only these layers start a stretch of 16 bits.
constexpr auto kProducts = std::to_array<Product>({
    {"conv", "conv2d"},
    {"conv", "depthwise_conv2d"},
    {"conv", "conv3d"},
    {"conv", "fused_conv2d"},
    {"conv_transpose", "conv2d_transpose"},
    {"matmul", "matmul"},
    {"matmul", "matmul_v2"},
    {"matmul", "fused_matmul"},
    {"matmul", "mul"},
    {"matmul", "fc"},
    {"attention", "matmul"},
    {"attention", "matmul_v2"},
    {"recurrent", "fusion_gru"},
    {"recurrent", "fusion_lstm"},
    {"recurrent", "rnn"},
});

/// The kinds of product that none of Paddle's operators comes to, each as one that the model need not have.
std::vector<std::string> products_besides(const std::vector<std::string>& operators) {
  std::vector<std::string> kinds;
  for (const Product& product : kProducts) {
    const auto is_listed = [&](const Product& other) {
      return other.kind == product.kind && std::ranges::count(operators, other.paddle) > 0;
    };
    const std::string entry = fmt::format("{}?", product.kind);
    if (std::ranges::none_of(kProducts, is_listed) && std::ranges::count(kinds, entry) == 0) kinds.push_back(entry);
  }
  return kinds;
}

void choose_cpu(const PD_Config& config, Choice& choice) {
  choice.options.backend = "cpu";
  try {
    if (config.mkldnn) check_backend(choice.options.backend = "onednn");
  } catch (const Error& error) {
    choice.options.backend = "cpu";
    choice.remarks.push_back(fmt::format("MKLDNN is enabled, but the cpu back end runs the model: {}", error.what()));
  }
  choice.int8 = config.int8 || config.quantizer;
  choice.calibrates = config.quantizer;
  if (!config.bfloat16) return;
  choice.options.precision = "bf16";
  if (!config.bfloat16_operators.empty()) choice.options.keep_f32 = products_besides(config.bfloat16_operators);
}

void choose_gpu(const PD_Config& config, Choice& choice) {
  const char* family = std::getenv("STRETTO_PADDLE_GPU");
  choice.options.backend = fmt::format("{}:{}", family != nullptr && *family != '\0' ? family : "cuda", config.gpu_id);
  const PD_PrecisionType engine = config.tensorrt ? config.tensorrt_precision : PD_PRECISION_FLOAT32;
  if (config.gpu_precision == PD_PRECISION_HALF || engine == PD_PRECISION_HALF) choice.options.precision = "f16";
  choice.int8 = config.gpu_precision == PD_PRECISION_INT8 || engine == PD_PRECISION_INT8;
  choice.calibrates = engine == PD_PRECISION_INT8 && config.tensorrt_calibrates;
  if (config.tensorrt && config.workspace_size > 0) choice.options.workspace_limit = config.workspace_size;
}

/// Empty if the config asks for none.
std::string missing_device(const PD_Config& config) {
  if (config.xpu) return "an XPU";
  if (config.npu) return "an NPU";
  if (config.custom_device) return fmt::format("the custom device \"{}\"", config.custom_device_type);
  return config.dla && config.gpu && config.tensorrt ? "a DLA" : "";
}

/// As in Paddle, the model runs also where its graphs cannot be dumped.
void check_dump_directory(Choice& choice) {
  std::filesystem::path& folder = choice.options.dump_directory;
  if (folder.empty()) return;
  std::error_code shown_by_access;
  std::filesystem::create_directories(folder, shown_by_access);
  if (access((folder / ".").c_str(), W_OK) == 0) return;
  choice.remarks.push_back(fmt::format("IR debug is ignored, as {} cannot be written to", folder.string()));
  folder.clear();
}

std::span<const std::byte> bytes_of(const std::string& buffer) { return std::as_bytes(std::span(buffer)); }

Engine open(const PD_Config& config, const std::optional<PD_Config::Buffers>& buffers, Options options) {
  if (config.from_memory) {
    if (!buffers) fail("the config's model buffer went to an earlier predictor; clone that, or set the buffer again");
    if (!buffers->params.empty()) options.params_content = bytes_of(buffers->params);
    return Engine::load_memory(bytes_of(buffers->program), options);
  }
  // As in Paddle, the folder's program comes first.
  const std::filesystem::path model = config.model_dir.empty() ? config.prog_file : config.model_dir;
  const std::filesystem::path params = config.params_file;
  if (model.empty()) fail("the config names no model; call PD_ConfigSetModel or PD_ConfigSetModelDir");
  // Paddle 3 also takes a folder, and the name that its files share.
  if (std::error_code absent;
      is_directory(model, absent) && params.has_filename() && !params.has_parent_path() && !exists(params, absent)) {
    return Engine::load(model / params, options);
  }
  if (params != model) options.params = params;
  return Engine::load(model, options);
}

}  // namespace

Choice choose(const PD_Config& config) {
  Choice choice;
  Options& options = choice.options;
  (config.gpu ? choose_gpu : choose_cpu)(config, choice);
  options.threads = std::max(config.threads, 0);
  options.lod_outputs = true;
  options.disabled_rules = config.ir_optim ? config.deleted_rules : std::vector<std::string>{"all"};
  if (config.ir_debug) options.dump_directory = std::filesystem::path(config.cache_dir) / "ir_debug";
  if (config.cache_capacity > 0) options.plan_cache_capacity = config.cache_capacity;
  return choice;
}

Loaded load(PD_Config& config) {
  const std::optional<PD_Config::Buffers> buffers = std::exchange(config.buffers, std::nullopt);
  if (!config.valid) fail("the config has been set invalid");
  if (const std::string device = missing_device(config); !device.empty()) {
    fail("the config asks for {}, but Stretto runs on CPUs and GPUs only", device);
  }
  Choice choice = choose(config);
  check_dump_directory(choice);
  Engine engine = open(config, buffers, choice.options);
  const bool lacks_int8 = choice.int8 && !has_int8_layers(engine);
  if (lacks_int8 && !choice.calibrates) {
    choice.remarks.emplace_back("int8 is enabled, but no layer runs in it; `stretto quantize` calibrates a model");
  }
  for (const std::string& remark : choice.remarks) warn(config.quiet, remark, "PD_PredictorCreate");
  return {std::move(engine), lacks_int8 && choice.calibrates};
}

void warn(bool quiet, const std::string& message, const char* function) {
  if (!quiet) print("warning", function, message.c_str());
}

std::string summarize(const PD_Config& config) {
  std::string text;
  const auto row = [&](std::string_view name, const auto& value) { text += fmt::format("{:28} {}\n", name, value); };
  const auto row_if_any = [&](std::string_view name, const std::vector<std::string>& values) {
    if (!values.empty() && !values.front().empty()) row(name, fmt::format("{}", fmt::join(values, ", ")));
  };
  row_if_any("model_dir", {config.model_dir});
  row_if_any("model_file", {config.prog_file});
  row_if_any("params_file", {config.params_file});
  row("model_from_memory", config.from_memory);
  row("cpu_math_thread", config.threads);
  row("enable_mkldnn", config.mkldnn);
  row("mkldnn_cache_capacity", config.cache_capacity);
  row("mkldnn_bfloat16", config.bfloat16);
  row("mkldnn_int8", config.int8 || config.quantizer);
  row("use_gpu", config.gpu);
  row("use_tensorrt", config.tensorrt);
  row("ir_optim", config.ir_optim);
  row("ir_debug", config.ir_debug);
  row("memory_optim", config.memory_optim);
  row("enable_profile", config.profile);
  row("enable_log", !config.quiet);
  row_if_any("mkldnn_ops (ignored)", config.mkldnn_operators);
  row_if_any("tensorrt_disabled (ignored)", config.tensorrt_disabled_operators);

  const Choice choice = choose(config);
  const std::string precision = choice.options.precision.empty() ? "f32" : choice.options.precision;
  row("stretto_version", version());
  row("stretto_backend", choice.options.backend);
  row("stretto_precision", choice.int8 ? "int8 where quantised, otherwise " + precision : precision);
  if (choice.calibrates) row("stretto_calibration", "on the first inputs, unless the model is quantised");
  row_if_any("stretto_keep_f32", choice.options.keep_f32);
  row_if_any("stretto_disabled_rules", choice.options.disabled_rules);
  row_if_any("stretto_dump_directory", {choice.options.dump_directory});
  row_if_any("stretto_cannot_run_on", {missing_device(config)});
  for (const std::string& remark : choice.remarks) row("stretto_remark", remark);
  return text;
}

}  // namespace stretto::paddle_c
