#include "api/paddle/slot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "api/paddle/failures.h"

namespace stretto::paddle_c {

PD_DataType to_paddle(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return PD_DATA_FLOAT32;
    case DType::kInt32: return PD_DATA_INT32;
    case DType::kInt64: return PD_DATA_INT64;
    case DType::kBool:
    case DType::kUInt8: return PD_DATA_UINT8;
    case DType::kInt8: return PD_DATA_INT8;
    default: return PD_DATA_UNK;
  }
}

Shape declared_shape(const Port& port) {
  Shape shape;
  for (const Dimension& axis : port.shape.value_or(std::vector<Dimension>())) shape.push_back(axis.size);
  return shape;
}

void Slot::reshape(Shape shape) {
  if (!is_input_) fail("\"{}\" is an output, which cannot be reshaped", name());
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail("the shape [{}] for \"{}\" has a negative size", fmt::join(shape, ", "), name());
  }
  shape_ = std::move(shape);
}

size_t Slot::bytes_for(DType dtype) const {
  if (!shape_)
    fail("\"{}\" has no shape yet; {}", name(), is_input_ ? "call PD_TensorReshape first" : "run the predictor first");
  int64_t bytes = static_cast<int64_t>(dtype_size(dtype));
  for (const int64_t size : *shape_) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) fail("the shape of \"{}\" is too large", name());
  }
  return bytes;
}

Tensor Slot::view(DType dtype) const {
  if (bytes_for(dtype) > memory_.byte_size()) fail("\"{}\" has not been given its elements", name());
  if (memory_.device().empty()) return Tensor::wrap(dtype, *shape_, memory_.data());
  const std::shared_ptr<const Engine> engine = engine_.lock();
  if (!engine) fail("\"{}\" lies on the device of a predictor that has been destroyed", name());
  return engine->wrap_device(dtype, *shape_, memory_.data());
}

Tensor Slot::writable(DType dtype, bool on_device) {
  const size_t bytes = bytes_for(dtype);
  if (!memory_ || bytes > memory_.byte_size() || on_device == memory_.device().empty()) {
    const std::shared_ptr<const Engine> engine = engine_.lock();
    if (on_device && (!engine || engine->device().empty())) fail("the predictor of \"{}\" has no GPU", name());
    const Tensor zeros = Tensor::zeros(dtype, *shape_);
    memory_ = on_device ? engine->to_device(zeros) : zeros;
  }
  dtype_ = dtype;
  return view(dtype);
}

Tensor Slot::readable(DType dtype) const {
  if (to_paddle(dtype) != to_paddle(dtype_))
    fail("\"{}\" holds {}, not {}", name(), dtype_name(dtype_), dtype_name(dtype));
  return view(dtype);
}

Tensor Slot::argument() const {
  Tensor given = view(dtype_);
  if (port_.dtype != DType::kBool || dtype_ != DType::kUInt8) return given;
  given = given.to_host();
  Tensor truths = Tensor::zeros(DType::kBool, *shape_);
  std::ranges::transform(given.values<uint8_t>(), truths.values<bool>().begin(), [](uint8_t x) { return x != 0; });
  return truths;
}

void Slot::store(const Tensor& result) {
  const bool on_host = memory_.device().empty() && result.device().empty();
  if (on_host && result.size() > 0 && result.byte_size() == memory_.byte_size()) {
    std::memcpy(memory_.data(), result.data(), result.byte_size());
  } else {
    memory_ = result;
  }
  dtype_ = result.dtype();
  shape_ = result.shape();
}

void Slot::clear() {
  shape_.reset();
  lod.clear();
}

}  // namespace stretto::paddle_c
