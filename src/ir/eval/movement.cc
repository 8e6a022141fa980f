// Operators that move elements by a fixed pattern.
#include <algorithm>

#include "ir/eval/loops.h"
#include "ir/eval/operators.h"

namespace stretto::eval {
namespace {

/// out[position] = x[start + dot(position, strides)].
void copy_strided(const Tensor& x, int64_t start, IntSpan strides, const Tensor& out) {
  // Slices of large weights are folded at load time, so whole rows are copied where they lie together.
  if (const int64_t row = out.rank() > 0 ? out.shape().back() : 0; row > 1 && strides.back() == 1) {
    return for_each_offset(IntSpan(out.shape()).first(out.rank() - 1), strides.first(out.rank() - 1),
                           [&](int64_t i, int64_t offset) { copy_elements(x, start + offset, out, i * row, row); });
  }
  with_type(x.dtype(), [&]<typename T>(T) {
    for_each_offset(out.shape(), strides, [&](int64_t i, int64_t offset) {
      std::memcpy(out.mutable_bytes() + (i * sizeof(T)), x.bytes() + ((start + offset) * sizeof(T)), sizeof(T));
    });
  });
}

/// Where a position outside [0, size) reads from; -1 for the padding value.
int64_t pad_source(op::PadMode mode, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  const auto modulo = [&](int64_t period) { return index - (floor_div(index, period) * period); };
  switch (mode) {
    case op::PadMode::kEdge: return std::clamp<int64_t>(index, 0, size - 1);
    case op::PadMode::kWrap: return modulo(size);
    case op::PadMode::kReflect: return size == 1 ? 0 : size - 1 - std::abs(size - 1 - modulo(2 * (size - 1)));
    case op::PadMode::kConstant: break;
  }
  return -1;
}

}  // namespace

void copy_bytes(const Tensor& from, const Tensor& to) {
  std::copy_n(from.bytes(), from.byte_size(), to.mutable_bytes());
}

void run(const op::Bitcast& /*op*/, Tensors in, Tensors out) { copy_bytes(in[0], out[0]); }

void run(const op::Reshape& /*op*/, Tensors in, Tensors out) { copy_bytes(in[0], out[0]); }

void run(const op::Transpose& op, Tensors in, Tensors out) {
  copy_strided(in[0], 0, permute(dense_strides(in[0].shape()), op.order), out[0]);
}

void run(const op::Slice& op, Tensors in, Tensors out) {
  Ints strides = dense_strides(in[0].shape());
  const int64_t start = dot(to_ints(op.starts), strides);
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= op.sizes[axis] == 1 ? 0 : op.steps[axis];
  copy_strided(in[0], start, strides, out[0]);
}

void run(const op::Expand& /*op*/, Tensors in, Tensors out) {
  copy_strided(in[0], 0, broadcast_strides(in[0].shape(), out[0].rank()), out[0]);
}

void run(const op::Concat& op, Tensors in, Tensors out) {
  const AroundAxis whole(out[0].shape(), op.axis);
  int64_t written = 0;
  for (int64_t row = 0; row < whole.outer; ++row) {
    for (const Tensor& part : in) {
      const int64_t length = part.shape()[op.axis] * whole.inner;
      copy_elements(part, row * length, out[0], written, length);
      written += length;
    }
  }
}

void run(const op::Pad& op, Tensors in, Tensors out) {
  const Tensor& x = in[0];
  const Tensor value = in.size() > 1 ? in[1] : Tensor::zeros(x.dtype(), {});
  const Ints before = to_ints(op.before);
  const Ints after = to_ints(op.after);
  const Ints strides = dense_strides(x.shape());
  int64_t written = 0;
  for_each_position(out[0].shape(), [&](const Ints& position) {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const int64_t cropped = std::max<int64_t>(-before[axis], 0);
      const int64_t kept = x.shape()[axis] - cropped - std::max<int64_t>(-after[axis], 0);
      const int64_t source = pad_source(op.mode, position[axis] - before[axis] - cropped, kept);
      if (source < 0) return copy_elements(value, 0, out[0], written++);
      offset += (cropped + source) * strides[axis];
    }
    copy_elements(x, offset, out[0], written++);
  });
}

}  // namespace stretto::eval
