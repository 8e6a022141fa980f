#include "formats/paddle/operators/rows.h"

#include "ir/composites/shapes.h"

namespace stretto::paddle {

Value* owners_of_rows(Builder& b, Value* ends, const Dim& rows) {
  Value* marks = b.apply(op::ScatterElements{0, op::ScatterFn::kAdd},
                         {b.full(DType::kI64, {rows + 1}, 0), ends, b.full(DType::kI64, ends->shape(), 1)});
  return b.slice(b.apply(op::Cumulative{}, {marks}), 0, 0, rows);
}

Value* offsets_of(Builder& b, Value* lengths) { return b.apply(op::Cumulative{}, {pad_axis(b, lengths, 0, 1, 0)}); }

Sequences::Sequences(Builder& b, Value* lod, const Dim& rows) : b_(b), starts_(b.slice(lod, 0, 0, lod->size(0) - 1)) {
  Value* ends = b.slice(lod, 0, 1, starts_->size(0));
  lengths_ = b.sub(ends, starts_);
  owners_ = owners_of_rows(b, ends, rows);
  steps_ = b.sub(b.iota(rows), b.gather(starts_, owners_, 0));
}

Dim Sequences::longest() const {
  return b_.read_sizes(b_.max(b_.reduce(op::ReduceFn::kMax, lengths_, {0}), 0), true).at(0);
}

Value* Sequences::pad(Value* x, const Dim& length, Value* fill) const {
  Value* blank = b_.expand(fill, joined({count(), length}, sizes_between(x, 1, x->rank())));
  return b_.apply(op::ScatterNd{}, {blank, stack(b_, {owners_, steps_}, 1), x});
}

Value* Sequences::unpad(Value* padded) const {
  return b_.apply(op::GatherNd{}, {padded, stack(b_, {owners_, steps_}, 1)});
}

}  // namespace stretto::paddle
