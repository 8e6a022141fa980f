// stretto._native: the C++ interface for the Python package, which checks and converts values before they get here.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <stretto/stretto.hpp>

namespace stretto::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

// Names come from model files, and need not be valid UTF-8.
nb::object to_text(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (!decoded) throw nb::python_error();
  return nb::steal(decoded);
}

std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// Every call into an engine lets go of the interpreter lock, since it may wait for an operator written in Python.
template <class Function>
auto without_gil(Function function) {
  const nb::gil_scoped_release release;
  return function();
}

// ---- Arrays. They cross as (dtype code, array), since NumPy has no bfloat16 of its own. ----

// Holds the memory of C-contiguous Python objects in place.
class Buffers {
 public:
  explicit Buffers(size_t capacity) { views_.reserve(capacity); }
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;
  ~Buffers() {
    for (Py_buffer& view : views_) PyBuffer_Release(&view);
  }

  const Py_buffer& hold(nb::handle object) {
    Py_buffer view;
    if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
    return views_.emplace_back(view);
  }

  Tensor wrap(nb::handle coded_array) {
    const auto [code, array] = nb::cast<std::pair<int, nb::handle>>(coded_array);
    const Py_buffer& view = hold(array);
    return Tensor::wrap(static_cast<DType>(code), Shape(view.shape, view.shape + view.ndim), view.buf);
  }

 private:
  std::vector<Py_buffer> views_;
};

nb::dlpack::dtype storage_type(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const auto code = [&] {
    switch (dtype) {
      case DType::kFloat16:
      case DType::kFloat32:
      case DType::kFloat64: return Float;
      case DType::kInt8:
      case DType::kInt16:
      case DType::kInt32:
      case DType::kInt64: return Int;
      case DType::kBool: return Bool;
      default: return UInt;
    }
  }();
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * dtype_size(dtype)), 1};
}

// An array that shares the tensor's memory and keeps it alive.
nb::object to_array(const Tensor& tensor) {
  auto kept = std::make_unique<Tensor>(tensor);
  const nb::capsule owner(kept.get(), [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  std::ignore = kept.release();
  const Shape shape = tensor.shape();
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  nb::ndarray<nb::numpy> array(tensor.data(), sizes.size(), sizes.data(), owner, nullptr, storage_type(tensor.dtype()));
  return nb::make_tuple(static_cast<int>(tensor.dtype()), array.cast(nb::rv_policy::reference));
}

void copy(const Tensor& from, const Tensor& to) {
  if (to.size() > 0) std::memcpy(to.data(), from.data(), to.byte_size());
}

// Python code may keep an array for longer than a callback's tensor lasts.
nb::object to_copied_array(const Tensor& tensor) {
  const Tensor copied = Tensor::zeros(tensor.dtype(), tensor.shape());
  copy(tensor, copied);
  return to_array(copied);
}

// ---- Custom operators ----

nb::object to_type(const Tensor& tensor) { return nb::make_tuple(static_cast<int>(tensor.dtype()), tensor.shape()); }

nb::list call_inputs(const Call& call, nb::object (*convert)(const Tensor&)) {
  nb::list inputs;
  for (size_t i = 0; i < call.input_count(); ++i) inputs.append(call.input(i) ? convert(call.input(i)) : nb::none());
  return inputs;
}

nb::dict call_attributes(const Call& call) {
  nb::dict attributes;
  for (const auto& [name, value] : call.attributes()) {
    const auto* text = std::get_if<std::string>(&value);
    attributes[to_text(name)] = text ? to_text(*text) : to_copied_array(std::get<Tensor>(value));
  }
  return attributes;
}

// Runs Python code from any thread. Its exception becomes the reason of the failure.
template <class Function>
auto with_gil(Function function) {
  const nb::gil_scoped_acquire acquire;
  try {
    return function();
  } catch (const nb::python_error& error) {
    const auto reason = nb::module_::import_("stretto._errors").attr("note_cause")(error.value());
    throw Error(ErrorKind::kBadInput, nb::cast<std::string>(reason));
  }
}

// The Python engine owns `adapter`: a reference held here would hide cycles from the garbage collector.
Operator to_operator(nb::handle adapter) {
  const auto shape_rule = [adapter](const Call& call) {
    return with_gil([&] {
      const nb::object declared = adapter.attr("shape_rule")(call_inputs(call, to_type), call_attributes(call));
      std::vector<TensorType> types;
      for (const nb::handle type : declared) {
        types.push_back({static_cast<DType>(nb::cast<int>(type[0])), nb::cast<Shape>(type[1])});
      }
      return types;
    });
  };
  const auto kernel = [adapter](const Call& call) {
    with_gil([&] {
      nb::list types;
      for (size_t i = 0; i < call.output_count(); ++i) types.append(to_type(call.output(i)));
      const nb::object results =
          adapter.attr("kernel")(call_inputs(call, to_copied_array), call_attributes(call), types);
      Buffers buffers(call.output_count());
      for (size_t i = 0; i < call.output_count(); ++i) copy(buffers.wrap(results[i]), call.output(i));
    });
  };
  return {shape_rule, kernel};
}

// ---- Engines ----

using Names = std::optional<std::vector<std::string>>;

Inputs to_inputs(Names names, const nb::list& arrays, Buffers& buffers) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const nb::handle array : arrays) tensors.push_back(buffers.wrap(array));
  if (!names) return tensors;
  std::vector<Inputs::Named> named;
  for (size_t i = 0; i < tensors.size(); ++i) named.emplace_back(std::move(names->at(i)), std::move(tensors[i]));
  return named;
}

