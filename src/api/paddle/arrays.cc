#include "api/paddle/arrays.h"

#include <cstring>

namespace stretto::paddle_c {
namespace {

template <class Array>
void destroy(Array* array) {
  if (array != nullptr) delete[] array->data;
  delete array;
}

template <class Array, class Element>
void destroy_nested(Array* array, Element* Array::* data, void (*destroy_element)(Element)) {
  if (array == nullptr) return;
  for (size_t i = 0; i < array->size; ++i) destroy_element((array->*data)[i]);
  delete[] (array->*data);
  delete array;
}

void destroy_text(char* text) { delete[] text; }

}  // namespace

char* copy_text(const std::string& text) {
  return static_cast<char*>(std::memcpy(new char[text.size() + 1], text.c_str(), text.size() + 1));
}

PD_Cstr* make_text(const std::string& text) {
  return text.empty() ? new PD_Cstr{} : new PD_Cstr{text.size() + 1, copy_text(text)};
}

}  // namespace stretto::paddle_c

using namespace stretto::paddle_c;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

void PD_OneDimArrayInt32Destroy(PD_OneDimArrayInt32* array) { destroy(array); }
void PD_OneDimArrayInt64Destroy(PD_OneDimArrayInt64* array) { destroy(array); }
void PD_OneDimArraySizeDestroy(PD_OneDimArraySize* array) { destroy(array); }
void PD_CstrDestroy(PD_Cstr* text) { destroy(text); }

void PD_OneDimArrayCstrDestroy(PD_OneDimArrayCstr* array) {
  destroy_nested(array, &PD_OneDimArrayCstr::data, destroy_text);
}

void PD_TwoDimArraySizeDestroy(PD_TwoDimArraySize* array) {
  destroy_nested(array, &PD_TwoDimArraySize::data, PD_OneDimArraySizeDestroy);
}

void PD_IOInfoDestroy(PD_IOInfo* info) {
  if (info == nullptr) return;
  PD_CstrDestroy(info->name);
  PD_OneDimArrayInt64Destroy(info->shape);
  delete info;
}

void PD_IOInfosDestroy(PD_IOInfos* infos) { destroy_nested(infos, &PD_IOInfos::io_info, PD_IOInfoDestroy); }
