#include "formats/tensorflow/item.h"

#include "base/error.h"
#include "base/overloaded.h"

namespace stretto::tensorflow {
namespace {

std::vector<Value**> places_in(Items& items) {
  std::vector<Value**> places;
  for (Item& item : items) {
    if (auto* tensor = std::get_if<Value*>(&item)) places.push_back(tensor);
    if (auto* number = std::get_if<Complex>(&item)) places.insert(places.end(), {&number->real, &number->imaginary});
    if (auto* list = std::get_if<TensorList>(&item)) places.insert(places.end(), {&list->stacked, &list->sizes});
  }
  std::erase_if(places, [](Value* const* place) { return *place == nullptr; });
  return places;
}

}  // namespace

Value* expect_tensor(const Item& item, std::string_view what) {
  if (const auto* tensor = std::get_if<Value*>(&item)) return *tensor;
  const Overloaded describe{[](const Opaque& opaque) { return opaque.what; },
                            [](const Complex&) -> std::string_view { return "complex"; },
                            [](const TensorList&) -> std::string_view { return "a list"; },
                            [](const auto&) -> std::string_view { return "a handle"; }};
  throw unsupported("{} is {}, where only a tensor of real numbers is supported", what, std::visit(describe, item));
}

Values tensors_in(Items items) {
  Values tensors;
  for (Value* const* place : places_in(items)) tensors.push_back(*place);
  return tensors;
}

Items with_tensors(Items items, std::span<Value* const> tensors) {
  const std::vector<Value**> places = places_in(items);
  if (places.size() != tensors.size()) throw invalid("a value is of one kind on one path, and of another on the other");
  for (size_t i = 0; i < places.size(); ++i) *places[i] = tensors[i];
  return items;
}

Items capture_items(const Items& items, const Capture& capture) {
  Items inner = items;
  for (Value** place : places_in(inner)) *place = capture ? capture(*place) : *place;
  return inner;
}

}  // namespace stretto::tensorflow
