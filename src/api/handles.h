// What the C interface's opaque handles hold, and the guard that keeps exceptions from crossing it.
#pragma once

#include <stretto/stretto.h>

#include <memory>
#include <string>
#include <vector>

#include "api/engine.h"
#include "base/error.h"

// NOLINTBEGIN(readability-identifier-naming): stretto.h names these.
struct stretto_tensor {
  stretto::Tensor tensor;
};

struct stretto_options {
  stretto::EngineOptions options;
};

struct stretto_port {
  std::string name;
  stretto_dtype dtype;
  int rank;
  stretto::Ints sizes;
  std::vector<std::string> size_names;
};

struct stretto_engine {
  std::shared_ptr<stretto::Engine> engine;
  std::vector<stretto_port> inputs;
  std::vector<stretto_port> outputs;
};
// NOLINTEND(readability-identifier-naming)

namespace stretto {

/// Records the exception in flight as this thread's last error, and gives its status.
stretto_status report_current_exception() noexcept;

template <typename Body>
stretto_status guarded(const Body& body) noexcept {
  try {
    body();
    return STRETTO_OK;
  } catch (...) {
    return report_current_exception();
  }
}

/// The pointer, unless it is null. `what` is the parameter's name.
template <typename T>
T* required(T* pointer, std::string_view what) {
  if (pointer == nullptr) throw invalid_argument("{} is NULL", what);
  return pointer;
}

/// A C array, which may be null only if it is empty.
template <typename T>
std::span<T> required_span(T* pointer, size_t count, std::string_view what) {
  return {count > 0 ? required(pointer, what) : nullptr, count};
}

/// A tensor without elements, from a caller's type and shape, both checked.
Tensor checked_type(stretto_dtype dtype, const int64_t* shape, size_t rank);

}  // namespace stretto
