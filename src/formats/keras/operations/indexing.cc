// Operations that pick elements: subscripts, gathers, scatters and masks.
#include <array>

#include "base/text.h"
#include "formats/keras/operations/forwarding.h"
#include "formats/keras/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

// ---- x[...] ----

bool is_ellipsis(const Item& index) { return index["class_name"] == "__ellipsis__"; }

Dim one_size(const Call& call, const Item& item) {
  const Shape sizes = call.sizes(item);
  if (sizes.size() != 1) throw unsupported("a subscript has an array beside other indices");
  return sizes[0];
}

/// Keras 3 wraps the dictionary that Keras 2 writes bare.
Value* apply_slice(Builder& b, const Call& call, Value* x, int64_t axis, const Item& index) {
  const std::string kind = index["class_name"].text("");
  if (!kind.empty() && kind != "__slice__")
    throw unsupported("a subscript of the class {} is not supported", quote(kind));
  const Item& bounds = kind.empty() ? index : index["config"];
  const int64_t step = bounds["step"].integer(1);
  if (bounds["start"].is_none() && bounds["stop"].is_none() && step == 1) return x;
  const Dim start = bounds["start"].is_none() ? Dim(step > 0 ? 0 : -1) : one_size(call, bounds["start"]);
  const Dim stop = bounds["stop"].is_none() ? Dim(step > 0 ? kMaxSize : -kMaxSize - 1) : one_size(call, bounds["stop"]);
  return slice_range(b, x, axis, start, stop, step);
}

Value* apply_index(Builder& b, const Call& call, Value* x, int64_t axis, const Item& index) {
  if (!index.is_number()) {
    Value* position = call.tensor(index);
    if (position->rank() > 0) throw unsupported("a subscript has an array beside other indices");
    return b.gather(x, position, axis);
  }
  return slice_at(b, x, axis, index.integer() < 0 ? x->size(axis) + index.integer() : index.integer());
}

Value* keep_where(Builder& b, Value* x, Value* keep, int64_t axis) {
  axis = normalize_axis(axis, x->rank());
  return compress(b, merge_axes(b, x, axis, axis + keep->rank()),
                  merge_axes(b, b.cast(keep, DType::kBool), 0, keep->rank()), axis);
}

Results subscript(Builder& b, const Call& call) {
  Value* x = call.input();
  const Item& key = call.at(1);
  if (key.as<Flow>() != nullptr || key.as<Tensor>() != nullptr) {
    Value* indices = call.tensor(key);
    return indices->dtype() == DType::kBool ? keep_where(b, x, indices, 0) : b.gather(x, indices, 0);
  }
  const Item::List indices = key.as<Item::List>() != nullptr ? key.list() : Item::List{key};
  const auto takes_axis = [](const Item& index) { return !index.is_none() && !is_ellipsis(index); };
  const int64_t skipped = x->rank() - std::ranges::count_if(indices, takes_axis);
  if (skipped < 0 || std::ranges::count_if(indices, is_ellipsis) > 1)
    throw invalid("the subscript does not fit {}", to_string(x->shape()));
  int64_t axis = 0;
  for (const Item& index : indices) {
    if (is_ellipsis(index)) {
      axis += skipped;
    } else if (index.is_none()) {
      x = b.unsqueeze(x, {axis++});
    } else if (index.as<Item::Entries>() != nullptr) {
      x = apply_slice(b, call, x, axis++, index);
    } else {
      x = apply_index(b, call, x, axis, index);
    }
  }
  return x;
}

Results boolean_mask(Builder& b, const Call& call) {
  return keep_where(b, call.input(), call.input(1), call["axis"].integer(0));
}

// ---- Gathering ----

Value* indices_of(Builder& b, const Call& call) {
  Value* indices = call.input(1);
  return indices->dtype() == DType::kI32 ? indices : b.cast(indices, DType::kI64);
}

Value* lined_up(Builder& b, const Call& call) {
  Value* x = call.input();
  return call["axis"].is_none() ? merge_axes(b, x, 0, x->rank()) : x;
}

Results take(Builder& b, const Call& call) {
  return b.gather(lined_up(b, call), indices_of(b, call), call["axis"].integer(0));
}

