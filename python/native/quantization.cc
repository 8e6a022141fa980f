#include "quantization.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace stretto::python {
namespace {

// `next_batch()` gives the names and the arrays of a batch, or None.
Engine quantize(const Engine& engine, nb::handle next_batch, Calibration calibration, nb::handle progress) {
  // These keep the latest batch alive.
  nb::object batch;
  std::optional<Buffers> buffers;
  const BatchSource source = [&]() -> std::optional<Inputs> {
    const nb::gil_scoped_acquire acquire;
    buffers.reset();
    batch = next_batch();
    if (batch.is_none()) return std::nullopt;
    auto [names, arrays] = nb::cast<std::pair<Names, nb::list>>(batch);
    return to_inputs(std::move(names), arrays, buffers.emplace(arrays.size()));
  };
  calibration.progress = [progress](std::string_view stage, size_t done, size_t total) {
    const nb::gil_scoped_acquire acquire;
    progress(to_text(stage), done, total);
  };
  return without_gil([&] { return engine.quantize(source, calibration); });
}

}  // namespace

void define_quantization(nb::module_& module) {
  nb::class_<Calibration>(module, "Calibration")
      .def(nb::init<>())
      .def_rw("method", &Calibration::method)
      .def_rw("percentile", &Calibration::percentile)
      .def_rw("max_error", &Calibration::max_error)
      .def("save_ranges", [](Calibration& self, const nb::bytes& path) {
        self.save_ranges = std::string_view(path.c_str(), path.size());
      });
  module.def("quantize", quantize);
  module.def("quantization_report", [](const Engine& engine, bool json) {
    return to_text(engine.quantization_report(json ? ReportFormat::kJson : ReportFormat::kText));
  });
}

}  // namespace stretto::python
