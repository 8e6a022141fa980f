// The C interface: the descriptions of inputs and outputs.
#include "api/handles.h"

using namespace stretto;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

namespace {

stretto_port to_c(const Port& port) {
  const int rank = port.shape ? static_cast<int>(port.shape->size()) : -1;
  stretto_port made{port.name, static_cast<stretto_dtype>(port.dtype), port.typed, rank};
  for (const Dim& size : port.shape.value_or(Shape())) {
    made.sizes.push_back(size.is_constant() ? size.value() : -1);
    made.size_names.push_back(size_name(size));
  }
  return made;
}

template <typename Find>
const stretto_port* describe(const stretto_engine* engine, const Find& find) {
  const stretto_port* kept = nullptr;
  guarded([&] {
    stretto_port port = to_c(find(engine->core()));
    const std::lock_guard lock(engine->mutex);
    kept = &*engine->ports.insert(std::move(port)).first;
  });
  return kept;
}

}  // namespace

size_t stretto_engine_input_count(const stretto_engine* engine) {
  return engine != nullptr ? engine->core().inputs().size() : 0;
}

size_t stretto_engine_output_count(const stretto_engine* engine) {
  return engine != nullptr ? engine->core().output_count() : 0;
}

const stretto_port* stretto_engine_input(const stretto_engine* engine, size_t index) {
  if (index >= stretto_engine_input_count(engine)) return nullptr;
  return describe(engine, [&](const Engine& core) { return core.inputs()[index]; });
}

const stretto_port* stretto_engine_output(const stretto_engine* engine, size_t index) {
  if (index >= stretto_engine_output_count(engine)) return nullptr;
  return describe(engine, [&](const Engine& core) { return core.output(index); });
}

const char* stretto_port_name(const stretto_port* port) { return port != nullptr ? port->name.c_str() : nullptr; }

stretto_dtype stretto_port_dtype(const stretto_port* port) { return port != nullptr ? port->dtype : STRETTO_FLOAT32; }

int stretto_port_is_typed(const stretto_port* port) { return port != nullptr && port->typed ? 1 : 0; }

int stretto_port_rank(const stretto_port* port) { return port != nullptr ? port->rank : 0; }

int64_t stretto_port_size(const stretto_port* port, size_t axis) {
  return port != nullptr && axis < port->sizes.size() ? port->sizes[axis] : 0;
}

const char* stretto_port_size_name(const stretto_port* port, size_t axis) {
  return stretto_port_size(port, axis) < 0 ? port->size_names[axis].c_str() : nullptr;
}
