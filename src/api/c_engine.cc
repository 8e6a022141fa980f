// The C interface: loading, describing and running engines.
#include <algorithm>
#include <cstring>
#include <filesystem>

#include "api/handles.h"
#include "api/inputs.h"
#include "api/reports.h"
#include "base/text.h"

using namespace stretto;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

namespace {

std::vector<stretto_port> to_c(const std::vector<Port>& ports) {
  std::vector<stretto_port> result;
  for (const Port& port : ports) {
    const int rank = port.shape ? static_cast<int>(port.shape->size()) : -1;
    stretto_port& made = result.emplace_back(stretto_port{port.name, static_cast<stretto_dtype>(port.dtype), rank});
    for (const Dim& size : port.shape.value_or(Shape())) {
      made.sizes.push_back(size.is_constant() ? size.value() : -1);
      made.size_names.push_back(size_name(size));
    }
  }
  return result;
}

stretto_engine* load(const Blob& content, const std::string& path, const stretto_options* options) {
  const auto engine = std::make_shared<Engine>(content, path, options != nullptr ? options->options : EngineOptions());
  return new stretto_engine{engine, to_c(engine->inputs()), to_c(engine->outputs())};
}

ReportFormat checked_format(stretto_report_format format) {
  if (format == STRETTO_REPORT_TEXT) return ReportFormat::kText;
  if (format == STRETTO_REPORT_JSON) return ReportFormat::kJson;
  throw invalid_argument("{} is not a report format", static_cast<int>(format));
}

char* hand_over(const std::string& text) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

std::vector<const Tensor*> ordered_inputs(const Engine& engine, const char* const* names,
                                          const stretto_tensor* const* inputs, size_t count) {
  std::vector<const Tensor*> tensors(count);
  std::ranges::transform(required_span(inputs, count, "inputs"), tensors.begin(),
                         [](const stretto_tensor* input) { return &required(input, "an input")->tensor; });
  const std::span<const char* const> given(names, names != nullptr ? count : 0);
  for (const char* name : given) required(name, "an input's name");
  return order_inputs(engine.inputs(), given, std::move(tensors));
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto begin = [](const Tensor& x) { return reinterpret_cast<uintptr_t>(x.bytes()); };
  return a.count() > 0 && b.count() > 0 && begin(a) < begin(b) + b.byte_size() && begin(b) < begin(a) + a.byte_size();
}

/// The caller's buffers, with an empty tensor for each output that is to be allocated.
std::vector<Tensor> output_buffers(const Engine& engine, std::span<stretto_tensor*> outputs,
                                   std::span<const Tensor* const> inputs) {
  if (outputs.size() != engine.outputs().size()) {
    throw invalid_argument("the model has {}, but output_count is {}", plural(std::ssize(engine.outputs()), "output"),
                           outputs.size());
  }
  std::vector<Tensor> buffers(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    const Tensor& buffer = outputs[i]->tensor;
    if (std::ranges::any_of(inputs, [&](const Tensor* input) { return overlap(*input, buffer); }) ||
        std::ranges::any_of(buffers, [&](const Tensor& other) { return overlap(other, buffer); })) {
      throw invalid_argument("the buffer for output {} overlaps an input or another output",
                             quote(engine.outputs()[i].name));
    }
    buffers[i] = buffer;
  }
  return buffers;
}

const Metadata::value_type* metadata_at(const stretto_engine* engine, size_t index) {
  return index < stretto_engine_metadata_count(engine) ? &engine->engine->metadata()[index] : nullptr;
}

}  // namespace

stretto_status stretto_load(const char* path, const stretto_options* options, stretto_engine** engine) {
  return guarded([&] {
    required(engine, "engine");
    std::string file = required(path, "path");
    if (file.empty()) throw invalid_argument("the model's path is empty");
    while (file.size() > 1 && file.ends_with('/')) file.pop_back();
    try {
      // A graph may be built later, when the working directory has changed.
      std::error_code no_directory;
      const std::string absolute = std::filesystem::absolute(file, no_directory);
      *engine = load(Blob::map_file(file), no_directory ? file : absolute, options);
    } catch (const Error& error) {
      throw error.kind() == ErrorKind::kInvalidArgument ? error : error.within(escape(file));
    }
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
    *clone = new stretto_engine(*required(engine, "engine"));
  });
}

