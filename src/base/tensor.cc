#include "base/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace stretto {

int64_t byte_size(DType dtype, IntSpan shape) {
  // An empty tensor's other sizes are checked too, so that no product of its sizes can overflow later.
  int64_t bytes = size_of(dtype);
  for (const int64_t size : shape) {
    if (size < 0) throw invalid("the shape {} has a negative size", to_string(shape));
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      throw over_limit("a tensor of shape {} is too large", to_string(shape));
    }
  }
  return contains(shape, 0) ? 0 : bytes;
}

Tensor::Tensor(DType dtype, Ints shape, std::shared_ptr<std::byte> data)
    : dtype_(dtype),
      shape_(std::move(shape)),
      count_(stretto::byte_size(dtype, shape_) / size_of(dtype)),
      data_(std::move(data)) {}

Tensor::Tensor(DType dtype, Ints shape) : Tensor(dtype, std::move(shape), std::shared_ptr<std::byte>()) {
  data_ = allocate(byte_size());
}

Tensor::Tensor(DType dtype, Ints shape, const Blob& bytes)
    : Tensor(dtype, std::move(shape), std::const_pointer_cast<std::byte>(bytes.data())) {
  if (byte_size() != std::ssize(bytes.bytes())) {
    throw invalid("{} takes {} bytes, but {} are stored", describe(*this), byte_size(), bytes.size());
  }
}

Tensor Tensor::zeros(DType dtype, Ints shape) {
  Tensor tensor(dtype, std::move(shape));
  std::fill_n(tensor.mutable_bytes(), tensor.byte_size(), std::byte{0});
  return tensor;
}

Tensor Tensor::on_device(DType dtype, Ints shape, std::shared_ptr<std::byte> data) {
  Tensor tensor(dtype, std::move(shape), std::move(data));
  tensor.on_device_ = true;
  return tensor;
}

Tensor Tensor::borrow(DType dtype, Ints shape, const void* data) {
  auto* bytes = static_cast<std::byte*>(const_cast<void*>(data));
  return {dtype, std::move(shape), std::shared_ptr<std::byte>(std::shared_ptr<void>(), bytes)};
}

template <typename T>
std::vector<T> Tensor::to_vector() const {
  std::vector<T> values(count_);
  with_type(dtype_, [&]<typename Element>(Element) {
    // A file may hold any byte where a bool belongs.
    using Stored = std::conditional_t<std::is_same_v<Element, bool>, uint8_t, Element>;
    for (int64_t i = 0; i < count_; ++i) {
      Stored stored;
      std::memcpy(static_cast<void*>(&stored), bytes() + (i * sizeof stored), sizeof stored);
      values[i] = convert<T>(convert<Element>(stored));
    }
  });
  return values;
}

template <typename T>
void Tensor::assign(const std::vector<T>& values) const {
  if (std::ssize(values) != count_) throw invalid("{} cannot hold {} values", describe(*this), values.size());
  with_type(dtype_, [&]<typename Element>(Element) {
    std::ranges::transform(values, reinterpret_cast<Element*>(mutable_bytes()),
                           [](T value) { return convert<Element>(value); });
  });
}

template std::vector<float> Tensor::to_vector() const;
template std::vector<double> Tensor::to_vector() const;
template std::vector<int64_t> Tensor::to_vector() const;
template std::vector<uint64_t> Tensor::to_vector() const;
template void Tensor::assign(const std::vector<float>&) const;
template void Tensor::assign(const std::vector<double>&) const;
template void Tensor::assign(const std::vector<int64_t>&) const;
template void Tensor::assign(const std::vector<uint64_t>&) const;

Tensor Tensor::reshaped(Ints shape) const {
  Tensor result(dtype_, std::move(shape), data_);
  if (result.count_ != count_) throw invalid("cannot reshape {} to {}", to_string(shape_), to_string(result.shape_));
  result.on_device_ = on_device_;
  return result;
}

Tensor Tensor::aligned() const { return reinterpret_cast<uintptr_t>(bytes()) % size_of(dtype_) == 0 ? *this : copy(); }

Tensor Tensor::copy() const {
  Tensor result(dtype_, shape_);
  std::copy_n(bytes(), byte_size(), result.mutable_bytes());
  return result;
}

void Tensor::evict() const { Blob(data_, std::max<int64_t>(byte_size(), 0)).evict(); }

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_ || count_ != other.count_) return false;
  return count_ <= 0 || bytes() == other.bytes() || std::memcmp(bytes(), other.bytes(), byte_size()) == 0;
}

std::string describe(const Tensor& tensor) {
  return fmt::format("{} {}", name(tensor.dtype()), to_string(tensor.shape()));
}

}  // namespace stretto
