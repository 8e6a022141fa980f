// The C interface: errors, the log, facts about the library, and tensors.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <new>

#include "api/handles.h"
#include "backends/registry.h"
#include "base/interrupt.h"
#include "base/log.h"

namespace stretto {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = "";

stretto_status report(stretto_status status, const char* prefix, const char* message) noexcept {
  try {
    std::string text = std::string(prefix) + message;
    log(LogLevel::kError, "{}", text);  // First, as the callback may itself make a call that fails.
    last_message = std::move(text);
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

const std::vector<std::string>& rules() {
  static const std::vector<std::string> kNames = rule_names();
  return kNames;
}

stretto_status status_of(Interrupted::Cause cause) {
  if (cause == Interrupted::Cause::kDeadline) return STRETTO_LIMIT;
  return cause == Interrupted::Cause::kCancelled ? STRETTO_CANCELLED : STRETTO_INTERRUPTED;
}

/// C lets any integer stand in an enumeration.
bool is_dtype(stretto_dtype dtype) { return static_cast<unsigned>(dtype) < unsigned{kDTypeCount}; }

}  // namespace

stretto_status report_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(static_cast<stretto_status>(error.kind()), "", error.what());
  } catch (const NeedsExample& error) {
    return report(STRETTO_UNSUPPORTED, "", error.what());
  } catch (const Interrupted& error) {
    return report(status_of(error.cause()), "", error.what());
  } catch (const std::bad_alloc&) {
    return report(STRETTO_LIMIT, "", "out of memory");
  } catch (const std::length_error&) {
    return report(STRETTO_LIMIT, "", "out of memory: a size is too large");
  } catch (const std::exception& error) {
    return report(STRETTO_INTERNAL, "internal error: ", error.what());
  } catch (...) {
    return report(STRETTO_INTERNAL, "internal error: ", "an unknown exception");
  }
}

ReportFormat checked_format(stretto_report_format format) {
  if (format == STRETTO_REPORT_TEXT) return ReportFormat::kText;
  if (format == STRETTO_REPORT_JSON) return ReportFormat::kJson;
  throw invalid_argument("this report is text or JSON, and {} is the format of neither", static_cast<int>(format));
}

char* hand_over(const std::string& text) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

std::string absolute_path(const std::string& path) {
  std::error_code no_directory;
  const std::filesystem::path absolute = std::filesystem::absolute(path, no_directory);
  return no_directory ? path : absolute.string();
}

std::shared_ptr<void> own_user_data(void* user_data, void (*release)(void*)) {
  return {user_data, release != nullptr ? release : [](void*) {}};
}

Tensor checked_type(stretto_dtype dtype, const int64_t* shape, size_t rank) {
  if (!is_dtype(dtype)) throw invalid_argument("{} is not a dtype", static_cast<int>(dtype));
  const IntSpan sizes = required_span(shape, rank, "shape");
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
    throw invalid_argument("the shape {} has a negative size", to_string(sizes));
  }
  if (std::ranges::any_of(sizes, [](int64_t size) { return size > kMaxSize; })) {
    throw over_limit("a tensor of shape {} is too large", to_string(sizes));
  }
  return Tensor::borrow(static_cast<DType>(dtype), {sizes.begin(), sizes.end()}, nullptr);
}

void* checked_data(void* data, DType dtype) {
  if (reinterpret_cast<uintptr_t>(required(data, "data")) % size_of(dtype) != 0) {
    throw invalid_argument("data is not aligned for {}", name(dtype));
  }
  return data;
}

stretto_tensor with_device(Tensor tensor, const std::shared_ptr<Device>& device) {
  if (!tensor.is_on_device()) return {std::move(tensor)};
  return {std::move(tensor), device, device->name()};
}

}  // namespace stretto

using namespace stretto;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

const char* stretto_last_error() { return last_error; }

const char* stretto_version() { return STRETTO_VERSION; }

size_t stretto_backend_count() { return backend_names().size(); }

const char* stretto_backend_name(size_t index) {
  return index < backend_names().size() ? backend_names()[index].c_str() : nullptr;
}

stretto_status stretto_check_backend(const char* backend) {
  return guarded([&] { make_backends({required(backend, "backend")}); });
}

size_t stretto_rule_count() {
  size_t count = 0;
  guarded([&] { count = rules().size(); });
  return count;
}

const char* stretto_rule_name(size_t index) { return index < stretto_rule_count() ? rules()[index].c_str() : nullptr; }

stretto_status stretto_set_log_level(stretto_log_level level) {
  return guarded([&] {
    if (static_cast<unsigned>(level) > unsigned{STRETTO_LOG_DEBUG}) {
      throw invalid_argument("{} is not a log level", static_cast<int>(level));
    }
    set_log_level(static_cast<LogLevel>(level));
  });
}

stretto_status stretto_set_log_callback(stretto_log_callback callback, void* user_data, void (*release)(void*)) {
  return guarded([&] {
    const LogSink sink = [callback, owner = own_user_data(user_data, release)](LogLevel level,
                                                                               const std::string& text) {
      callback(static_cast<stretto_log_level>(level), text.c_str(), owner.get());
    };
    set_log_sink(callback != nullptr ? sink : nullptr);
  });
}

void stretto_set_interrupt_check(int (*wants_to_stop)(void*), void* user_data) {
  set_interrupt_check({wants_to_stop, user_data});
}

void stretto_text_destroy(char* text) { std::free(text); }

const char* stretto_dtype_name(stretto_dtype dtype) {
  return is_dtype(dtype) ? name(static_cast<DType>(dtype)).data() : nullptr;
}

size_t stretto_dtype_size(stretto_dtype dtype) { return is_dtype(dtype) ? size_of(static_cast<DType>(dtype)) : 0; }

stretto_status stretto_tensor_create(stretto_dtype dtype, const int64_t* shape, size_t rank, stretto_tensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    const Tensor type = checked_type(dtype, shape, rank);
    *tensor = new stretto_tensor{Tensor::zeros(type.dtype(), type.shape())};
  });
}

stretto_status stretto_tensor_wrap(stretto_dtype dtype, const int64_t* shape, size_t rank, void* data,
                                   stretto_tensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    const Tensor type = checked_type(dtype, shape, rank);
    if (type.count() == 0) {  // Whatever `data` is, kernels get an address that marks the input as present.
      *tensor = new stretto_tensor{Tensor(type.dtype(), type.shape())};
      return;
    }
    *tensor = new stretto_tensor{Tensor::borrow(type.dtype(), type.shape(), checked_data(data, type.dtype()))};
  });
}

void stretto_tensor_destroy(stretto_tensor* tensor) { delete tensor; }

stretto_dtype stretto_tensor_dtype(const stretto_tensor* tensor) {
  return tensor != nullptr ? static_cast<stretto_dtype>(tensor->tensor.dtype()) : STRETTO_FLOAT32;
}

size_t stretto_tensor_rank(const stretto_tensor* tensor) { return tensor != nullptr ? tensor->tensor.rank() : 0; }

const int64_t* stretto_tensor_shape(const stretto_tensor* tensor) {
  return tensor != nullptr ? tensor->tensor.shape().data() : nullptr;
}

size_t stretto_tensor_element_count(const stretto_tensor* tensor) {
  return tensor != nullptr ? tensor->tensor.count() : 0;
}

void* stretto_tensor_data(const stretto_tensor* tensor) {
  return tensor != nullptr ? tensor->tensor.mutable_bytes() : nullptr;
}
