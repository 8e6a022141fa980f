#include "values.h"

#include <nanobind/stl/pair.h>

namespace stretto::python {
namespace {

nb::dlpack::dtype dlpack_type(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const auto code = [&] {
    switch (dtype) {
      case DType::kFloat16:
      case DType::kFloat32:
      case DType::kFloat64: return Float;
      case DType::kBFloat16: return Bfloat;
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

DType from_dlpack_type(nb::dlpack::dtype type) {
  for (int code = 0; code <= STRETTO_BOOL; ++code) {
    if (dlpack_type(static_cast<DType>(code)) == type) return static_cast<DType>(code);
  }
  throw Error(ErrorKind::kBadInput, "Stretto has no type for its elements");
}

template <class Framework>
nb::object share(const Tensor& tensor, nb::handle owner, DType as, int device_type, int device_id) {
  const Shape shape = tensor.shape();
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  nb::ndarray<Framework> array(tensor.data(), sizes.size(), sizes.data(), owner, nullptr, dlpack_type(as), device_type,
                               device_id);
  return array.cast(nb::rv_policy::reference);
}

// The stride of an axis of size 1 may be anything, and so may all those of an empty array.
bool is_contiguous(const nb::ndarray<nb::ro>& array) {
  int64_t dense = 1;
  for (size_t axis = array.ndim(); array.size() > 0 && axis-- > 0; dense *= array.shape_ptr()[axis]) {
    if (array.shape(axis) > 1 && array.stride(axis) != dense) return false;
  }
  return true;
}

}  // namespace

nb::object to_text(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (!decoded) throw nb::python_error();
  return nb::steal(decoded);
}

Buffers::~Buffers() {
  for (Py_buffer& view : views_) PyBuffer_Release(&view);
}

const Py_buffer& Buffers::hold(nb::handle object) {
  Py_buffer view;
  if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
  return views_.emplace_back(view);
}

Tensor Buffers::wrap(nb::handle coded_array) {
  const auto [code, array] = nb::cast<std::pair<int, nb::handle>>(coded_array);
  const Py_buffer& view = hold(array);
  return Tensor::wrap(static_cast<DType>(code), Shape(view.shape, view.shape + view.ndim), view.buf);
}

nb::object to_array(const Tensor& tensor) {
  auto kept = std::make_unique<Tensor>(tensor);
  const nb::capsule owner(kept.get(), [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  std::ignore = kept.release();
  const DType storage = tensor.dtype() == DType::kBFloat16 ? DType::kUInt16 : tensor.dtype();
  return nb::make_tuple(static_cast<int>(tensor.dtype()),
                        share<nb::numpy>(tensor, owner, storage, nb::device::cpu::value, 0));
}

Inputs to_inputs(Names names, const nb::list& arrays, Buffers& buffers) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const nb::handle array : arrays) {
    tensors.push_back(nb::isinstance<DeviceTensor>(array) ? nb::cast<const DeviceTensor&>(array).tensor
                                                          : buffers.wrap(array));
  }
  if (!names) return tensors;
  std::vector<Inputs::Named> named;
  for (size_t i = 0; i < tensors.size(); ++i) named.emplace_back(std::move(names->at(i)), std::move(tensors[i]));
  return named;
}

DeviceTensor from_dlpack(const Engine& engine, nb::handle capsule) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) {
    throw Error(ErrorKind::kBadInput, "its __dlpack__ gave no DLPack capsule");
  }
  if (!is_contiguous(array)) throw Error(ErrorKind::kBadInput, "it is on a device, and so must be contiguous");
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return {engine.wrap_device(from_dlpack_type(array.dtype()), shape, array.data()), array};
}

nb::object to_dlpack(const Tensor& tensor, nb::handle owner, int device_type, int device_id) {
  return share<nb::array_api>(tensor, owner, tensor.dtype(), device_type, device_id);
}

}  // namespace stretto::python
