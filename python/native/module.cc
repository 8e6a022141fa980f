// stretto._native: the C++ interface for the Python package, which checks and converts values before they get here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "operators.h"
#include "quantization.h"
#include "signals.h"
#include "values.h"

namespace stretto::python {
namespace {

using namespace nb::literals;

std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::list run(const Engine& engine, Names names, const nb::list& arrays, std::optional<int64_t> timeout_ms) {
  Buffers buffers(arrays.size());
  const Inputs inputs = to_inputs(std::move(names), arrays, buffers);
  nb::list outputs;
  for (const Tensor& tensor : without_gil([&] { return engine.run(inputs, Engine::Timeout(timeout_ms)); })) {
    outputs.append(tensor.device().empty() ? to_array(tensor) : nb::cast(DeviceTensor{tensor}));
  }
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
                                    port.shape ? nb::object(nb::tuple(sizes)) : nb::none(), port.typed));
  }
  return described;
}

nb::list warnings(const Engine& engine) {
  nb::list texts;
  for (const std::string& text : without_gil([&] { return engine.warnings(); })) texts.append(to_text(text));
  return texts;
}

nb::dict list_devices() {
  nb::dict described;
  for (const auto& [name, description] : without_gil(devices)) described[to_text(name)] = to_text(description);
  return described;
}

DeviceTensor to_device(const Engine& engine, nb::handle coded_array) {
  Buffers buffers(1);
  const Tensor tensor = buffers.wrap(coded_array);
  return {without_gil([&] { return engine.to_device(tensor); })};
}

// Python names a stream by its address.
void* to_stream(uintptr_t address) { return std::bit_cast<void*>(address); }

void set_stream(const Engine& engine, std::optional<uintptr_t> stream) {
  engine.set_stream(stream ? std::optional(to_stream(*stream)) : std::nullopt);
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

// The options keep the object alive, and bytes never move.
void set_params_content(Options& options, const nb::bytes& content) {
  options.params_content = std::as_bytes(std::span(content.c_str(), content.size()));
}

void save(const Engine& engine, const nb::bytes& path) {
  const std::filesystem::path file = to_string(path);
  without_gil([&] { engine.save(file); });
}

void export_onnx(const Engine& engine, const nb::bytes& path) {
  const std::filesystem::path file = to_string(path);
  without_gil([&] { engine.export_onnx(file); });
}

// The package holds the callback, so that the library keeps nothing of an interpreter that has ended.
void deliver_log(LogLevel level, std::string_view message) {
  const nb::gil_scoped_acquire acquire;
  try {
    nb::module_::import_("stretto._log").attr("deliver")(static_cast<int>(level), to_text(message));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("Stretto's log callback");
  }
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInterrupted && raise_from_handler()) return;
    const nb::object raised = nb::module_::import_("stretto._errors")
                                  .attr("from_status")(static_cast<int>(error.kind()), to_text(error.what()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void define_options(nb::module_& module) {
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
      .def_rw("signature", &Options::signature)
      .def_rw("typical_shapes", &Options::typical_shapes)
      .def_rw("tune", &Options::tune)
      .def_rw("workspace_limit", &Options::workspace_limit)
      .def_rw("lod_outputs", &Options::lod_outputs)
      .def_rw("keep_f32", &Options::keep_f32)
      .def_rw("weights", &Options::weights)
      .def_rw("limits", &Options::limits)
      .def("set_ranges", [](Options& self, const nb::bytes& path) { self.ranges = to_string(path); })
      .def("set_params", [](Options& self, const nb::bytes& path) { self.params = to_string(path); })
      .def("set_params_content", set_params_content, nb::keep_alive<1, 2>())
      .def("set_dump_directory", [](Options& self, const nb::bytes& path) { self.dump_directory = to_string(path); })
      .def("add_operator", [](Options& self, const std::string& name, nb::handle adapter) {
        self.operators[name] = to_operator(adapter);
      });
}

void define_engine(nb::module_& module) {
  constexpr nb::call_guard<nb::gil_scoped_release> kWithoutGil;
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def("code", [](const DeviceTensor& self) { return static_cast<int>(self.tensor.dtype()); })
      .def("shape", [](const DeviceTensor& self) { return self.tensor.shape(); })
      .def("device", [](const DeviceTensor& self) { return self.tensor.device(); })
      .def("to_host",
           [](const DeviceTensor& self) { return to_array(without_gil([&] { return self.tensor.to_host(); })); })
      .def("to_dlpack", [](const DeviceTensor& self, nb::handle owner, int type, int id) {
        return to_dlpack(self.tensor, owner, type, id);
      });

  nb::class_<Engine>(module, "Engine", nb::is_weak_referenceable())
      .def("inputs", [](const Engine& self) { return describe(without_gil([&] { return self.inputs(); })); })
      .def("outputs", [](const Engine& self) { return describe(without_gil([&] { return self.outputs(); })); })
      .def("metadata", metadata)
      .def("warnings", warnings)
      .def("clone", &Engine::clone, kWithoutGil)
      .def("reset", &Engine::reset, kWithoutGil)
      .def("save", save)
      .def("export", export_onnx)
      .def("release_memory", &Engine::release_memory, kWithoutGil)
      .def("summary", summary)
      .def("run", run, "names"_a.none(), "arrays"_a, "timeout_ms"_a.none())
      .def("cancel", &Engine::cancel)
      .def("profile", profile, "names"_a.none(), "arrays"_a, "runs"_a, "json"_a)
      .def("device", &Engine::device)
      .def("to_device", to_device)
      .def("from_dlpack", from_dlpack)
      .def("set_stream", set_stream, "stream"_a.none(), kWithoutGil)
      .def(
          "wait_for_stream", [](const Engine& self, uintptr_t stream) { self.wait_for_stream(to_stream(stream)); },
          kWithoutGil);
}

void define_stop_flag(nb::module_& module) {
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def("set", [](StopFlag& self) { self.is_set = true; })
      .def("watch", [](const StopFlag& self, nb::handle work) {
        const StopScope scope(self);
        return work();
      });
}

void define(nb::module_& module) {
  // A daemon thread may rightly hold an engine when the interpreter ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  watch_signals();
  define_options(module);
  define_engine(module);
  define_stop_flag(module);
  define_quantization(module);

  module.def("devices", list_devices);
  module.def("load", load);
  module.def("load_memory", load_memory);
  module.def("version", [] { return to_text(version()); });
  module.def("backends", backends);
  module.def("rules", rules);
  module.def("set_log_level", [](int level) { set_log_level(static_cast<LogLevel>(level)); });
  module.def("redirect_log", [](bool wanted) { set_log_callback(wanted ? deliver_log : nullptr); });
  module.def("dtype_names", [] {
    std::vector<std::string> names;
    for (int code = 0; code <= STRETTO_BOOL; ++code) names.push_back(dtype_name(static_cast<DType>(code)));
    return names;
  });
}

}  // namespace
}  // namespace stretto::python

NB_MODULE(_native, module) { stretto::python::define(module); }
