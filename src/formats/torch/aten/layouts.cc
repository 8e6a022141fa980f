#include "formats/torch/aten/layouts.h"

#include <algorithm>

#include "base/error.h"

namespace stretto::torch {
namespace {

/// Formulas for strides can seldom be ordered, since any size may be 0 or 1. Their values at a common size can.
int64_t at_typical_sizes(const Dim& formula) {
  constexpr int64_t kTypicalSize = 257;
  SymbolSet symbols;
  formula.collect_symbols(symbols);
  Bindings bindings;
  for (const std::string& symbol : symbols) bindings.emplace(symbol, kTypicalSize);
  try {
    return formula.evaluate(bindings);
  } catch (const Error&) {
    return kMaxSize;  // It overflows.
  }
}

}  // namespace

Layout dense_layout(const Shape& shape, const Ints& order) {
  Layout layout{Shape(shape.size(), 1), 0};
  for (size_t i = order.size(); i-- > 1;) layout.strides[order[i - 1]] = layout.strides[order[i]] * shape[order[i]];
  return layout;
}

bool is_dense(const TensorRef& x, const Ints& order) {
  const Shape dense = dense_layout(x.shape(), order).strides;
  return std::ranges::all_of(
      order, [&](int64_t axis) { return x.size(axis) == 1 || x.layout().strides[axis] == dense[axis]; });
}

Ints memory_order(const TensorRef& x) {
  Ints order = iota(0, x.rank());
  if (is_dense(x, order)) return order;
  Ints strides;
  for (const Dim& stride : x.layout().strides) strides.push_back(at_typical_sizes(stride));
  // An axis that is broadcast has no place of its own, and keeps its position.
  Ints places = order;
  std::erase_if(places, [&](int64_t axis) { return strides[axis] == 0; });
  Ints sorted = places;
  std::ranges::stable_sort(sorted, std::greater<>(), [&](int64_t axis) { return strides[axis]; });
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Ints channels_last_order(int64_t rank) {
  Ints order = iota(0, rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Ints order_for_format(int64_t format, const TensorRef& x) {
  constexpr int64_t kContiguous = 0;
  constexpr int64_t kPreserve = 1;
  if (format == kPreserve) return memory_order(x);
  return format == kContiguous ? iota(0, x.rank()) : channels_last_order(x.rank());
}

std::optional<Layout> reshaped_layout(const TensorRef& x, const Shape& shape) {
  Layout layout = dense_layout(shape, iota(0, std::ssize(shape)));
  layout.offset = x.layout().offset;
  if (is_dense(x, iota(0, x.rank()))) return layout;
  // Each run of axes that is contiguous in itself must be covered exactly by some of the new axes.
  int64_t next = std::ssize(shape) - 1;
  for (int64_t axis = x.rank() - 1; axis >= 0;) {
    const Dim stride = x.layout().strides[axis];
    Dim run = x.size(axis--);
    if (run == 1) continue;
    while (axis >= 0 && (x.size(axis) == 1 || x.layout().strides[axis] == stride * run)) run = run * x.size(axis--);
    for (Dim covered = 1; covered != run; covered = covered * shape[next--]) {
      if (next < 0) return std::nullopt;
      layout.strides[next] = stride * covered;
    }
  }
  return layout;
}

}  // namespace stretto::torch
