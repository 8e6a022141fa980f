#include "formats/tensorflow/tensor_list.h"

#include <algorithm>

#include "base/error.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

constexpr int64_t kVaries = -1;

Shape element_sizes(const Value* stacked) { return sizes_between(stacked, 1, stacked->rank()); }

bool any_varies(const Shape& element) { return std::ranges::count(element, Dim(kVaries)) > 0; }

/// The sizes on which both agree.
Shape common_sizes(Shape a, const Shape& b) {
  if (a.size() != b.size()) throw unsupported("a list cannot hold tensors of rank {} and {}", a.size(), b.size());
  for (size_t axis = 0; axis < a.size(); ++axis) a[axis] = a[axis] == b[axis] ? a[axis] : kVaries;
  return a;
}

/// The `sizes` of a list whose elements are the rows of `stacked`.
Value* uniform_sizes(Builder& b, const Value* stacked) {
  return b.expand(b.sizes(element_sizes(stacked)), {stacked->size(0), stacked->rank() - 1});
}

/// Whether the vector is known to be 0, 1, 2, and so on.
bool counts_up(const Value* indices) {
  if (indices->rank() != 1) return false;
  if (const Tensor* tensor = indices->constant()) return tensor->to_vector<int64_t>() == iota(0, tensor->count());
  const Node* node = indices->producer();
  if (node != nullptr && node->as<op::Cast>() != nullptr) node = node->input(0)->producer();
  return node != nullptr && node->as<op::Iota>() != nullptr;
}

/// The list as a tensor, even if nothing has been written. One without elements needs to know only their rank.
TensorList materialized(Builder& b, const TensorList& list) {
  if (list.stacked != nullptr) return list;
  if (!list.element || (any_varies(*list.element) && provably_less(0, list.reserved))) {
    throw invalid("the list is read before anything is written to it, and the shape of its elements is not known");
  }
  return widened(b, list, *list.element);
}

/// Cuts the padding that none of the elements in x fills. `sizes` are theirs.
Value* without_padding(Builder& b, Value* x, Value* sizes, const Shape& element) {
  const int64_t rank = std::ssize(element);
  Value* greatest = b.max(b.reduce(op::ReduceFn::kMax, sizes, iota(0, sizes->rank() - 1), false), 0);
  const Shape actual = b.read_sizes(greatest, true);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (element[axis] == kVaries) x = b.slice(x, axis - rank, 0, actual[axis]);
  }
  return x;
}

}  // namespace

TensorList with_rows(TensorList list, Value* x) {
  if (x->dtype() != list.dtype) throw invalid("a list of {} cannot hold {}", name(list.dtype), name(x->dtype()));
  list.element = element_sizes(x);
  list.stacked = x;
  list.sizes = nullptr;
  return list;
}

TensorList widened(Builder& b, TensorList list, const Shape& element) {
  if (list.stacked == nullptr) {
    Shape sizes = element;
    std::ranges::replace(sizes, Dim(kVaries), Dim(0));
    list = with_rows(list, b.full(list.dtype, joined({list.reserved}, sizes), 0));
  }
  list.element = common_sizes(list.element.value_or(element), element);
  if (list.sizes == nullptr && any_varies(*list.element)) list.sizes = uniform_sizes(b, list.stacked);
  return list;
}

TensorList resized(Builder& b, TensorList list, const Dim& length) {
  const Dim added = length - list.length();
  list.reserved = length;
  for (Value** part : {&list.stacked, &list.sizes}) {
    if (*part != nullptr) *part = pad_axis(b, *part, 0, 0, added);
  }
  return list;
}

TensorList write_rows(Builder& b, TensorList list, Value* indices, Value* x, bool grows) {
  const Dim count = x->size(0);
  if (indices->rank() != 1 || provably_different(indices->size(0), count)) {
    throw invalid("the indices {} do not name one place for each of {} elements", to_string(indices->shape()),
                  to_string(count));
  }
  if (list.stacked == nullptr && counts_up(indices) && (count == list.reserved || (grows && list.reserved == 0))) {
    return with_rows(list, x);
  }
  if (grows) {
    const Dim needed = b.read_sizes(b.max(b.add(b.reduce(op::ReduceFn::kMax, indices, {0}), 1), 0), true).at(0);
    list = resized(b, list, max(list.length(), needed));
  }
  list = widened(b, list, element_sizes(x));
  Value* places = b.unsqueeze(indices, {1});
  if (list.sizes != nullptr) {
    list.sizes = b.apply(op::ScatterNd{}, {list.sizes, places, uniform_sizes(b, x)});
    for (int64_t axis = 1; axis < x->rank(); ++axis) {
      const Dim size = max(x->size(axis), list.stacked->size(axis));
      for (Value** part : {&x, &list.stacked}) *part = pad_axis(b, *part, axis, 0, size - (*part)->size(axis));
    }
  }
  list.stacked = b.apply(op::ScatterNd{}, {list.stacked, places, x});
  return list;
}

TensorList append(Builder& b, const TensorList& list, Value* element) {
  const Dim length = list.length();
  return write_rows(b, resized(b, list, length + 1), b.sizes({length}), b.unsqueeze(element, {0}), false);
}

Value* read_rows(Builder& b, const TensorList& list, Value* indices) {
  const TensorList whole = materialized(b, list);
  const bool takes_all = indices == nullptr || (counts_up(indices) && indices->size(0) == whole.length());
  const auto pick = [&](Value* x) { return takes_all ? x : b.gather(x, indices, 0); };
  if (whole.sizes == nullptr) return pick(whole.stacked);
  return without_padding(b, pick(whole.stacked), pick(whole.sizes), whole.element.value_or(Shape()));
}

Values join_elements(Builder& b, const TensorList& list) {
  const TensorList whole = materialized(b, list);
  Value* x = read_rows(b, whole, nullptr);
  Value* rows = merge_axes(b, x, 0, 2);
  if (whole.sizes == nullptr) return {rows, b.expand(b.size(x->size(1)), {x->size(0)})};
  Value* lengths = b.slice(whole.sizes, 1, 0, 1);
  return {compress(b, rows, merge_axes(b, b.less(b.iota(x->size(1)), lengths), 0, 2), 0), b.squeeze(lengths, {1})};
}

bool ListForm::admit(const Item& item, const SymbolSet& inner) {
  const auto* list = std::get_if<TensorList>(&item);
  if (list == nullptr || list->stacked == nullptr) return false;
  Shape element = list->element.value_or(Shape());
  for (Dim& size : element) {
    SymbolSet symbols;
    size.collect_symbols(symbols);
    if (std::ranges::any_of(symbols, [&](const std::string& symbol) { return inner.contains(symbol); })) size = kVaries;
  }
  const std::optional<Shape> before = element_;
  element_ = common_sizes(before.value_or(element), element);
  return element_ != before;
}

Item ListForm::conform(Builder& b, const Item& item) const {
  const auto* list = std::get_if<TensorList>(&item);
  return list != nullptr && element_ ? widened(b, *list, *element_) : item;
}

SymbolSet symbols_defined_in(const Graph& graph) {
  SymbolSet symbols;
  for (const Node& node : graph.nodes()) {
    for (const std::string& symbol : defined_symbols(node.op())) symbols.insert(symbol);
  }
  return symbols;
}

}  // namespace stretto::tensorflow
