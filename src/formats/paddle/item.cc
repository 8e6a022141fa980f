#include "formats/paddle/item.h"

#include "base/error.h"
#include "base/overloaded.h"

namespace stretto::paddle {

Value* expect_tensor(const Item& item, std::string_view what) {
  if (const auto* dense = std::get_if<Dense>(&item)) return dense->value;
  if (std::holds_alternative<Nothing>(item)) throw invalid("{} has no value", what);
  throw invalid("{} holds several tensors, where one is expected", what);
}

Item capture_item(Item item, const Capture& capture) {
  const auto capture_all = [&](Values& tensors) {
    for (Value*& tensor : tensors) tensor = capture(tensor);
  };
  std::visit(
      Overloaded{[](Nothing) {}, [&](Dense& dense) { dense = {capture(dense.value), capture(dense.lod)}; }, capture_all,
                 [&](Array& array) {
                   capture_all(array.tensors);
                   if (array.packed) array.packed = {capture(array.packed->elements), capture(array.packed->shapes)};
                 }},
      item);
  return item;
}

}  // namespace stretto::paddle
