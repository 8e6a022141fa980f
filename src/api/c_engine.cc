// The C interface: loading, describing and running engines.
#include <algorithm>

#include "api/handles.h"
#include "api/inputs.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/folder.h"

using namespace stretto;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

namespace {

stretto_engine* load(const Blob& content, const std::string& path, const stretto_options* options) {
  const auto engine = std::make_shared<Engine>(content, path, options != nullptr ? options->options : EngineOptions());
  log(LogLevel::kInfo, "loaded {} on {} in {}", path.empty() ? "a model from memory" : quote(path),
      engine->options().backend.name, engine->options().backend.precision);
  return new stretto_engine(engine);
}

/// The tensor, which must lie on the host or on the engine's device. `what` is "an input", say.
const Tensor& usable(const Engine& engine, const stretto_tensor* handle, std::string_view what) {
  if (required(handle, what)->device && handle->device != engine.device()) {
    throw bad_input("{} lies on {}, but the engine runs on {}", what, handle->device_name,
                    engine.device() ? engine.device()->name() : engine.options().backend.name);
  }
  return handle->tensor;
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto begin = [](const Tensor& x) { return reinterpret_cast<uintptr_t>(x.bytes()); };
  if (a.count() <= 0 || b.count() <= 0 || a.is_on_device() != b.is_on_device()) return false;
  return begin(a) < begin(b) + b.byte_size() && begin(b) < begin(a) + a.byte_size();
}

/// The caller's buffers, with an empty tensor for each output that is to be allocated.
std::vector<Tensor> output_buffers(const Engine& engine, std::span<stretto_tensor*> outputs,
                                   std::span<const Tensor* const> inputs) {
  if (outputs.size() != engine.output_count()) {
    throw invalid_argument("the model has {}, but output_count is {}",
                           plural(static_cast<int64_t>(engine.output_count()), "output"), outputs.size());
  }
  std::vector<Tensor> buffers(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    const Tensor& buffer = usable(engine, outputs[i], "an output's buffer");
    if (std::ranges::any_of(inputs, [&](const Tensor* input) { return overlap(*input, buffer); }) ||
        std::ranges::any_of(buffers, [&](const Tensor& other) { return overlap(other, buffer); })) {
      throw invalid_argument("the buffer for output {} overlaps an input or another output",
                             quote(engine.output(i).name));
    }
    buffers[i] = buffer;
  }
  return buffers;
}

stretto_status run(stretto_engine* engine, const char* const* names, const stretto_tensor* const* inputs,
                   size_t input_count, stretto_tensor** outputs, size_t output_count,
                   std::optional<int64_t> timeout_ms) {
  return guarded([&] {
    if (timeout_ms && *timeout_ms < 1) throw invalid_argument("the timeout must be at least 1 ms, not {}", *timeout_ms);
    const Engine& core = required(engine, "engine")->core();
    const std::vector<const Tensor*> ordered = ordered_inputs(core, names, inputs, input_count);
    std::vector<Tensor> results = output_buffers(core, required_span(outputs, output_count, "outputs"), ordered);
    engine->clone.run(ordered, results, timeout_ms);

    // All the handles are made before any is stored, so that a failure leaves `outputs` as it was.
    std::vector<std::unique_ptr<stretto_tensor>> made(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      if (outputs[i] != nullptr) continue;
      made[i] = std::make_unique<stretto_tensor>(with_device(std::move(results[i]), core.device()));
    }
    for (size_t i = 0; i < output_count; ++i) {
      if (made[i]) outputs[i] = made[i].release();
    }
  });
}

const Metadata::value_type* metadata_at(const stretto_engine* engine, size_t index) {
  return index < stretto_engine_metadata_count(engine) ? &engine->core().metadata()[index] : nullptr;
}

std::vector<const std::string*> warnings_of(const stretto_engine* engine) {
  std::vector<const std::string*> warnings;
  if (engine != nullptr) guarded([&] { warnings = engine->core().warnings(); });
  return warnings;
}

}  // namespace

std::vector<const Tensor*> stretto::ordered_inputs(const Engine& engine, const char* const* names,
                                                   const stretto_tensor* const* inputs, size_t count) {
  std::vector<const Tensor*> tensors(count);
  std::ranges::transform(required_span(inputs, count, "inputs"), tensors.begin(),
                         [&](const stretto_tensor* input) { return &usable(engine, input, "an input"); });
  const std::span<const char* const> given(names, names != nullptr ? count : 0);
  for (const char* name : given) required(name, "an input's name");
  return order_inputs(engine.inputs(), given, std::move(tensors));
}

