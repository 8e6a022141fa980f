// Operators that read or write where a tensor of indices says.
#include "base/error.h"
#include "ir/eval/loops.h"
#include "ir/eval/operators.h"
#include "ir/scalar_math.h"

namespace stretto::eval {
namespace {

using scalar::checked_index;

/// Runs of `length` elements of x, one at each offset.
struct Runs {
  Ints offsets;
  int64_t length;
};

Runs element_runs(const Tensor& x, const Tensor& indices, int64_t axis) {
  Ints strides = dense_strides(x.shape());
  const int64_t step = std::exchange(strides[axis], 0);
  Runs runs{indices.to_vector<int64_t>(), 1};
  for_each_offset(indices.shape(), strides, [&](int64_t i, int64_t offset) {
    runs.offsets[i] = offset + (checked_index(runs.offsets[i], x.shape()[axis]) * step);
  });
  return runs;
}

Runs row_runs(const Tensor& x, const Tensor& indices, int64_t batch_rank) {
  const IntSpan shape = x.shape();
  const Ints strides = dense_strides(shape);
  const Ints values = indices.to_vector<int64_t>();
  const int64_t depth = indices.shape().back();
  Runs runs{{}, product(shape.subspan(batch_rank + depth))};
  auto index = values.begin();
  for_each_position(IntSpan(indices.shape()).first(indices.rank() - 1), [&](const Ints& position) {
    int64_t offset = dot(IntSpan(position).first(batch_rank), strides);
    for (int64_t axis = batch_rank; axis < batch_rank + depth; ++axis) {
      offset += checked_index(*index++, shape[axis]) * strides[axis];
    }
    runs.offsets.push_back(offset);
  });
  return runs;
}

void gather(const Tensor& x, const Runs& runs, const Tensor& out) {
  for (int64_t i = 0; i < std::ssize(runs.offsets); ++i) {
    copy_elements(x, runs.offsets[i], out, i * runs.length, runs.length);
  }
}

void scatter(op::ScatterFn fn, const Tensor& x, const Runs& runs, const Tensor& updates, const Tensor& out) {
  const op::BinaryFn combine = fn == op::ScatterFn::kAdd   ? op::BinaryFn::kAdd
                               : fn == op::ScatterFn::kMul ? op::BinaryFn::kMul
                               : fn == op::ScatterFn::kMin ? op::BinaryFn::kMin
                                                           : op::BinaryFn::kMax;
  with_wide_type(x.dtype(), [&]<typename T>(T) {
    std::vector<T> result = x.to_vector<T>();
    const std::vector<T> values = updates.to_vector<T>();
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      T& target = result[runs.offsets[i / runs.length] + (i % runs.length)];
      target = fn == op::ScatterFn::kReplace ? values[i] : scalar::apply(combine, target, values[i]);
    }
    out.assign(result);
  });
}

}  // namespace

void run(const op::Gather& op, Tensors in, Tensors out) {
  const AroundAxis x(in[0].shape(), op.axis);
  const Ints indices = in[1].to_vector<int64_t>();
  Runs runs{{}, x.inner};
  for (int64_t row = 0; row < x.outer; ++row) {
    for (const int64_t index : indices)
      runs.offsets.push_back(((row * x.size) + checked_index(index, x.size)) * x.inner);
  }
  gather(in[0], runs, out[0]);
}

void run(const op::GatherElements& op, Tensors in, Tensors out) {
  gather(in[0], element_runs(in[0], in[1], op.axis), out[0]);
}

void run(const op::GatherNd& op, Tensors in, Tensors out) {
  gather(in[0], row_runs(in[0], in[1], op.batch_rank), out[0]);
}

void run(const op::ScatterElements& op, Tensors in, Tensors out) {
  scatter(op.fn, in[0], element_runs(in[0], in[1], op.axis), in[2], out[0]);
}

void run(const op::ScatterNd& op, Tensors in, Tensors out) {
  scatter(op.fn, in[0], row_runs(in[0], in[1], 0), in[2], out[0]);
}

void run(const op::NonZero& /*op*/, Tensors in, Tensors out) {
  const Ints truths = in[0].to_vector<int64_t>();
  auto truth = truths.begin();
  Ints positions;
  for_each_position(in[0].shape(), [&](const Ints& position) {
    if (*truth++ != 0) positions.insert(positions.end(), position.begin(), position.end());
  });
  out[0].assign(positions);
}

}  // namespace stretto::eval
