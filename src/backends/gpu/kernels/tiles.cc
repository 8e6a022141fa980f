#include "backends/gpu/kernels/tiles.h"

#include "backends/gpu/kernels/formulas.h"

namespace stretto::gpu {
namespace {

constexpr int64_t kTile = 64;

// A group computes 64 x 64 results, 4 x 4 for each thread, from slabs 16 deep. A slab's rows are one longer than they
// need be, so that threads which write down a column meet different banks.
constexpr std::string_view kBody = R"(
  SHARED float left[16][65], right[16][65];
  int batch = GROUP;
  const int first_n = 64 * split(&batch, a.tiles_n), first_m = 64 * split(&batch, a.tiles_m);
  const int low = THREAD % 16, high = THREAD / 16;
  const int weights = right_start(a.layout, batch);
  Row rows[4];
  UNROLL for (int i = 0; i < 4; ++i) rows[i] = row_of(a.layout, batch, min(first_m + high + 16 * i, a.m - 1));
  float sums[4][4];
  UNROLL for (int i = 0; i < 4; ++i) UNROLL for (int j = 0; j < 4; ++j) sums[i][j] = 0;

  for (int first_k = 0; first_k < a.k; first_k += 16) {
    UNROLL for (int i = 0; i < 4; ++i) {
      const int offset = first_k + low < a.k ? left_offset(a.layout, rows[i], first_k + low) : -1;
      left[low][high + 16 * i] = offset >= 0 ? widen(x[offset]) : 0;
      /* Neighbouring threads read neighbouring weights, whichever way those lie. */
      const int k = a.right_k == 1 ? low : high, n = (a.right_k == 1 ? high : low) + 16 * i;
      const int inside = first_k + k < a.k && first_n + n < a.n;
      right[k][n] = inside ? widen(w[weights + (first_k + k) * a.right_k + (first_n + n) * a.right_n]) : 0;
    }
    BARRIER();
    for (int k = 0; k < 16; ++k) {
      UNROLL for (int i = 0; i < 4; ++i) {
        UNROLL for (int j = 0; j < 4; ++j) sums[i][j] += left[k][high + 16 * i] * right[k][low + 16 * j];
      }
    }
    BARRIER();
  }

  UNROLL for (int i = 0; i < 4; ++i) UNROLL for (int j = 0; j < 4; ++j) {
    const int m = first_m + high + 16 * i, n = first_n + low + 16 * j;
    if (m >= a.m || n >= a.n) continue;
    const int at = batch * a.y_batch + m * a.y_row + n;
    float sum = sums[i][j];
    if (bias) sum += widen(bias[batch * a.bias_batch + n]);
    if (residual) sum += widen(residual[at]);
    y[at] = narrow(activate(sum, a.first, a.second));
  }
)";

constexpr std::string_view kMatrices = R"(
typedef struct { Walk left, right; int depth; } Layout;
typedef int Row;
FUNCTION Row row_of(const Layout layout, int batch, int m) { return offset_in(layout.left, batch) + m * layout.depth; }
FUNCTION int right_start(const Layout layout, int batch) { return offset_in(layout.right, batch); }
FUNCTION int left_offset(const Layout layout, Row row, int k) { return row + k; }
)";

}  // namespace

std::string define_matrices(int64_t rank) { return define_walk(rank - 2) + std::string(kMatrices); }

Tiling tile_matrices(int64_t rank, const MatMulProblem& problem, IntSpan batch, IntSpan a, IntSpan b) {
  const int64_t m = problem.m;
  const int64_t n = problem.n;
  const int64_t k = problem.k;
  const auto strides = [&](IntSpan leading, int64_t matrix) {
    Ints result = broadcast_strides(leading, batch.size());
    for (int64_t& stride : result) stride *= matrix;
    return result;
  };
  const bool transposed = problem.transpose_b;
  Tiling tiling{{problem.batch, m, n, k, transposed ? 1 : n, transposed ? k : 1, m * n, n}};
  tiling.layout.walk(rank - 2, batch, strides(a, m * k)).walk(rank - 2, batch, strides(b, k * n)).ints({k});
  return tiling;
}

TiledProduct::TiledProduct(Gpu& gpu, DType dtype, op::Unary activation, const std::string& left)
    : activation_(activation),
      routine_(gpu, {define_element(dtype) + define_unary("activate", activation.fn, dtype) + left,
                     "const T* x, const T* w, const T* bias, const T* residual, T* y",
                     "Divisor tiles_n, tiles_m; int m, n, k, right_k, right_n, y_batch, y_row, bias_batch; "
                     "float first, second; Layout layout;",
                     std::string(kBody)}) {}

LibraryKernel TiledProduct::plan(const Tiling& tiling) const {
  const auto& [batch, m, n, k, right_k, right_n, y_batch, y_row, bias_batch] = tiling.geometry;
  Words words;
  words.divisor(ceil_div(n, kTile)).divisor(ceil_div(m, kTile));
  words.ints({m, n, k, right_k, right_n, y_batch, y_row, bias_batch}).attributes(activation_);
  words.append(tiling.layout);
  return as_kernel("tiles", routine_.in_groups(batch * ceil_div(m, kTile) * ceil_div(n, kTile), std::move(words)));
}

TiledMatMul::TiledMatMul(Gpu& gpu, DType dtype, op::Unary activation, int64_t rank)
    : rank_(rank), product_(gpu, dtype, activation, define_matrices(rank)) {}

LibraryKernel TiledMatMul::plan(const MatMulProblem& problem, IntSpan batch, IntSpan a, IntSpan b) const {
  return product_.plan(tile_matrices(rank_, problem, batch, a, b));
}

}  // namespace stretto::gpu
