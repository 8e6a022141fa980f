// Text and arrays on their way between Python and the library.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stretto/stretto.hpp>

namespace stretto::python {

namespace nb = nanobind;

// Every call into an engine lets go of the interpreter lock, since it may wait for an operator written in Python.
template <class Function>
auto without_gil(Function function) {
  const nb::gil_scoped_release release;
  return function();
}

// Names come from model files, and need not be valid UTF-8.
nb::object to_text(std::string_view text);

// Holds the memory of C-contiguous Python objects in place.
class Buffers {
 public:
  explicit Buffers(size_t capacity) { views_.reserve(capacity); }
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;
  ~Buffers();

  const Py_buffer& hold(nb::handle object);
  Tensor wrap(nb::handle coded_array);

 private:
  std::vector<Py_buffer> views_;
};

// Arrays on the host cross as (dtype code, array), since NumPy has no bfloat16 of its own. This one shares the tensor's
// memory and keeps it alive.
nb::object to_array(const Tensor& tensor);

struct DeviceTensor {
  Tensor tensor;
  nb::ndarray<nb::ro> lender;  // keeps another library's memory alive
};

using Names = std::optional<std::vector<std::string>>;

// Each of `arrays` is a coded array or a DeviceTensor. Without names they are in the model's order.
Inputs to_inputs(Names names, const nb::list& arrays, Buffers& buffers);

// Takes over a DLPack capsule whose memory lies on the engine's device.
DeviceTensor from_dlpack(const Engine& engine, nb::handle capsule);
// An object with __dlpack__, which shares the tensor's memory and keeps `owner` alive.
nb::object to_dlpack(const Tensor& tensor, nb::handle owner, int device_type, int device_id);

}  // namespace stretto::python
