// Matrix products and determinants.
#include <algorithm>

#include "base/interrupt.h"
#include "ir/eval/loops.h"
#include "ir/eval/operators.h"
#include "ir/scalar_math.h"

namespace stretto::eval {
namespace {

/// Gaussian elimination with partial pivoting, in place.
double determinant(std::span<double> a, int64_t n) {
  double result = 1;
  for (int64_t column = 0; column < n; ++column) {
    check_interrupt();
    int64_t pivot = column;
    for (int64_t row = column + 1; row < n; ++row) {
      if (std::abs(a[(row * n) + column]) > std::abs(a[(pivot * n) + column])) pivot = row;
    }
    if (pivot != column) {
      std::ranges::swap_ranges(a.subspan(pivot * n, n), a.subspan(column * n, n));
      result = -result;
    }
    const double diagonal = a[(column * n) + column];
    if (diagonal == 0) return 0;
    result *= diagonal;
    for (int64_t row = column + 1; row < n; ++row) {
      const double factor = a[(row * n) + column] / diagonal;
      for (int64_t j = column; j < n; ++j) a[(row * n) + j] -= factor * a[(column * n) + j];
    }
  }
  return result;
}

}  // namespace

void run(const op::MatMul& op, Tensors in, Tensors out) {
  const int64_t rank = out[0].rank();
  const int64_t depth = in[0].shape().back();
  const int64_t columns = out[0].shape().back();
  const Ints a_strides = broadcast_strides(in[0].shape(), rank);
  const Ints b_strides = broadcast_strides(in[1].shape(), rank);
  const int64_t b_row = op.transpose_b ? 1 : columns;
  const int64_t b_column = op.transpose_b ? depth : 1;

  with_wide_type(out[0].dtype(), [&]<typename T>(T) {
    const std::vector<T> a = in[0].to_vector<T>();
    const std::vector<T> b = in[1].to_vector<T>();
    std::vector<T> result(out[0].count());
    T* sums = result.data();
    for_each_position(IntSpan(out[0].shape()).first(rank - 1), [&](const Ints& row) {
      const int64_t a_start = dot(row, a_strides);
      const int64_t b_start = dot(IntSpan(row).first(rank - 2), b_strides);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < columns; ++j) {
          sums[j] = scalar::add(sums[j], scalar::mul(a[a_start + k], b[b_start + (k * b_row) + (j * b_column)]));
        }
      }
      sums += columns;
    });
    out[0].assign(result);
  });
}

void run(const op::Determinant& /*op*/, Tensors in, Tensors out) {
  const int64_t n = in[0].shape().back();
  std::vector<double> x = in[0].to_vector<double>();
  std::vector<double> result(out[0].count());
  for (int64_t i = 0; i < out[0].count(); ++i) result[i] = determinant(std::span(x).subspan(i * n * n, n * n), n);
  out[0].assign(result);
}

}  // namespace stretto::eval
