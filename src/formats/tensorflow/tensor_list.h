// Reading and writing the lists that TensorLists and TensorArrays become. Indices are integer tensors.
#pragma once

#include "formats/tensorflow/item.h"

namespace stretto::tensorflow {

/// The rows of x as a list that is otherwise like the given one.
TensorList with_rows(TensorList list, Value* x);
/// The list in a form that can also hold elements of these sizes, of which -1 stands for any.
TensorList widened(Builder& b, TensorList list, const Shape& element);
/// Cut, or lengthened with elements that were never written.
TensorList resized(Builder& b, TensorList list, const Dim& length);

/// The list with the rows of x at the places that the vector names. `grows` lengthens it as needed.
TensorList write_rows(Builder& b, TensorList list, Value* indices, Value* x, bool grows);
TensorList append(Builder& b, const TensorList& list, Value* element);

/// The elements at the indices, of any rank; null stands for all. They must agree in shape.
Value* read_rows(Builder& b, const TensorList& list, Value* indices);
/// The elements joined along their first axis, and the int64 size of each along it.
Values join_elements(Builder& b, const TensorList& list);

/// The form that a list must have on every path into one point of a graph, for those paths to meet.
class ListForm {
 public:
  /// Takes note of an item in the builder's graph, if it is a list. Sizes that hold any of the `inner` symbols are
  /// taken to vary. Returns whether the form has changed.
  bool admit(const Item& item, const SymbolSet& inner);
  Item conform(Builder& b, const Item& item) const;

 private:
  std::optional<Shape> element_;
};

/// The symbols that the graph's own nodes define.
SymbolSet symbols_defined_in(const Graph& graph);

}  // namespace stretto::tensorflow
