// The functions on handles to inputs and outputs.
#include <algorithm>

#include "api/paddle/arrays.h"
#include "api/paddle/failures.h"
#include "api/paddle/slot.h"

namespace stretto::paddle_c {
namespace {

Slot& slot_of(PD_Tensor* tensor) { return *required(tensor, "the tensor")->slot; }

int32_t narrowed(int64_t size) {
  if (size > INT32_MAX) fail("the size {} is too large for this interface", size);
  return static_cast<int32_t>(size);
}

// In each of these, `function` is the caller's name.

template <class T>
T* mutable_data(PD_Tensor* tensor, PD_PlaceType place, const char* function = __builtin_FUNCTION()) {
  const auto reserve = [&] {
    if (place != PD_PLACE_CPU && place != PD_PLACE_GPU) fail("place {} is neither the CPU nor the GPU", place);
    return static_cast<T*>(slot_of(tensor).writable(dtype_of<T>(), place == PD_PLACE_GPU).data());
  };
  return guarded(reserve, function);
}

template <class T>
T* data_of(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size, const char* function = __builtin_FUNCTION()) {
  const auto find = [&] {
    *required(place, "the place") = PD_PLACE_UNK;
    *required(size, "the size") = 0;
    const Tensor held = slot_of(tensor).readable(dtype_of<T>());
    *size = narrowed(static_cast<int64_t>(held.size()));
    *place = held.device().empty() ? PD_PLACE_CPU : PD_PLACE_GPU;
    return held.size() > 0 ? static_cast<T*>(held.data()) : nullptr;
  };
  return guarded(find, function);
}

template <class T>
void copy_in(PD_Tensor* tensor, const T* data, const char* function = __builtin_FUNCTION()) {
  const auto copy = [&] {
    const Tensor to = slot_of(tensor).writable(dtype_of<T>(), /*on_device=*/false);
    std::ranges::copy(elements(data, to.size(), "the data"), static_cast<T*>(to.data()));
  };
  guarded(copy, function);
}

template <class T>
void copy_out(PD_Tensor* tensor, T* data, const char* function = __builtin_FUNCTION()) {
  const auto copy = [&] {
    const Tensor from = slot_of(tensor).readable(dtype_of<T>()).to_host();
    std::ranges::copy(from.values<T>(), elements(data, from.size(), "the data").begin());
  };
  guarded(copy, function);
}

}  // namespace
}  // namespace stretto::paddle_c

using namespace stretto::paddle_c;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

void PD_TensorDestroy(PD_Tensor* tensor) { delete tensor; }

const char* PD_TensorGetName(PD_Tensor* tensor) {
  return guarded([&] { return slot_of(tensor).name().c_str(); });
}

PD_DataType PD_TensorGetDataType(PD_Tensor* tensor) {
  PD_DataType type = PD_DATA_UNK;
  guarded([&] { type = to_paddle(slot_of(tensor).dtype()); });
  return type;
}

void PD_TensorReshape(PD_Tensor* tensor, size_t rank, int32_t* shape) {
  guarded([&] {
    const std::span sizes = elements(shape, rank, "the shape");
    slot_of(tensor).reshape({sizes.begin(), sizes.end()});
  });
}

PD_OneDimArrayInt32* PD_TensorGetShape(PD_Tensor* tensor) {
  return guarded([&] { return make_array(&PD_OneDimArrayInt32::data, slot_of(tensor).shape(), narrowed); });
}

void PD_TensorSetLod(PD_Tensor* tensor, PD_TwoDimArraySize* lod) {
  guarded([&] {
    Lod levels;
    for (const PD_OneDimArraySize* level :
         lod != nullptr ? elements(lod->data, lod->size, "the LoD's data") : std::span<PD_OneDimArraySize*>()) {
      required(level, "a level");
      const std::span offsets = elements(level->data, level->size, "a level's data");
      levels.emplace_back(offsets.begin(), offsets.end());
    }
    slot_of(tensor).lod = std::move(levels);
  });
}

PD_TwoDimArraySize* PD_TensorGetLod(PD_Tensor* tensor) {
  const auto level = [](const std::vector<size_t>& offsets) { return make_array(&PD_OneDimArraySize::data, offsets); };
  return guarded([&] { return make_array(&PD_TwoDimArraySize::data, slot_of(tensor).lod, level); });
}

float* PD_TensorMutableDataFloat(PD_Tensor* tensor, PD_PlaceType place) { return mutable_data<float>(tensor, place); }
int64_t* PD_TensorMutableDataInt64(PD_Tensor* tensor, PD_PlaceType place) {
  return mutable_data<int64_t>(tensor, place);
}
int32_t* PD_TensorMutableDataInt32(PD_Tensor* tensor, PD_PlaceType place) {
  return mutable_data<int32_t>(tensor, place);
}
uint8_t* PD_TensorMutableDataUint8(PD_Tensor* tensor, PD_PlaceType place) {
  return mutable_data<uint8_t>(tensor, place);
}
int8_t* PD_TensorMutableDataInt8(PD_Tensor* tensor, PD_PlaceType place) { return mutable_data<int8_t>(tensor, place); }

float* PD_TensorDataFloat(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size) {
  return data_of<float>(tensor, place, size);
}
int64_t* PD_TensorDataInt64(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size) {
  return data_of<int64_t>(tensor, place, size);
}
int32_t* PD_TensorDataInt32(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size) {
  return data_of<int32_t>(tensor, place, size);
}
uint8_t* PD_TensorDataUint8(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size) {
  return data_of<uint8_t>(tensor, place, size);
}
int8_t* PD_TensorDataInt8(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size) {
  return data_of<int8_t>(tensor, place, size);
}

void PD_TensorCopyFromCpuFloat(PD_Tensor* tensor, const float* data) { copy_in(tensor, data); }
void PD_TensorCopyFromCpuInt64(PD_Tensor* tensor, const int64_t* data) { copy_in(tensor, data); }
void PD_TensorCopyFromCpuInt32(PD_Tensor* tensor, const int32_t* data) { copy_in(tensor, data); }
void PD_TensorCopyFromCpuUint8(PD_Tensor* tensor, const uint8_t* data) { copy_in(tensor, data); }
void PD_TensorCopyFromCpuInt8(PD_Tensor* tensor, const int8_t* data) { copy_in(tensor, data); }

void PD_TensorCopyToCpuFloat(PD_Tensor* tensor, float* data) { copy_out(tensor, data); }
void PD_TensorCopyToCpuInt64(PD_Tensor* tensor, int64_t* data) { copy_out(tensor, data); }
void PD_TensorCopyToCpuInt32(PD_Tensor* tensor, int32_t* data) { copy_out(tensor, data); }
void PD_TensorCopyToCpuUint8(PD_Tensor* tensor, uint8_t* data) { copy_out(tensor, data); }
void PD_TensorCopyToCpuInt8(PD_Tensor* tensor, int8_t* data) { copy_out(tensor, data); }
