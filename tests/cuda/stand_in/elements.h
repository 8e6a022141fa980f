// Numbers in the stand-in device's memory, and a way to the real library that a stand-in hides.
#pragma once

#include <cstring>

#include "base/dtype.h"
#include "base/dynamic_library.h"
#include "cuda/stand_in/machine.h"

namespace stand_in {

/// Every access is checked against the allocation.
struct Elements {
  const void* address;
  stretto::DType dtype;

  double get(int64_t index) const {
    return stretto::with_type(dtype, [&]<typename T>(T value) {
      std::memcpy(static_cast<void*>(&value), at(index), sizeof value);
      return stretto::convert<double>(value);
    });
  }

  void set(int64_t index, double number) const {
    stretto::with_type(dtype, [&]<typename T>(T value) {
      value = stretto::convert<T>(number);
      std::memcpy(at(index), &value, sizeof value);
    });
  }

  std::byte* at(int64_t index) const {
    const int64_t size = stretto::size_of(dtype);
    return device_bytes(address, (index + 1) * size) + (index * size);
  }
};

}  // namespace stand_in

/// The function of that name in the library at STRETTO_REAL_LIBRARY.
#define STRETTO_REAL(function)                                                                                    \
  [] {                                                                                                            \
    static auto* const kReal = stretto::DynamicLibrary(STRETTO_REAL_LIBRARY).find<decltype(function)>(#function); \
    return kReal;                                                                                                 \
  }()
