// A dense row-major array of known shape. Copies share their elements.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/ints.h"
#include "base/memory.h"

namespace stretto {

/// The bytes that a tensor takes. Throws for a negative size, or on overflow.
int64_t byte_size(DType dtype, IntSpan shape);

class Tensor {
 public:
  /// No tensor at all: an optional input that is absent.
  Tensor() = default;
  /// Allocates, and leaves the elements uninitialised.
  Tensor(DType dtype, Ints shape);
  /// Shares read-only bytes of exactly the right length. They may be misaligned.
  Tensor(DType dtype, Ints shape, const Blob& bytes);

  static Tensor zeros(DType dtype, Ints shape);
  /// A view of memory that the caller keeps alive.
  static Tensor borrow(DType dtype, Ints shape, const void* data);
  /// A tensor in a device's memory. Host code may pass its address along, but must not read through it.
  static Tensor on_device(DType dtype, Ints shape, std::shared_ptr<std::byte> data);
  /// Converts `values` to `dtype`. T is float, double, int64_t or uint64_t.
  template <typename T>
  static Tensor of(DType dtype, Ints shape, const std::vector<T>& values) {
    Tensor tensor(dtype, std::move(shape));
    tensor.assign(values);
    return tensor;
  }

  explicit operator bool() const { return count_ >= 0; }
  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  int64_t rank() const { return std::ssize(shape_); }
  int64_t count() const { return count_; }
  int64_t byte_size() const { return count_ * size_of(dtype_); }

  bool is_on_device() const { return on_device_; }
  const std::byte* bytes() const { return data_.get(); }
  /// Only for whoever made the tensor and has yet to hand it on.
  std::byte* mutable_bytes() const { return data_.get(); }

  /// The elements converted to T, which is float, double, int64_t or uint64_t. Any alignment will do.
  template <typename T>
  std::vector<T> to_vector() const;
  /// Overwrites the elements with as many converted values.
  template <typename T>
  void assign(const std::vector<T>& values) const;

  /// The same elements under another shape.
  Tensor reshaped(Ints shape) const;
  /// This tensor if its elements are aligned for their type, and otherwise a copy.
  Tensor aligned() const;
  Tensor copy() const;
  /// For weights that have been copied into another form. See Blob::evict.
  void evict() const;

  /// Equal in type, shape and every bit.
  bool operator==(const Tensor& other) const;

 private:
  Tensor(DType dtype, Ints shape, std::shared_ptr<std::byte> data);

  DType dtype_ = DType::kF32;
  bool on_device_ = false;
  Ints shape_;
  int64_t count_ = -1;
  std::shared_ptr<std::byte> data_;
};

/// "float32 [1, 3]".
std::string describe(const Tensor& tensor);

}  // namespace stretto
