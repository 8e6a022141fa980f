// Makes the arrays and strings that the caller releases. Like Paddle's they come of `new`, on which some callers rely.
#pragma once

#include <pd_utils.h>

#include <memory>
#include <string>
#include <type_traits>

namespace stretto::paddle_c {

struct Release {
  void operator()(PD_OneDimArrayInt32* array) const { PD_OneDimArrayInt32Destroy(array); }
  void operator()(PD_OneDimArrayInt64* array) const { PD_OneDimArrayInt64Destroy(array); }
  void operator()(PD_OneDimArraySize* array) const { PD_OneDimArraySizeDestroy(array); }
  void operator()(PD_OneDimArrayCstr* array) const { PD_OneDimArrayCstrDestroy(array); }
  void operator()(PD_TwoDimArraySize* array) const { PD_TwoDimArraySizeDestroy(array); }
  void operator()(PD_IOInfo* info) const { PD_IOInfoDestroy(info); }
  void operator()(PD_IOInfos* infos) const { PD_IOInfosDestroy(infos); }
};

/// An array of what `convert` makes of each value. `data` is the member that points to its elements.
template <class Array, class Element, class Values, class Convert>
Array* make_array(Element* Array::* data, const Values& values, const Convert& convert) {
  std::unique_ptr<Array, Release> array(new Array{});
  Element*& first = (*array).*data;
  if (!values.empty()) first = new Element[values.size()];
  for (const auto& value : values) {
    first[array->size] = convert(value);
    ++array->size;
  }
  return array.release();
}

template <class Array, class Element, class Values>
Array* make_array(Element* Array::* data, const Values& values) {
  return make_array(data, values, [](auto value) { return static_cast<Element>(value); });
}

/// With its terminator.
char* copy_text(const std::string& text);
PD_Cstr* make_text(const std::string& text);

}  // namespace stretto::paddle_c
