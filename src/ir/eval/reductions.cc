// Operators that work along axes.
#include <algorithm>

#include "ir/eval/loops.h"
#include "ir/eval/operators.h"
#include "ir/scalar_math.h"

namespace stretto::eval {
namespace {

using op::ReduceFn;

op::BinaryFn combiner(ReduceFn fn) {
  switch (fn) {
    case ReduceFn::kProd: return op::BinaryFn::kMul;
    case ReduceFn::kMin: return op::BinaryFn::kMin;
    case ReduceFn::kMax: return op::BinaryFn::kMax;
    default: return op::BinaryFn::kAdd;
  }
}

/// Orders numbers with NaN as the greatest.
template <typename T>
bool is_below(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

}  // namespace

void run(const op::Reduce& op, Tensors in, Tensors out) {
  with_wide_type(in[0].dtype(), [&]<typename T>(T) {
    const bool ordering = op.fn == ReduceFn::kMin || op.fn == ReduceFn::kMax;
    const T start = ordering ? extreme<T>(in[0].dtype(), op.fn == ReduceFn::kMin) : op.fn == ReduceFn::kProd ? 1 : 0;
    const std::vector<T> x = in[0].to_vector<T>();
    std::vector<T> result(out[0].count(), start);
    for_each_offset(in[0].shape(), broadcast_strides(out[0].shape(), in[0].rank()), [&](int64_t i, int64_t target) {
      result[target] = scalar::apply(combiner(op.fn), result[target], x[i]);
    });
    const int64_t count = in[0].count() / out[0].count();
    if (op.fn == ReduceFn::kMean && (count != 0 || is_float(in[0].dtype()))) {
      for (T& value : result) value /= static_cast<T>(count);
    }
    out[0].assign(result);
  });
}

void run(const op::Cumulative& op, Tensors in, Tensors out) {
  const AroundAxis around(in[0].shape(), op.axis);
  with_wide_type(in[0].dtype(), [&]<typename T>(T) {
    std::vector<T> x = in[0].to_vector<T>();
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      if (i / around.inner % around.size > 0) x[i] = scalar::apply(combiner(op.fn), x[i - around.inner], x[i]);
    }
    out[0].assign(x);
  });
}

void run(const op::TopK& op, Tensors in, Tensors out) {
  const AroundAxis around(in[0].shape(), op.axis);
  const int64_t k = op.k.value();
  Ints indices(out[1].count());
  with_wide_type(in[0].dtype(), [&]<typename T>(T) {
    const std::vector<T> x = in[0].to_vector<T>();
    std::vector<T> values(out[0].count());
    for (int64_t line = 0; line < around.outer * around.inner; ++line) {
      const auto at = [&](int64_t i, int64_t size) {
        return (((line / around.inner * size) + i) * around.inner) + (line % around.inner);
      };
      Ints order = iota(0, around.size);
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
        if (op.largest) std::swap(a, b);
        return is_below(x[at(a, around.size)], x[at(b, around.size)]);
      });
      for (int64_t i = 0; i < k; ++i) {
        values[at(i, k)] = x[at(order[i], around.size)];
        indices[at(i, k)] = order[i];
      }
    }
    out[0].assign(values);
  });
  out[1].assign(indices);
}

}  // namespace stretto::eval
