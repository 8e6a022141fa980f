#include "formats/torch/storage.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace stretto::torch {
namespace {

// Strides of 0 let a few bytes stand for a tensor of any size.
constexpr int64_t kMaxGrowthBytes = int64_t{1} << 30;

void check_window(const StoredTensor& stored) {
  const auto is_negative = [](int64_t value) { return value < 0; };
  if (stored.strides.size() != stored.shape.size() || stored.offset < 0 ||
      std::ranges::any_of(stored.strides, is_negative)) {
    throw invalid("a tensor of shape {} has strides {} and offset {}", to_string(stored.shape),
                  to_string(stored.strides), stored.offset);
  }
  int64_t last = stored.offset;
  for (size_t i = 0; i < stored.shape.size(); ++i) {
    last = checked_add(last, checked_mul(stored.shape[i] - 1, stored.strides[i]));
  }
  if (last >= std::ssize(stored.storage.bytes()) / size_of(stored.dtype)) {
    throw invalid("a tensor of shape {} reaches past the {} bytes of {}", to_string(stored.shape),
                  stored.storage.size(), quote(stored.key));
  }
}

bool is_row_major(const StoredTensor& stored) {
  const Ints dense = dense_strides(stored.shape);
  for (size_t i = 0; i < dense.size(); ++i) {
    if (stored.shape[i] != 1 && stored.strides[i] != dense[i]) return false;
  }
  return true;
}

Tensor gather(const StoredTensor& stored) {
  Tensor result(stored.dtype, stored.shape);
  const int64_t width = size_of(stored.dtype);
  Ints index(stored.shape.size());
  int64_t source = stored.offset;
  for (int64_t i = 0; i < result.count(); ++i) {
    std::byte* element = result.mutable_bytes() + (i * width);
    std::memcpy(element, stored.storage.bytes().data() + (source * width), width);
    if (stored.big_endian) std::reverse(element, element + width);
    if (stored.dtype == DType::kBool) *element = std::byte{*element != std::byte{0}};
    for (size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < stored.shape[axis]) {
        source += stored.strides[axis];
        break;
      }
      source -= (stored.shape[axis] - 1) * stored.strides[axis];
      index[axis] = 0;
    }
  }
  return result;
}

}  // namespace

Tensor StoredTensor::dense() const {
  const int64_t bytes = byte_size(dtype, shape);
  if (bytes == 0) return {dtype, shape};
  check_window(*this);
  // A byte other than 0 or 1 is no bool in C++, so those are always copied.
  if (is_row_major(*this) && !big_endian && dtype != DType::kBool) {
    return {dtype, shape, storage.slice(offset * size_of(dtype), bytes)};
  }
  if (bytes - std::ssize(storage.bytes()) > kMaxGrowthBytes) {
    throw over_limit("a tensor of shape {} repeats the few elements of {} too often", to_string(shape), quote(key));
  }
  return gather(*this);
}

}  // namespace stretto::torch
