// The C interface: options for loading.
#include <algorithm>

#include "api/handles.h"
#include "base/text.h"

using namespace stretto;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

namespace {

template <typename Change>
stretto_status change(stretto_options* options, const Change& apply) {
  return guarded([&] { apply(required(options, "options")->options); });
}

void set_shape(std::map<std::string, Ints, std::less<>>& shapes, const char* input, const int64_t* shape, size_t rank,
               int64_t least) {
  const std::string name = required(input, "input");
  const IntSpan sizes = required_span(shape, rank, "shape");
  if (std::ranges::any_of(sizes, [&](int64_t size) { return size < least || size > kMaxSize; })) {
    throw invalid_argument("the shape {} for input {} has an impossible size", to_string(sizes), quote(name));
  }
  shapes[name].assign(sizes.begin(), sizes.end());
}

}  // namespace

stretto_status stretto_options_create(stretto_options** options) {
  return guarded([&] {
    required(options, "options");
    *options = new stretto_options;
  });
}

void stretto_options_destroy(stretto_options* options) { delete options; }

stretto_status stretto_options_set_backend(stretto_options* options, const char* backend) {
  return change(options, [&](EngineOptions& to) { to.backend.name = required(backend, "backend"); });
}

stretto_status stretto_options_set_precision(stretto_options* options, const char* precision) {
  return change(options, [&](EngineOptions& to) {
    to.backend.precision = required(precision, "precision");
    to.precision_given = true;
  });
}

stretto_status stretto_options_keep_f32(stretto_options* options, const char* layer) {
  return change(options, [&](EngineOptions& to) {
    std::string entry = required(layer, "layer");
    if (entry.ends_with('?')) {
      entry.pop_back();
    } else {
      to.expected_layers.entries.push_back(entry);
    }
    to.optimize.keep_f32.entries.push_back(entry);
    to.backend.keep_f32 = to.optimize.keep_f32;
  });
}

stretto_status stretto_options_set_threads(stretto_options* options, int threads) {
  return change(options, [&](EngineOptions& to) { to.threads = threads; });
}

stretto_status stretto_options_add_input(stretto_options* options, const char* name) {
  return change(options, [&](EngineOptions& to) { to.import.inputs.emplace_back(required(name, "name")); });
}

stretto_status stretto_options_add_output(stretto_options* options, const char* name) {
  return change(options, [&](EngineOptions& to) { to.import.outputs.emplace_back(required(name, "name")); });
}

stretto_status stretto_options_set_shape(stretto_options* options, const char* input, const int64_t* shape,
                                         size_t rank) {
  return change(options, [&](EngineOptions& to) { set_shape(to.import.shapes, input, shape, rank, -1); });
}

stretto_status stretto_options_set_signature(stretto_options* options, const char* signature) {
  return change(options, [&](EngineOptions& to) { to.import.signature = required(signature, "signature"); });
}

stretto_status stretto_options_set_params(stretto_options* options, const char* path) {
  return change(options, [&](EngineOptions& to) {
    to.import.params = absolute_path(required(path, "path"));
    to.import.params_content.reset();
  });
}

stretto_status stretto_options_set_params_memory(stretto_options* options, const void* data, size_t size) {
  return change(options, [&](EngineOptions& to) {
    to.import.params_content = Blob::copy_of(required_span(static_cast<const std::byte*>(data), size, "data"));
    to.import.params.clear();
  });
}

stretto_status stretto_options_set_lod_outputs(stretto_options* options, int wanted) {
  return change(options, [&](EngineOptions& to) { to.import.lod_outputs = wanted != 0; });
}

stretto_status stretto_options_set_typical_shape(stretto_options* options, const char* input, const int64_t* shape,
                                                 size_t rank) {
  return change(options, [&](EngineOptions& to) { set_shape(to.typical_shapes, input, shape, rank, 0); });
}

stretto_status stretto_options_set_tune(stretto_options* options, int tune) {
  return change(options, [&](EngineOptions& to) { to.backend.tune = tune != 0; });
}

stretto_status stretto_options_set_workspace_limit(stretto_options* options, int64_t bytes) {
  return change(options, [&](EngineOptions& to) { to.backend.workspace_limit = bytes; });
}

stretto_status stretto_options_set_plan_cache_capacity(stretto_options* options, size_t capacity) {
  return change(options, [&](EngineOptions& to) { to.plan_cache_capacity = capacity; });
}

stretto_status stretto_options_disable_rule(stretto_options* options, const char* rule) {
  return change(options, [&](EngineOptions& to) { to.optimize.disabled_rules.emplace_back(required(rule, "rule")); });
}

stretto_status stretto_options_set_dump_directory(stretto_options* options, const char* directory) {
  return change(options, [&](EngineOptions& to) { to.optimize.dump_directory = required(directory, "directory"); });
}

stretto_status stretto_options_set_limit(stretto_options* options, const char* name, int64_t value) {
  return change(options, [&](EngineOptions& to) { to.limits.set(required(name, "name"), value); });
}
