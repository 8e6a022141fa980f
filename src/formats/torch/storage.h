// Tensors as PyTorch saves them: strided windows on flat storages.
#pragma once

#include <string>

#include "base/tensor.h"

namespace stretto::torch {

struct StoredTensor {
  /// The storage's entry in the archive. Tensors with the same one share their elements.
  std::string key;
  Blob storage;
  bool big_endian = false;
  DType dtype = DType::kF32;
  /// In elements.
  int64_t offset = 0;
  Ints shape;
  Ints strides;

  /// The elements in row-major order, which share the storage where they already lie so. Throws where the window does
  /// not fit.
  Tensor dense() const;
};

}  // namespace stretto::torch