/// The two broadcast along all other axes.
Results take_along_axis(Builder& b, const Call& call) {
  Value* x = lined_up(b, call);
  Value* indices = indices_of(b, call);
  const int64_t axis = normalize_axis(call["axis"].integer(0), x->rank());
  Shape common = x->shape();
  common[axis] = 1;
  Shape picked = broadcast(common, indices->shape());
  common = picked;
  common[axis] = x->size(axis);
  return b.apply(op::GatherElements{axis}, {b.expand(x, common), b.expand(indices, picked)});
}

Results gather(Builder& b, const Call& call) {
  Value* axis = b.size(call["axis"].integer(call["batch_dims"].integer(0)), DType::kI32);
  return forward_call(b, call, "GatherV2", {call.input(), indices_of(b, call), axis}, 3);
}

Results gather_nd(Builder& b, const Call& call) {
  return b.apply(op::GatherNd{call["batch_dims"].integer(0)}, {call.input(), indices_of(b, call)});
}

Results scatter_update(Builder& b, const Call& call) {
  using enum op::ScatterFn;
  const auto fn = call.choice<op::ScatterFn>(
      "reduction", {{"", kReplace}, {"add", kAdd}, {"mul", kMul}, {"min", kMin}, {"max", kMax}});
  Value* x = call.input();
  return b.apply(op::ScatterNd{fn}, {x, indices_of(b, call), b.cast(call.input(2), x->dtype())});
}

Results encode_one_hot(Builder& b, const Call& call) {
  Value* hot =
      one_hot(b, b.cast(call.input(), DType::kI64), one_size(call, call["num_classes"]), call["axis"].integer(-1));
  if (call["on_value"].is_none() && call["off_value"].is_none()) return b.cast(hot, call["dtype"].dtype(DType::kF32));
  const auto or_else = [&](std::string_view name, int64_t fallback) {
    return call[name].is_none() ? Item(fallback) : call[name];
  };
  const Values levels = call.promoted(Item(Item::List{or_else("on_value", 1), or_else("off_value", 0)}));
  return b.cast(b.select(hot, levels[0], levels[1]), call["dtype"].dtype(levels[0]->dtype()));
}

Results sequence_mask(Builder& b, const Call& call) {
  Value* lengths = b.cast(call.input(), DType::kI64);
  const Dim count =
      call["maxlen"].is_none()
          ? b.read_sizes(b.max(b.reduce(op::ReduceFn::kMax, lengths, iota(0, lengths->rank())), 0), true).at(0)
          : one_size(call, call["maxlen"]);
  return b.cast(b.less(b.iota(count), b.unsqueeze(lengths, {-1})), call["dtype"].dtype(DType::kBool));
}

template <bool Upper>
Results triangular(Builder& b, const Call& call) {
  return triangle(b, call.input(), b.size(call["k"].integer(0)), Upper);
}

Results digitize(Builder& b, const Call& call) {
  const Values x = call.operands(2);
  return b.cast(bucketize(b, x[0], x[1]), DType::kI32);
}

Results differences(Builder& b, const Call& call) {
  Value* x = call.input();
  const int64_t axis = call["axis"].integer();
  if (call["n"].integer() > 64) throw unsupported("differences of order {} are not supported", call["n"].integer());
  for (int64_t order = call["n"].integer(); order > 0; --order) {
    x = b.sub(slice_range(b, x, axis, 1, kMaxSize), slice_range(b, x, axis, 0, -1));
  }
  return x;
}

constexpr auto kOperations = std::to_array<Definition>({
    {"GetItem __operators__.getitem", subscript, "x key|slice_spec var"},
    {"boolean_mask", boolean_mask, "x mask axis"},
    {"Slice slice", forward<"Slice", 3>, "x start_indices|begin shape|size"},
    {"Take", take, "x indices axis"},
    {"TakeAlongAxis", take_along_axis, "x indices axis"},
    {"gather nn.embedding_lookup", gather, "params indices|ids axis batch_dims"},
    {"gather_nd", gather_nd, "params indices batch_dims bad_indices_policy"},
    {"ScatterUpdate tensor_scatter_nd_update", scatter_update, "x indices updates reduction"},
    {"OneHot one_hot", encode_one_hot, "x num_classes|depth axis dtype on_value off_value"},
    {"sequence_mask", sequence_mask, "lengths maxlen dtype"},
    {"Tril", triangular<false>, "x k"},
    {"Triu", triangular<true>, "x k"},
    {"Digitize", digitize, "x bins"},
    {"Diff", differences, "x n=1 axis=-1"},
});

}  // namespace

Definitions indexing_operations() { return kOperations; }

}  // namespace stretto::keras
