// What the C interface's opaque handles hold, and the guard that keeps exceptions from crossing it.
#pragma once

#include <stretto/stretto.h>

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "api/clone.h"
#include "api/reports.h"
#include "base/error.h"

// NOLINTBEGIN(readability-identifier-naming): stretto.h names these.
struct stretto_tensor {
  stretto::Tensor tensor;
  std::shared_ptr<stretto::Device> device;  ///< Null for the host.
  std::string device_name;
};

struct stretto_options {
  stretto::EngineOptions options;
};

struct stretto_port {
  std::string name;
  stretto_dtype dtype;
  bool typed;
  int rank;
  stretto::Ints sizes;
  std::vector<std::string> size_names;

  auto operator<=>(const stretto_port&) const = default;
};

struct stretto_engine {
  explicit stretto_engine(const std::shared_ptr<stretto::Engine>& engine)
      : clone(engine), device_name(engine->device() ? engine->device()->name() : "") {}

  stretto::Engine& core() const { return *clone.engine(); }

  stretto::Clone clone;
  std::string device_name;
  mutable std::mutex mutex;
  /// Every description that was handed out, since one stays valid when a run reveals more.
  mutable std::set<stretto_port> ports;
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

/// A copy that the caller releases with stretto_text_destroy.
char* hand_over(const std::string& text);
ReportFormat checked_format(stretto_report_format format);
/// The inputs of a call such as stretto_run, checked and in the model's order.
std::vector<const Tensor*> ordered_inputs(const Engine& engine, const char* const* names,
                                          const stretto_tensor* const* inputs, size_t count);
/// Calls `open` with the content and the absolute path of the file that a caller's path stands for. Errors name it.
void with_model_file(const char* path, const std::function<void(const Blob&, const std::string&)>& open);
/// The path from the root, since a file may be needed later, when the working directory has changed.
std::string absolute_path(const std::string& path);
/// Calls `release`, unless that is null, with `user_data` when the last copy goes.
std::shared_ptr<void> own_user_data(void* user_data, void (*release)(void*));

/// A tensor without elements, from a caller's type and shape, both checked.
Tensor checked_type(stretto_dtype dtype, const int64_t* shape, size_t rank);
/// The address of a caller's elements, unless it is null or misaligned.
void* checked_data(void* data, DType dtype);
/// The handle of a tensor that lies either on the host or on this device.
stretto_tensor with_device(Tensor tensor, const std::shared_ptr<Device>& device);

}  // namespace stretto