void stretto_engine_destroy(stretto_engine* engine) { delete engine; }

size_t stretto_engine_input_count(const stretto_engine* engine) {
  return engine != nullptr ? engine->inputs.size() : 0;
}

size_t stretto_engine_output_count(const stretto_engine* engine) {
  return engine != nullptr ? engine->outputs.size() : 0;
}

const stretto_port* stretto_engine_input(const stretto_engine* engine, size_t index) {
  return index < stretto_engine_input_count(engine) ? &engine->inputs[index] : nullptr;
}

const stretto_port* stretto_engine_output(const stretto_engine* engine, size_t index) {
  return index < stretto_engine_output_count(engine) ? &engine->outputs[index] : nullptr;
}

const char* stretto_port_name(const stretto_port* port) { return port != nullptr ? port->name.c_str() : nullptr; }

stretto_dtype stretto_port_dtype(const stretto_port* port) { return port != nullptr ? port->dtype : STRETTO_FLOAT32; }

int stretto_port_rank(const stretto_port* port) { return port != nullptr ? port->rank : 0; }

int64_t stretto_port_size(const stretto_port* port, size_t axis) {
  return port != nullptr && axis < port->sizes.size() ? port->sizes[axis] : 0;
}

const char* stretto_port_size_name(const stretto_port* port, size_t axis) {
  return stretto_port_size(port, axis) < 0 ? port->size_names[axis].c_str() : nullptr;
}

size_t stretto_engine_metadata_count(const stretto_engine* engine) {
  return engine != nullptr ? engine->engine->metadata().size() : 0;
}

const char* stretto_engine_metadata_key(const stretto_engine* engine, size_t index) {
  const auto* entry = metadata_at(engine, index);
  return entry != nullptr ? entry->first.c_str() : nullptr;
}

const char* stretto_engine_metadata_value(const stretto_engine* engine, size_t index) {
  const auto* entry = metadata_at(engine, index);
  return entry != nullptr ? entry->second.c_str() : nullptr;
}

stretto_status stretto_engine_summary(const stretto_engine* engine, stretto_report_format format, char** text) {
  return guarded([&] {
    required(text, "text");
    *text = hand_over(summary_report(*required(engine, "engine")->engine, checked_format(format)));
  });
}

stretto_status stretto_run(stretto_engine* engine, const char* const* names, const stretto_tensor* const* inputs,
                           size_t input_count, stretto_tensor** outputs, size_t output_count) {
  return guarded([&] {
    Engine& core = *required(engine, "engine")->engine;
    const std::vector<const Tensor*> ordered = ordered_inputs(core, names, inputs, input_count);
    std::vector<Tensor> results = output_buffers(core, required_span(outputs, output_count, "outputs"), ordered);
    core.run(ordered, results);

    // All the handles are made before any is stored, so that a failure leaves `outputs` as it was.
    std::vector<std::unique_ptr<stretto_tensor>> made(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      if (outputs[i] == nullptr) made[i] = std::make_unique<stretto_tensor>(stretto_tensor{std::move(results[i])});
    }
    for (size_t i = 0; i < output_count; ++i) {
      if (made[i]) outputs[i] = made[i].release();
    }
  });
}

stretto_status stretto_profile(stretto_engine* engine, const char* const* names, const stretto_tensor* const* inputs,
                               size_t input_count, int runs, stretto_report_format format, char** text) {
  return guarded([&] {
    required(text, "text");
    Engine& core = *required(engine, "engine")->engine;
    *text =
        hand_over(profile_report(core, ordered_inputs(core, names, inputs, input_count), runs, checked_format(format)));
  });
}
