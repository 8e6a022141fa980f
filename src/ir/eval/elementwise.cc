// Sources and elementwise operators.
#include "ir/eval/loops.h"
#include "ir/eval/operators.h"
#include "ir/scalar_math.h"

namespace stretto::eval {
namespace {

template <typename T>
std::vector<T> broadcast_to(const Tensor& x, const Tensor& like) {
  std::vector<T> values = x.to_vector<T>();
  if (x.count() == like.count()) return values;
  std::vector<T> result(like.count());
  for_each_offset(like.shape(), broadcast_strides(x.shape(), like.rank()),
                  [&](int64_t i, int64_t offset) { result[i] = values[offset]; });
  return result;
}

}  // namespace

void run(const op::Sizes& op, Tensors /*in*/, Tensors out) { out[0].assign(to_ints(op.values)); }

void run(const op::Iota& op, Tensors /*in*/, Tensors out) { out[0].assign(iota(0, op.count.value())); }

void run(const op::Unary& op, Tensors in, Tensors out) {
  const bool logical = op.fn == op::UnaryFn::kNot && in[0].dtype() == DType::kBool;
  with_wide_type(in[0].dtype(), [&]<typename T>(T) {
    std::vector<T> values = in[0].to_vector<T>();
    for (T& x : values) x = logical ? 1 - x : scalar::apply(op, x);
    out[0].assign(values);
  });
}

void run(const op::Binary& op, Tensors in, Tensors out) {
  with_wide_type(in[0].dtype(), [&]<typename T>(T) {
    std::vector<T> a = broadcast_to<T>(in[0], out[0]);
    const std::vector<T> b = broadcast_to<T>(in[1], out[0]);
    for (size_t i = 0; i < a.size(); ++i) a[i] = scalar::apply(op.fn, a[i], b[i]);
    out[0].assign(a);
  });
}

void run(const op::Select& /*op*/, Tensors in, Tensors out) {
  const Ints condition = broadcast_to<int64_t>(in[0], out[0]);
  with_wide_type(out[0].dtype(), [&]<typename T>(T) {
    std::vector<T> a = broadcast_to<T>(in[1], out[0]);
    const std::vector<T> b = broadcast_to<T>(in[2], out[0]);
    for (size_t i = 0; i < a.size(); ++i) a[i] = condition[i] != 0 ? a[i] : b[i];
    out[0].assign(a);
  });
}

void run(const op::Cast& /*op*/, Tensors in, Tensors out) {
  with_wide_type(in[0].dtype(), [&]<typename T>(T) { out[0].assign(in[0].to_vector<T>()); });
}

}  // namespace stretto::eval