void stretto::with_model_file(const char* path, const std::function<void(const Blob&, const std::string&)>& open) {
  std::string file = required(path, "path");
  if (file.empty()) throw invalid_argument("the model's path is empty");
  while (file.size() > 1 && file.ends_with('/')) file.pop_back();
  try {
    const std::string start = find_model_file(file);
    open(Blob::map_file(start), absolute_path(start));
  } catch (const Error& error) {
    throw error.kind() == ErrorKind::kInvalidArgument ? error : error.within(escape(file));
  }
}

stretto_status stretto_load(const char* path, const stretto_options* options, stretto_engine** engine) {
  return guarded([&] {
    required(engine, "engine");
    with_model_file(path,
                    [&](const Blob& content, const std::string& file) { *engine = load(content, file, options); });
  });
}

stretto_status stretto_load_memory(const void* data, size_t size, const stretto_options* options,
                                   stretto_engine** engine) {
  return guarded([&] {
    required(engine, "engine");
    *engine = load(Blob::copy_of(required_span(static_cast<const std::byte*>(data), size, "data")), "", options);
  });
}

stretto_status stretto_engine_clone(const stretto_engine* engine, stretto_engine** clone) {
  return guarded([&] {
    required(clone, "clone");
    *clone = new stretto_engine(required(engine, "engine")->clone.engine());
  });
}

void stretto_engine_destroy(stretto_engine* engine) { delete engine; }

stretto_status stretto_engine_reset(stretto_engine* engine) {
  return guarded([&] { required(engine, "engine")->clone.reset(); });
}

stretto_status stretto_engine_save(const stretto_engine* engine, const char* path) {
  return guarded([&] {
    const Engine& core = required(engine, "engine")->core();
    if (*required(path, "path") == '\0') throw invalid_argument("the engine file's path is empty");
    try {
      core.save(path);
    } catch (const Error& error) {
      throw error.within(escape(path));
    }
    log(LogLevel::kInfo, "saved {}", quote(path));
  });
}

stretto_status stretto_engine_export(const stretto_engine* engine, const char* path) {
  return guarded([&] {
    const Engine& core = required(engine, "engine")->core();
    if (*required(path, "path") == '\0') throw invalid_argument("the ONNX file's path is empty");
    try {
      core.export_onnx(path);
    } catch (const Error& error) {
      throw error.within(escape(path));
    }
    log(LogLevel::kInfo, "exported {}", quote(path));
  });
}

size_t stretto_engine_release_memory(stretto_engine* engine) {
  return engine != nullptr ? engine->core().release_memory() : 0;
}

size_t stretto_engine_warning_count(const stretto_engine* engine) { return warnings_of(engine).size(); }

const char* stretto_engine_warning(const stretto_engine* engine, size_t index) {
  const std::vector<const std::string*> warnings = warnings_of(engine);
  return index < warnings.size() ? warnings[index]->c_str() : nullptr;
}

size_t stretto_engine_metadata_count(const stretto_engine* engine) {
  return engine != nullptr ? engine->core().metadata().size() : 0;
}

const char* stretto_engine_metadata_key(const stretto_engine* engine, size_t index) {
  const auto* entry = metadata_at(engine, index);
  return entry != nullptr ? entry->first.c_str() : nullptr;
}

const char* stretto_engine_metadata_value(const stretto_engine* engine, size_t index) {
  const auto* entry = metadata_at(engine, index);
  return entry != nullptr ? entry->second.c_str() : nullptr;
}

stretto_status stretto_run(stretto_engine* engine, const char* const* names, const stretto_tensor* const* inputs,
                           size_t input_count, stretto_tensor** outputs, size_t output_count) {
  return run(engine, names, inputs, input_count, outputs, output_count, std::nullopt);
}

stretto_status stretto_run_within(stretto_engine* engine, const char* const* names, const stretto_tensor* const* inputs,
                                  size_t input_count, stretto_tensor** outputs, size_t output_count,
                                  int64_t milliseconds) {
  return run(engine, names, inputs, input_count, outputs, output_count, milliseconds);
}

void stretto_engine_cancel(stretto_engine* engine) {
  if (engine != nullptr) engine->clone.cancel();
}
