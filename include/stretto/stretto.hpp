// Stretto's C++20 interface: header-only over the C one, so it links whatever standard library the caller uses.
#ifndef STRETTO_STRETTO_HPP
#define STRETTO_STRETTO_HPP

#include <stretto/stretto.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace stretto {
inline namespace v1 {

// ---- Errors ----

enum class ErrorKind {
  kInvalidArgument = STRETTO_INVALID_ARGUMENT,
  kInvalidModel = STRETTO_INVALID_MODEL,
  kUnsupported = STRETTO_UNSUPPORTED,
  kBadInput = STRETTO_BAD_INPUT,
  kLimit = STRETTO_LIMIT,
  kInternal = STRETTO_INTERNAL,
  kInterrupted = STRETTO_INTERRUPTED,
  kCancelled = STRETTO_CANCELLED,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

namespace detail {

inline void check(stretto_status status) {
  if (status != STRETTO_OK) throw Error(static_cast<ErrorKind>(status), stretto_last_error());
}

// C would cut the text short at a NUL, and so name something else.
inline const char* c_text(const std::string& text) {
  if (const size_t nul = text.find('\0'); nul != std::string::npos) {
    throw Error(ErrorKind::kInvalidArgument, "a NUL character follows \"" + text.substr(0, nul) + '"');
  }
  return text.c_str();
}

struct Destroy {
  void operator()(char* text) const { stretto_text_destroy(text); }
  void operator()(stretto_tensor* tensor) const { stretto_tensor_destroy(tensor); }
  void operator()(stretto_options* options) const { stretto_options_destroy(options); }
  void operator()(stretto_calibration* calibration) const { stretto_calibration_destroy(calibration); }
  void operator()(stretto_engine* engine) const { stretto_engine_destroy(engine); }
  void operator()(stretto_report* report) const { stretto_report_destroy(report); }
};

inline std::string text_or_empty(const char* text) { return text ? text : ""; }

template <class T>
using Owned = std::unique_ptr<T, Destroy>;

// Calls a function whose last parameter receives a new T.
template <class T, class Function, class... Arguments>
Owned<T> create(Function function, Arguments... arguments) {
  T* made = nullptr;
  check(function(arguments..., &made));
  return Owned<T>(made);
}

}  // namespace detail

// ---- The library ----

inline std::string_view version() { return stretto_version(); }

// The back ends that are usable on this machine.
inline std::vector<std::string> backends() {
  std::vector<std::string> names;
  for (size_t i = 0; i < stretto_backend_count(); ++i) names.emplace_back(stretto_backend_name(i));
  return names;
}

// Throws, with the reason, unless this back end or device is usable.
inline void check_backend(const std::string& name) { detail::check(stretto_check_backend(detail::c_text(name))); }

struct Device {
  std::string name;  // such as "cuda:1", which also serves as a back end's name
  std::string description;
};

inline std::vector<Device> devices() {
  std::vector<Device> all;
  for (size_t i = 0; i < stretto_device_count(); ++i)
    all.push_back({stretto_device_name(i), stretto_device_description(i)});
  return all;
}

// The rewrite rules that the passes consist of, in the order in which they first run.
inline std::vector<std::string> rules() {
  std::vector<std::string> names(stretto_rule_count());
  for (size_t i = 0; i < names.size(); ++i) names[i] = stretto_rule_name(i);
  return names;
}

// ---- The log, which the whole process shares ----

enum class LogLevel {
  kOff = STRETTO_LOG_OFF,
  kError = STRETTO_LOG_ERROR,
  kWarning = STRETTO_LOG_WARNING,
  kInfo = STRETTO_LOG_INFO,
  kDebug = STRETTO_LOG_DEBUG,
};

using LogCallback = std::function<void(LogLevel, std::string_view message)>;

inline void set_log_level(LogLevel level) {
  detail::check(stretto_set_log_level(static_cast<stretto_log_level>(level)));
}

// An empty callback stands for standard error. Any other may be called from several threads at once, and must not use
// an engine. If it throws, only that message is lost.
inline void set_log_callback(LogCallback callback) {
  if (!callback) return detail::check(stretto_set_log_callback(nullptr, nullptr, nullptr));
  const auto deliver = [](stretto_log_level level, const char* message, void* to) noexcept {
    try {
      (*static_cast<const LogCallback*>(to))(static_cast<LogLevel>(level), message);
    } catch (...) {
      return;
    }
  };
  detail::check(stretto_set_log_callback(deliver, new LogCallback(std::move(callback)),
                                         [](void* copy) { delete static_cast<LogCallback*>(copy); }));
}

// ---- Tensors ----

enum class DType {
  kFloat32 = STRETTO_FLOAT32,
  kFloat64 = STRETTO_FLOAT64,
  kFloat16 = STRETTO_FLOAT16,
  kBFloat16 = STRETTO_BFLOAT16,
  kInt8 = STRETTO_INT8,
  kInt16 = STRETTO_INT16,
  kInt32 = STRETTO_INT32,
  kInt64 = STRETTO_INT64,
  kUInt8 = STRETTO_UINT8,
  kUInt16 = STRETTO_UINT16,
  kUInt32 = STRETTO_UINT32,
  kUInt64 = STRETTO_UINT64,
  kBool = STRETTO_BOOL,
};

// NumPy's name for the type, such as "float32".
inline std::string dtype_name(DType dtype) {
  const char* name = stretto_dtype_name(static_cast<stretto_dtype>(dtype));
  return name ? name : "unknown";
}

inline size_t dtype_size(DType dtype) { return stretto_dtype_size(static_cast<stretto_dtype>(dtype)); }

template <class T>
concept Element = std::is_arithmetic_v<T> && sizeof(T) <= 8;

template <Element T>
constexpr DType dtype_of() {
  using enum DType;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 2 ? kFloat16 : sizeof(T) == 4 ? kFloat32 : kFloat64;
  if (std::is_signed_v<T>) return sizeof(T) == 1 ? kInt8 : sizeof(T) == 2 ? kInt16 : sizeof(T) == 4 ? kInt32 : kInt64;
  return sizeof(T) == 1 ? kUInt8 : sizeof(T) == 2 ? kUInt16 : sizeof(T) == 4 ? kUInt32 : kUInt64;
}

using Shape = std::vector<int64_t>;

// A dense, row-major array. Copies share its memory.
class Tensor {
 public:
  // No tensor: it tests false.
  Tensor() = default;

  static Tensor zeros(DType dtype, const Shape& shape) {
    return Tensor(detail::create<stretto_tensor>(stretto_tensor_create, static_cast<stretto_dtype>(dtype), shape.data(),
                                                 shape.size()));
  }

  // A tensor over the caller's memory, which must outlive it. Constant memory may serve only as an input.
  static Tensor wrap(DType dtype, const Shape& shape, const void* data) {
    return Tensor(detail::create<stretto_tensor>(stretto_tensor_wrap, static_cast<stretto_dtype>(dtype), shape.data(),
                                                 shape.size(), const_cast<void*>(data)));
  }

  // The same over a vector, array or span, whose length is checked.
  template <std::ranges::contiguous_range Range>
    requires std::ranges::borrowed_range<Range>
  static Tensor wrap(Range&& values, const Shape& shape) {
    Tensor tensor = wrap(dtype_of<std::ranges::range_value_t<Range>>(), shape, std::ranges::data(values));
    if (tensor.size() != std::ranges::size(values)) {
      throw Error(ErrorKind::kInvalidArgument, "the shape holds " + std::to_string(tensor.size()) + " elements, but " +
                                                   std::to_string(std::ranges::size(values)) + " were given");
    }
    return tensor;
  }

  explicit operator bool() const { return handle_ != nullptr; }
  DType dtype() const { return static_cast<DType>(stretto_tensor_dtype(handle())); }
  size_t size() const { return stretto_tensor_element_count(handle()); }
  size_t byte_size() const { return size() * dtype_size(dtype()); }
  void* data() const { return stretto_tensor_data(handle()); }
  stretto_tensor* handle() const { return handle_.get(); }

  Shape shape() const {
    const int64_t* sizes = stretto_tensor_shape(handle());
    return {sizes, sizes + stretto_tensor_rank(handle())};
  }

  // Empty for a tensor on the host. For any other, data() is an address in that device's memory.
  std::string device() const { return detail::text_or_empty(stretto_tensor_device(handle())); }
  // This tensor if it is on the host, and otherwise a copy.
  Tensor to_host() const {
    return device().empty() ? *this : Tensor(detail::create<stretto_tensor>(stretto_tensor_to_host, handle()));
  }

  // The elements, which must be on the host and of type T.
  template <Element T>
  std::span<T> values() const {
    if (!device().empty())
      throw Error(ErrorKind::kInvalidArgument, "the tensor is on " + device() + "; call to_host()");
    if (dtype() != dtype_of<T>()) {
      throw Error(ErrorKind::kInvalidArgument,
                  "the tensor holds " + dtype_name(dtype()) + ", not " + dtype_name(dtype_of<T>()));
    }
    return {static_cast<T*>(data()), data() ? size() : 0};
  }

 private:
  friend class Call;
  friend class Engine;

  explicit Tensor(std::shared_ptr<stretto_tensor> handle) : handle_(std::move(handle)) {}

  static Tensor borrow(const stretto_tensor* handle) {
    return Tensor({std::shared_ptr<void>(), const_cast<stretto_tensor*>(handle)});
  }

  std::shared_ptr<stretto_tensor> handle_;
};

// ---- Custom operators ----

struct TensorType {
  DType dtype;
  Shape shape;
};

// Text, or a tensor that holds a number, a list of numbers or an array.
using Attribute = std::variant<std::string, Tensor>;

// One use of a custom operator. It and its tensors last until the callback returns.
class Call {
 public:
  explicit Call(stretto_call* handle) : handle_(handle) {}

  size_t input_count() const { return stretto_call_input_count(handle_); }
  size_t output_count() const { return stretto_call_output_count(handle_); }
  // False for an optional input that the model leaves out. In a shape rule it has no data.
  Tensor input(size_t index) const { return Tensor::borrow(stretto_call_input(handle_, index)); }
  // For the kernel to fill.
  Tensor output(size_t index) const { return Tensor::borrow(stretto_call_output(handle_, index)); }

  std::map<std::string, Attribute> attributes() const {
    std::map<std::string, Attribute> all;
    for (size_t i = 0; i < stretto_call_attribute_count(handle_); ++i) {
      const char* text = stretto_call_attribute_text(handle_, i);
      all.emplace(stretto_call_attribute_name(handle_, i),
                  text ? Attribute(text) : Attribute(Tensor::borrow(stretto_call_attribute_tensor(handle_, i))));
    }
    return all;
  }

 private:
  stretto_call* handle_;
};

// Either function may be called from several threads at once. One that throws fails the load or run with its message.
struct Operator {
  std::function<std::vector<TensorType>(const Call&)> shape_rule;  // gives the type of every output
  std::function<void(const Call&)> kernel;                         // fills the outputs
};

namespace detail {

inline void declare_outputs(const Operator& op, stretto_call* handle) {
  const Call call(handle);
  const std::vector<TensorType> types = op.shape_rule(call);
  // The fallback's count is open, and reads 0.
  if (call.output_count() > 0 && types.size() != call.output_count()) {
    throw Error(ErrorKind::kInvalidArgument, "the shape rule gave " + std::to_string(types.size()) +
                                                 " types, but the node's output count is " +
                                                 std::to_string(call.output_count()));
  }
  for (size_t i = 0; i < types.size(); ++i) {
    const auto& [dtype, shape] = types[i];
    check(stretto_call_declare_output(handle, i, static_cast<stretto_dtype>(dtype), shape.data(), shape.size()));
  }
}

inline void fill_outputs(const Operator& op, stretto_call* handle) { op.kernel(Call(handle)); }

// Keeps exceptions from crossing the C interface.
template <void (*Step)(const Operator&, stretto_call*)>
stretto_status callback(stretto_call* call, void* op) noexcept {
  const auto fail = [call](stretto_status status, const char* message) {
    stretto_call_set_error(call, message);
    return status;
  };
  try {
    Step(*static_cast<const Operator*>(op), call);
    return STRETTO_OK;
  } catch (const Error& error) {
    return fail(static_cast<stretto_status>(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return fail(STRETTO_LIMIT, "out of memory");
  } catch (const std::exception& error) {
    return fail(STRETTO_BAD_INPUT, error.what());
  } catch (...) {
    return fail(STRETTO_BAD_INPUT, "it threw something that is not a std::exception");
  }
}

}  // namespace detail

// ---- Options ----

// What is left empty keeps the library's default; stretto.h describes each.
struct Options {
  std::string backend = {};
  std::string precision = {};
  int threads = 0;
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  std::map<std::string, Shape> shapes = {};
  std::optional<size_t> plan_cache_capacity = {};
  std::vector<std::string> disabled_rules = {};
  std::filesystem::path dump_directory = {};
  std::map<std::string, Operator> operators = {};  // by "domain::Type"
  std::string signature = {};
  std::map<std::string, Shape> typical_shapes = {};
  bool tune = false;
  std::optional<int64_t> workspace_limit = {};
  std::filesystem::path params = {};
  std::optional<std::span<const std::byte>> params_content = {};  // the load copies it
  bool lod_outputs = false;
  std::vector<std::string> keep_f32 = {};
  std::filesystem::path ranges = {};
  std::string weights = {};
  std::map<std::string, int64_t> limits = {};
};

namespace detail {

inline Owned<stretto_options> to_c(const Options& options) {
  auto owner = create<stretto_options>(stretto_options_create);
  stretto_options* handle = owner.get();
  const auto set = [handle](auto setter, const std::string& text) {
    if (!text.empty()) check(setter(handle, c_text(text)));
  };
  set(stretto_options_set_backend, options.backend);
  set(stretto_options_set_precision, options.precision);
  set(stretto_options_set_signature, options.signature);
  set(stretto_options_set_dump_directory, options.dump_directory.string());
  set(stretto_options_set_ranges, options.ranges.string());
  set(stretto_options_set_weights, options.weights);
  set(stretto_options_set_params, options.params.string());
  if (const auto& content = options.params_content) {
    if (!options.params.empty()) throw Error(ErrorKind::kInvalidArgument, "give params or params_content, not both");
    check(stretto_options_set_params_memory(handle, content->data(), content->size()));
  }
  check(stretto_options_set_lod_outputs(handle, options.lod_outputs ? 1 : 0));
  check(stretto_options_set_threads(handle, options.threads));
  check(stretto_options_set_tune(handle, options.tune ? 1 : 0));
  if (options.workspace_limit) check(stretto_options_set_workspace_limit(handle, *options.workspace_limit));
  if (options.plan_cache_capacity) check(stretto_options_set_plan_cache_capacity(handle, *options.plan_cache_capacity));
  for (const auto& name : options.inputs) check(stretto_options_add_input(handle, c_text(name)));
  for (const auto& name : options.outputs) check(stretto_options_add_output(handle, c_text(name)));
  for (const auto& name : options.disabled_rules) check(stretto_options_disable_rule(handle, c_text(name)));
  for (const auto& layer : options.keep_f32) check(stretto_options_keep_f32(handle, c_text(layer)));
  for (const auto& [name, value] : options.limits) check(stretto_options_set_limit(handle, c_text(name), value));
  for (const auto& [name, shape] : options.shapes) {
    check(stretto_options_set_shape(handle, c_text(name), shape.data(), shape.size()));
  }
  for (const auto& [name, shape] : options.typical_shapes) {
    check(stretto_options_set_typical_shape(handle, c_text(name), shape.data(), shape.size()));
  }
  for (const auto& [name, op] : options.operators) {
    const char* c_name = c_text(name);
    if (!op.shape_rule || !op.kernel) {
      throw Error(ErrorKind::kInvalidArgument, "operator \"" + name + "\" needs both a shape rule and a kernel");
    }
    check(stretto_options_add_operator(handle, c_name, callback<declare_outputs>, callback<fill_outputs>,
                                       new Operator(op), [](void* copy) { delete static_cast<Operator*>(copy); }));
  }
  return owner;
}

}  // namespace detail

// ---- Engines ----

struct Dimension {
  int64_t size = -1;      // -1 where it is free
  std::string name = {};  // the name or formula of a free one

  bool is_free() const { return size < 0; }
  bool operator==(const Dimension&) const = default;
};

// The description of an input or output.
struct Port {
  std::string name;
  DType dtype;
  std::optional<std::vector<Dimension>> shape;  // absent where the file does not record the rank
  bool typed = true;                            // if not, `dtype` is only a guess, and an input takes any
};

namespace detail {

// Keeps each list of ports that it has handed out, since a run may reveal more of the outputs.
class PortLists {
 public:
  const std::vector<Port>& get(const stretto_engine* engine, size_t count,
                               const stretto_port* (*port_at)(const stretto_engine*, size_t)) {
    std::vector<const stretto_port*> handles(count);
    for (size_t i = 0; i < count; ++i) {
      handles[i] = port_at(engine, i);
      if (!handles[i]) throw std::bad_alloc();
    }
    const std::lock_guard lock(mutex_);
    std::vector<Port>& ports = lists_[handles];
    while (ports.size() < count) ports.push_back(describe(handles[ports.size()]));
    return ports;
  }

 private:
  static Port describe(const stretto_port* handle) {
    Port port{stretto_port_name(handle), static_cast<DType>(stretto_port_dtype(handle)), std::nullopt,
              stretto_port_is_typed(handle) != 0};
    if (const int rank = stretto_port_rank(handle); rank >= 0) {
      port.shape.emplace();
      for (size_t axis = 0; axis < static_cast<size_t>(rank); ++axis) {
        port.shape->push_back({stretto_port_size(handle, axis), text_or_empty(stretto_port_size_name(handle, axis))});
      }
    }
    return port;
  }

  std::mutex mutex_;
  std::map<std::vector<const stretto_port*>, std::vector<Port>> lists_;
};

}  // namespace detail

// Every report has the first two forms. Only a Report can have others.
enum class ReportFormat {
  kText = STRETTO_REPORT_TEXT,
  kJson = STRETTO_REPORT_JSON,
  kDot = STRETTO_REPORT_DOT,
  kTrace = STRETTO_REPORT_TRACE,
  kHtml = STRETTO_REPORT_HTML,
};

// Findings that are made once and written in several forms.
class Report {
 public:
  explicit Report(detail::Owned<stretto_report> handle) : handle_(std::move(handle)) {}

  std::string text(ReportFormat format = ReportFormat::kText) const {
    return detail::create<char>(stretto_report_text, handle_.get(), static_cast<stretto_report_format>(format)).get();
  }
  // False for the inspection of a model that cannot run, and for a verification that has failed.
  bool passed() const { return stretto_report_passed(handle_.get()) != 0; }

 private:
  detail::Owned<stretto_report> handle_;
};

// The summary of a model, with its arithmetic and its arena, as text, JSON or DOT. It need not be able to run.
inline Report inspect(const std::filesystem::path& path, const Options& options = {}) {
  return Report(
      detail::create<stretto_report>(stretto_inspect, detail::c_text(path.native()), detail::to_c(options).get()));
}

// The tensors of one run: {x, y} in the model's order, or {{"x", x}, {"y", y}} by name.
class Inputs {
 public:
  using Named = std::pair<std::string, Tensor>;

  Inputs() = default;
  Inputs(std::initializer_list<Tensor> tensors) : tensors_(tensors) {}
  Inputs(std::vector<Tensor> tensors) : tensors_(std::move(tensors)) {}
  Inputs(std::initializer_list<Named> named) : Inputs(std::vector<Named>(named)) {}
  Inputs(std::vector<Named> named) {
    for (auto& [name, tensor] : named) {
      names_.push_back(std::move(name));
      tensors_.push_back(std::move(tensor));
    }
  }

 private:
  friend class Engine;

  // Calls function(names, tensors, count), which is how C takes inputs.
  template <class Function>
  auto apply(Function function) const {
    std::vector<const char*> names(names_.size());
    std::vector<const stretto_tensor*> handles(tensors_.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = detail::c_text(names_[i]);
    for (size_t i = 0; i < handles.size(); ++i) handles[i] = tensors_[i].handle();
    return function(names.empty() ? nullptr : names.data(), handles.data(), handles.size());
  }

  std::vector<std::string> names_;
  std::vector<Tensor> tensors_;
};

// How Engine::quantize goes about its work. What is left empty keeps the library's default; stretto.h describes each.
struct Calibration {
  std::string method = {};
  std::optional<double> percentile = {};
  std::optional<double> max_error = {};
  std::filesystem::path save_ranges = {};
  std::function<void(std::string_view stage, size_t done, size_t total)> progress = {};
};

// Gives one batch after another, and then nothing. A batch's memory must last until the next call.
using BatchSource = std::function<std::optional<Inputs>()>;

namespace detail {

inline Owned<stretto_calibration> to_c(const Calibration& calibration) {
  auto owner = create<stretto_calibration>(stretto_calibration_create);
  stretto_calibration* handle = owner.get();
  const auto& [method, percentile, max_error, save_ranges, progress] = calibration;
  if (!method.empty()) check(stretto_calibration_set_method(handle, c_text(method)));
  if (percentile) check(stretto_calibration_set_percentile(handle, *percentile));
  if (max_error) check(stretto_calibration_set_max_error(handle, *max_error));
  if (!save_ranges.empty()) check(stretto_calibration_save_ranges(handle, c_text(save_ranges.native())));
  return owner;
}

// Carries the exception of a callback around the C interface.
struct Relay {
  const BatchSource& next_batch;
  const Calibration& calibration;
  std::exception_ptr failure = {};

  template <class Step>
  static stretto_status call(void* self, Step step) noexcept {
    auto& relay = *static_cast<Relay*>(self);
    try {
      return step(relay);
    } catch (...) {
      relay.failure = std::current_exception();
      return STRETTO_BAD_INPUT;
    }
  }

  static stretto_status report(const char* stage, size_t done, size_t total, void* self) {
    return call(self, [&](const Relay& relay) {
      if (relay.calibration.progress) relay.calibration.progress(stage, done, total);
      return STRETTO_OK;
    });
  }
};

}  // namespace detail

// A loaded model. Its constant methods may be called from many threads at once.
class Engine {
 public:
  // Opens a model's file or folder; its content tells the format. A file over 16 MiB stays mapped while the engine
  // lives.
  static Engine load(const std::filesystem::path& path, const Options& options = {}) {
    return Engine(
        detail::create<stretto_engine>(stretto_load, detail::c_text(path.native()), detail::to_c(options).get()));
  }

  // The same from memory. The bytes are copied.
  static Engine load_memory(std::span<const std::byte> bytes, const Options& options = {}) {
    return Engine(
        detail::create<stretto_engine>(stretto_load_memory, bytes.data(), bytes.size(), detail::to_c(options).get()));
  }

  // Another engine that shares this one's weights and plans, but starts from the model's initial state.
  Engine clone() const { return Engine(detail::create<stretto_engine>(stretto_engine_clone, handle())); }

  // Puts the model's variables, which each run moves on, back to their initial values.
  void reset() const { detail::check(stretto_engine_reset(handle())); }

  // Writes an engine file, which load() opens on any machine. `path` holds its old content until the new is whole.
  void save(const std::filesystem::path& path) const {
    detail::check(stretto_engine_save(handle(), detail::c_text(path.native())));
  }

  // Writes the model as ONNX, likewise. One with variables or custom operators is refused.
  void export_onnx(const std::filesystem::path& path) const {
    detail::check(stretto_engine_export(handle(), detail::c_text(path.native())));
  }

  // Frees the working memory that is kept between runs, and gives the bytes freed on the host.
  size_t release_memory() const { return stretto_engine_release_memory(handle()); }

  const std::vector<Port>& inputs() const {
    return ports_->get(handle(), stretto_engine_input_count(handle()), stretto_engine_input);
  }
  // Where the file does not record a type or rank, ask again after a run.
  const std::vector<Port>& outputs() const {
    return ports_->get(handle(), stretto_engine_output_count(handle()), stretto_engine_output);
  }
  stretto_engine* handle() const { return handle_.get(); }

  // What has gone wrong so far without stopping anything. A run may add to the end.
  std::vector<std::string> warnings() const {
    std::vector<std::string> texts(stretto_engine_warning_count(handle()));
    for (size_t i = 0; i < texts.size(); ++i) texts[i] = detail::text_or_empty(stretto_engine_warning(handle(), i));
    return texts;
  }

  // What the file says about itself: its format, producer and its author's own entries.
  std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> entries;
    for (size_t i = 0; i < stretto_engine_metadata_count(handle()); ++i) {
      entries.emplace(stretto_engine_metadata_key(handle(), i), stretto_engine_metadata_value(handle(), i));
    }
    return entries;
  }

  // Inputs, outputs, operators, what was fused and what runs where.
  std::string summary(ReportFormat format = ReportFormat::kText) const {
    return detail::create<char>(stretto_engine_summary, handle(), static_cast<stretto_report_format>(format)).get();
  }

  using Timeout = std::optional<std::chrono::milliseconds>;

  // Gives the outputs in the model's order. They lie on the engine's device if an input does.
  std::vector<Tensor> run(const Inputs& inputs, Timeout timeout = {}) const {
    std::vector<Tensor> results(stretto_engine_output_count(handle()));
    run(inputs, results, timeout);
    return results;
  }

  // Fills one entry for each output. An entry that is false receives a new tensor. Any other is written in place: it
  // must have the result's type and shape, and overlap no input or other output.
  void run(const Inputs& inputs, std::span<Tensor> results, Timeout timeout = {}) const {
    std::vector<stretto_tensor*> handles(results.size());
    std::vector<detail::Owned<stretto_tensor>> made(results.size());
    for (size_t i = 0; i < results.size(); ++i) handles[i] = results[i].handle();
    inputs.apply([&](auto... in) {
      detail::check(timeout ? stretto_run_within(handle(), in..., handles.data(), handles.size(), timeout->count())
                            : stretto_run(handle(), in..., handles.data(), handles.size()));
    });
    // Sharing a tensor can throw, so every new one has an owner before the first is shared.
    for (size_t i = 0; i < results.size(); ++i) made[i].reset(results[i] ? nullptr : handles[i]);
    for (size_t i = 0; i < results.size(); ++i) {
      if (made[i]) results[i] = Tensor(std::move(made[i]));
    }
  }

  // Stops the runs that other threads have begun on this engine.
  void cancel() const { stretto_engine_cancel(handle()); }

  // Runs the model `runs` times and reports each node's mean time, kernel and arithmetic rate.
  std::string profile(const Inputs& inputs, int runs = 10, ReportFormat format = ReportFormat::kText) const {
    return inputs.apply([&](auto... in) -> std::string {
      return detail::create<char>(stretto_profile, handle(), in..., runs, static_cast<stretto_report_format>(format))
          .get();
    });
  }

  // The same, to be written as text, JSON, a trace or HTML.
  Report record_profile(const Inputs& inputs, int runs = 10) const {
    return Report(inputs.apply(
        [&](auto... in) { return detail::create<stretto_report>(stretto_record_profile, handle(), in..., runs); }));
  }

  // Compares the outputs with those of "reference", and finds the first layer that diverges or makes a NaN. Or else
  // `expected` has an entry for each output, false if it is not to be checked. The tolerance follows the precision.
  Report verify(const Inputs& inputs, std::span<const Tensor> expected = {},
                std::optional<double> tolerance = {}) const {
    if (tolerance.value_or(0) < 0) throw Error(ErrorKind::kInvalidArgument, "the tolerance is negative");
    std::vector<const stretto_tensor*> handles(expected.size());
    for (size_t i = 0; i < handles.size(); ++i) handles[i] = expected[i].handle();
    return Report(inputs.apply([&](auto... in) {
      return detail::create<stretto_report>(stretto_verify, handle(), in..., handles.data(), handles.size(),
                                            tolerance.value_or(-1));
    }));
  }

  // Calibrates this engine's model on the batches, and gives an int8 engine with the same options. What a callback
  // throws ends the work, and is thrown from here.
  Engine quantize(const BatchSource& next_batch, const Calibration& calibration = {}) const {
    const auto fill = [](stretto_batch* batch, void* self) {
      return detail::Relay::call(self, [batch](const detail::Relay& relay) {
        const std::optional<Inputs> inputs = relay.next_batch();
        return inputs ? inputs->apply([batch](auto... in) { return stretto_batch_fill(batch, in...); }) : STRETTO_OK;
      });
    };
    detail::Relay relay{next_batch, calibration};
    const auto settings = detail::to_c(calibration);
    detail::check(stretto_calibration_set_progress(settings.get(), detail::Relay::report, &relay));
    stretto_engine* made = nullptr;
    const stretto_status status = stretto_quantize(handle(), settings.get(), fill, &relay, &made);
    if (relay.failure) std::rethrow_exception(relay.failure);
    detail::check(status);
    return Engine(detail::Owned<stretto_engine>(made));
  }

  // For an engine that quantize() made: the error of each output and each layer.
  std::string quantization_report(ReportFormat format = ReportFormat::kText) const {
    const auto as = static_cast<stretto_report_format>(format);
    return detail::create<char>(stretto_engine_quantization_report, handle(), as).get();
  }

  // Such as "cuda:0". Empty for an engine that runs on the host, which the methods below refuse.
  std::string device() const { return detail::text_or_empty(stretto_engine_device(handle())); }

  // A tensor over the caller's memory on the device, which must outlive it.
  Tensor wrap_device(DType dtype, const Shape& shape, const void* data) const {
    return Tensor(detail::create<stretto_tensor>(stretto_tensor_wrap_device, handle(),
                                                 static_cast<stretto_dtype>(dtype), shape.data(), shape.size(),
                                                 const_cast<void*>(data)));
  }
  Tensor to_device(const Tensor& tensor) const {
    return Tensor(detail::create<stretto_tensor>(stretto_tensor_to_device, handle(), tensor.handle()));
  }

  // Whatever writes a device tensor must end before a run reads it: wait for its stream, or queue the runs in it.
  void wait_for_stream(void* stream) const { detail::check(stretto_engine_wait_for_stream(handle(), stream)); }
  void set_stream(std::optional<void*> stream) const {
    detail::check(stream ? stretto_engine_set_stream(handle(), *stream) : stretto_engine_unset_stream(handle()));
  }

 private:
  explicit Engine(detail::Owned<stretto_engine> engine) : handle_(std::move(engine)) {}

  detail::Owned<stretto_engine> handle_;
  std::unique_ptr<detail::PortLists> ports_ = std::make_unique<detail::PortLists>();
};

}  // namespace v1
}  // namespace stretto

#endif
