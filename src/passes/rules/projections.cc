// Replaces slices of a matrix product by smaller products, as where one layer makes queries, keys and values.
#include <algorithm>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

// A narrower product leaves vector lanes idle, which costs more than copying a slice.
constexpr int64_t kMinColumns = 32;
// Each product reads the input again.
constexpr size_t kMaxParts = 4;

/// The slice as one of the trailing axes that hold a product's `columns`, if it keeps all the other axes whole.
std::optional<op::Slice> slice_of_columns(const Node& node, const Dim& columns) {
  const auto* slice = node.as<op::Slice>();
  if (slice == nullptr) return std::nullopt;
  const Shape& shape = node.input(0)->shape();
  size_t first = shape.size();
  while (first > 0 && product(std::span(shape).subspan(first)) != columns) --first;
  const auto tail = [&]<typename List>(const List& list) { return List(list.begin() + first, list.end()); };
  for (size_t axis = 0; axis < first; ++axis) {
    if (slice->starts[axis] != 0 || slice->sizes[axis] != shape[axis]) return std::nullopt;
  }
  op::Slice result{tail(slice->starts), tail(slice->sizes), tail(slice->steps)};
  const bool wide = is_static(result.starts) && is_static(result.sizes) && product(tail(shape)) == columns &&
                    provably_at_most(kMinColumns, product(result.sizes));
  return wide ? std::optional(std::move(result)) : std::nullopt;
}

/// Whether `x` is only used by a few slices that compute no column twice over, on the whole.
bool is_divided(const Value* x, const Dim& columns) {
  if (x->is_output() || x->users().size() > kMaxParts) return false;
  Dim taken;
  for (const Node* user : x->users()) {
    const std::optional<op::Slice> slice = slice_of_columns(*user, columns);
    if (!slice) return false;
    taken = taken + product(slice->sizes);
  }
  return provably_at_most(taken, columns);
}

/// Takes a slice of `axis`, which stands for axes of the shape `unflattened`.
Value* take_columns(Builder& b, Value* x, int64_t axis, const Shape& unflattened, const op::Slice& columns) {
  const auto put = [&]<typename List>(List list, const List& middle) {
    list.insert(list.erase(list.begin() + axis), middle.begin(), middle.end());
    return list;
  };
  const op::Slice slice{put(Shape(x->rank(), 0), columns.starts), put(x->shape(), columns.sizes),
                        put(Ints(x->rank(), 1), columns.steps)};
  Value* part = b.apply(slice, {b.reshape(x, put(x->shape(), unflattened))});
  return b.reshape(part, put(x->shape(), Shape{product(columns.sizes)}));
}

}  // namespace

// slice(matmul(x, w))  ->  matmul(x, slice(w))
Rule split_projection() {
  const Capture whole;
  const Capture seen;
  const Pattern projection = whole.is(any<op::MatMul>());
  return {"split-projection", node<op::Slice>({seen.is(projection | shared(node<op::Reshape>({projection})))}),
          [=](const Match& m) {
            const Node& matmul = *m[whole]->producer();
            return matmul.input(kWeights)->constant() != nullptr && matmul.input(kResidual) == nullptr &&
                   (m[seen] == m[whole] || m[whole]->use_count() == 1) && is_divided(m[seen], m[whole]->size(-1));
          },
          [=](Builder& b, const Match& m) {
            const op::Slice columns = *slice_of_columns(m.node(), m[whole]->size(-1));
            const Shape unflattened(m[seen]->shape().end() - std::ssize(columns.sizes), m[seen]->shape().end());
            const auto& matmul = m.op<op::MatMul>(whole);
            Values inputs = m[whole]->producer()->inputs();
            const int64_t axis = inputs[kWeights]->rank() - (matmul.transpose_b ? 2 : 1);
            inputs[kWeights] = take_columns(b, inputs[kWeights], axis, unflattened, columns);
            if (inputs.size() > kBias) inputs[kBias] = take_columns(b, inputs[kBias], 0, unflattened, columns);
            b.set_origin(m[whole]->producer()->origin());
            return b.reshape(b.apply(matmul, inputs), m.root()->shape());
          }};
}

}  // namespace stretto::passes