nb::list run(const Engine& engine, Names names, const nb::list& arrays) {
  Buffers buffers(arrays.size());
  const Inputs inputs = to_inputs(std::move(names), arrays, buffers);
  nb::list outputs;
  for (const Tensor& tensor : without_gil([&] { return engine.run(inputs); })) outputs.append(to_array(tensor));
  return outputs;
}

ReportFormat to_format(bool json) { return json ? ReportFormat::kJson : ReportFormat::kText; }

nb::object profile(const Engine& engine, Names names, const nb::list& arrays, int runs, bool json) {
  Buffers buffers(arrays.size());
  const Inputs inputs = to_inputs(std::move(names), arrays, buffers);
  return to_text(without_gil([&] { return engine.profile(inputs, runs, to_format(json)); }));
}

nb::object summary(const Engine& engine, bool json) {
  return to_text(without_gil([&] { return engine.summary(to_format(json)); }));
}

nb::dict metadata(const Engine& engine) {
  nb::dict entries;
  for (const auto& [key, value] : engine.metadata()) entries[to_text(key)] = to_text(value);
  return entries;
}

nb::list describe(const std::vector<Port>& ports) {
  nb::list described;
  for (const Port& port : ports) {
    nb::list sizes;
    for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>())) {
      sizes.append(dimension.is_free() ? to_text(dimension.name) : nb::cast(dimension.size));
    }
    described.append(nb::make_tuple(to_text(port.name), static_cast<int>(port.dtype),
                                    port.shape ? nb::object(nb::tuple(sizes)) : nb::none()));
  }
  return described;
}

Engine load(const nb::bytes& path, const Options& options) {
  const std::filesystem::path file = to_string(path);
  return without_gil([&] { return Engine::load(file, options); });
}

Engine load_memory(nb::handle data, const Options& options) {
  Buffers buffers(1);
  const Py_buffer& view = buffers.hold(data);
  const std::span bytes(static_cast<const std::byte*>(view.buf), static_cast<size_t>(view.len));
  return without_gil([&] { return Engine::load_memory(bytes, options); });
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object raised = nb::module_::import_("stretto._errors")
                                  .attr("from_status")(static_cast<int>(error.kind()), to_text(error.what()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void define(nb::module_& module) {
  // A daemon thread may rightly hold an engine when the interpreter ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);

  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("backend", &Options::backend)
      .def_rw("precision", &Options::precision)
      .def_rw("threads", &Options::threads)
      .def_rw("inputs", &Options::inputs)
      .def_rw("outputs", &Options::outputs)
      .def_rw("shapes", &Options::shapes)
      .def_rw("plan_cache_capacity", &Options::plan_cache_capacity)
      .def_rw("disabled_rules", &Options::disabled_rules)
      .def("set_dump_directory", [](Options& self, const nb::bytes& path) { self.dump_directory = to_string(path); })
      .def("add_operator", [](Options& self, const std::string& name, nb::handle adapter) {
        self.operators[name] = to_operator(adapter);
      });

  nb::class_<Engine>(module, "Engine")
      .def("inputs", [](const Engine& self) { return describe(self.inputs()); })
      .def("outputs", [](const Engine& self) { return describe(self.outputs()); })
      .def("metadata", metadata)
      .def("clone", &Engine::clone, nb::call_guard<nb::gil_scoped_release>())
      .def("summary", summary)
      .def("run", run, "names"_a.none(), "arrays"_a)
      .def("profile", profile, "names"_a.none(), "arrays"_a, "runs"_a, "json"_a);

  module.def("load", load);
  module.def("load_memory", load_memory);
  module.def("version", [] { return to_text(version()); });
  module.def("backends", backends);
  module.def("dtype_names", [] {
    std::vector<std::string> names;
    for (int code = 0; code <= STRETTO_BOOL; ++code) names.push_back(dtype_name(static_cast<DType>(code)));
    return names;
  });
}

}  // namespace
}  // namespace stretto::python

NB_MODULE(_native, module) { stretto::python::define(module); }
