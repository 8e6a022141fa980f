// Unsigned bytes have their top bit flipped, as have their zero points, so one signed product serves every pair of
// types. It multiplies the bytes as they are: the zero points come in afterwards, through the sums of rows and columns.
// Types and parameters are arguments, so a model needs one kernel for each activation.
#include "backends/gpu/kernels/integer_tiles.h"

#include "backends/gpu/kernels/formulas.h"

namespace stretto::gpu {
namespace {

constexpr int64_t kTileRows = 128;
constexpr int64_t kTileColumns = 64;
constexpr int64_t kChunkBytes = 16;

// A fragment is what one of a warp's 32 lanes holds of an operand of PTX's mma.m16n8k32. Where there is no such
// instruction, a lane reads the fragments that it would be sent, so the same indexing runs everywhere.
constexpr std::string_view kFragments = R"(
/* Words from one row of a tile to the next: 64 bytes, and 16 more to bring a fragment's rows to different banks. */
#define PITCH 20
typedef struct ALIGNED(16) { uint word[4]; } Chunk;
typedef struct { uint upper[2], lower[2]; } LeftFragment;
typedef struct { uint word[2]; } RightFragment;
/* Columns 2 * (lane % 4) and the next, of rows lane / 4 and the eighth below. */
typedef struct { int upper[2], lower[2]; } Sums;

FUNCTION LeftFragment left_fragment(LOCAL const uint* rows, int lane) {
  LOCAL const uint* at = rows + lane / 4 * PITCH + lane % 4;
  const LeftFragment fragment = {{at[0], at[4]}, {at[8 * PITCH], at[8 * PITCH + 4]}};
  return fragment;
}
FUNCTION RightFragment right_fragment(LOCAL const uint* columns, int lane) {
  LOCAL const uint* at = columns + lane / 4 * PITCH + lane % 4;
  const RightFragment fragment = {{at[0], at[4]}};
  return fragment;
}

FUNCTION int add_dot(int sum, uint x, uint y) {
#ifdef __CUDA_ARCH__
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
  return sum;
#else
  const int4 products = convert_int4(as_char4(x)) * convert_int4(as_char4(y));
  return (uint)sum + (products.x + products.y + products.z + products.w);
#endif
}

#if __CUDA_ARCH__ >= 750 && __CUDA_ARCH__ < 800
FUNCTION void add_8x8x16(int* sums, uint left, uint right) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+r"(sums[0]), "+r"(sums[1]) : "r"(left), "r"(right));
}
#endif

/* Adds the products of 16 rows with 8 columns, all 32 bytes deep. The whole warp takes part. */
FUNCTION Sums add_products(Sums sums, LOCAL const uint* rows, LOCAL const uint* columns, int lane) {
#if __CUDA_ARCH__ >= 750
  const LeftFragment left = left_fragment(rows, lane);
  const RightFragment right = right_fragment(columns, lane);
#endif
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(sums.upper[0]), "+r"(sums.upper[1]), "+r"(sums.lower[0]), "+r"(sums.lower[1])
               : "r"(left.upper[0]), "r"(left.lower[0]), "r"(left.upper[1]), "r"(left.lower[1]),
                 "r"(right.word[0]), "r"(right.word[1]));
#elif __CUDA_ARCH__ >= 750
  UNROLL for (int i = 0; i < 2; ++i) {
    add_8x8x16(sums.upper, left.upper[i], right.word[i]);
    add_8x8x16(sums.lower, left.lower[i], right.word[i]);
  }
#else
  for (int peer = 0; peer < 4; ++peer) {
    const LeftFragment left = left_fragment(rows, lane / 4 * 4 + peer);
    UNROLL for (int j = 0; j < 2; ++j) {
      const RightFragment right = right_fragment(columns, (lane % 4 * 2 + j) * 4 + peer);
      sums.upper[j] = add_dot(add_dot(sums.upper[j], left.upper[0], right.word[0]), left.upper[1], right.word[1]);
      sums.lower[j] = add_dot(add_dot(sums.lower[j], left.lower[0], right.word[0]), left.lower[1], right.word[1]);
    }
  }
#endif
  return sums;
}
)";

constexpr std::string_view kOperands = R"(
#define EACH_BYTE 0x01010101u
typedef struct { int row, column; } Pair;
typedef struct { int flip; Pair scale, zero; } Coding;
FUNCTION int index_at(Pair strides, Pair at) { return at.row * strides.row + at.column * strides.column; }
FUNCTION int signed_value(uint byte, Coding coding) { return (signed char)(byte ^ coding.flip); }
FUNCTION int zero_at(GLOBAL const uchar* zeros, Coding coding, Pair at) {
  return signed_value(zeros ? zeros[index_at(coding.zero, at)] : 0, coding);
}
FUNCTION float real_at(GLOBAL const uchar* values, int index, GLOBAL const float* scales, GLOBAL const uchar* zeros,
                       Coding coding, Pair at) {
  if (!scales) return ((GLOBAL const float*)values)[index];
  return (float)(signed_value(values[index], coding) - zero_at(zeros, coding, at)) * scales[index_at(coding.scale, at)];
}

/* Reads `chunk` from the 16 elements at `first`, where `offset` says where element k lies. Those that it leaves out are
   `outside`, and those past the depth are what flips to 0. */
#define READ_CHUNK(chunk, bytes, whole, offset, outside, flip)                               \
  if (whole) {                                                                               \
    const int k = first, at = k < a.k ? (offset) : -1;                                       \
    UNROLL for (int v = 0; v < 4; ++v) chunk.word[v] = (k < a.k ? outside : flip) * EACH_BYTE; \
    if (at >= 0) chunk = *(GLOBAL const Chunk*)(bytes + at);                                 \
  } else {                                                                                   \
    _Pragma("unroll 1") for (int k = first; k < first + 16; ++k) {                           \
      const int at = k < a.k ? (offset) : -1;                                                \
      const uint byte = at >= 0 ? bytes[at] : k < a.k ? outside : flip;                      \
      UNROLL for (int v = 0; v < 3; ++v) chunk.word[v] = chunk.word[v] >> 8 | chunk.word[v + 1] << 24; \
      chunk.word[3] = chunk.word[3] >> 8 | byte << 24;                                       \
    }                                                                                        \
  }
)";

// A group computes 128 x 64 results, 32 x 32 for each warp, from slabs 64 deep. `tile` holds the slab's 128 rows and
// then its 64 columns; four threads read each of those. The next slab is on its way while one is multiplied.
constexpr std::string_view kBody = R"(
  SHARED Chunk tile[192 * PITCH / 4];
  SHARED int totals[192][4];
  LOCAL uint* words = (LOCAL uint*)tile;
  int batch = GROUP;
  const int first_n = 64 * split(&batch, a.tiles_n), first_m = 128 * split(&batch, a.tiles_m);
  const int line = THREAD / 4, quarter = THREAD % 4, lane = THREAD % 32, warp_m = THREAD / 64, warp_n = THREAD / 32 % 2;
  const int weights = right_start(a.layout, batch) + min(first_n + line, a.n - 1) * a.right_n;
  const uint padding = x_zero ? x_zero[0] : 0;
  Row rows[2];
  UNROLL for (int i = 0; i < 2; ++i) rows[i] = row_of(a.layout, batch, min(first_m + line + 64 * i, a.m - 1));
  Sums sums[2][4] = {};
  Chunk chunks[3] = {};
  int own_totals[3] = {};

  for (int first_k = 0; first_k < a.k + 64; first_k += 64) {
    const int first = first_k + 16 * quarter;
    UNROLL for (int i = 0; i < 2; ++i) {
      READ_CHUNK(chunks[i], x, a.whole_left, left_offset(a.layout, rows[i], k), padding, a.x.flip)
    }
    READ_CHUNK(chunks[2], w, a.whole_right, weights + k * a.right_k, 0, a.w.flip)
    for (int step = 0; step < (first_k > 0 ? 16 : 0); step += 8) {
      UNROLL for (int i = 0; i < 2; ++i) UNROLL for (int j = 0; j < 4; ++j) {
        sums[i][j] = add_products(sums[i][j], words + (32 * warp_m + 16 * i) * PITCH + step,
                                  words + (128 + 32 * warp_n + 8 * j) * PITCH + step, lane);
      }
    }
    BARRIER();
    UNROLL for (int i = 0; i < 3; ++i) {
      UNROLL for (int v = 0; v < 4; ++v) {
        chunks[i].word[v] ^= (i < 2 ? a.x.flip : a.w.flip) * EACH_BYTE;
        own_totals[i] = add_dot(own_totals[i], chunks[i].word[v], EACH_BYTE);
      }
      tile[(line + 64 * i) * (PITCH / 4) + quarter] = chunks[i];
    }
    BARRIER();
  }
  UNROLL for (int i = 0; i < 3; ++i) totals[line + 64 * i][quarter] = own_totals[i];
#define TOTAL(i) ((uint)totals[i][0] + totals[i][1] + totals[i][2] + totals[i][3])

  /* The sums pass through `words`, 8 rows of each warp at a time, so that neighbouring threads finish neighbours. */
  UNROLL for (int part = 0; part < 4; ++part) {
    UNROLL for (int j = 0; j < 4; ++j) UNROLL for (int c = 0; c < 2; ++c) {
      words[(8 * warp_m + lane / 4) * 72 + 32 * warp_n + 8 * j + lane % 4 * 2 + c] =
          part % 2 ? sums[part / 2][j].lower[c] : sums[part / 2][j].upper[c];
    }
    BARRIER();
    _Pragma("unroll 1") for (int r = 0; r < 8; ++r) {
      const int row = 32 * warp_m + 8 * part + r, column = THREAD % 64, m = first_m + row, n = first_n + column;
      if (m >= a.m || n >= a.n) break;
      const Pair at = {batch * a.row_batch + m, batch * a.column_batch + n};
      const int index = batch * a.y_batch + m * a.y_row + n;
      const uint left_zero = zero_at(x_zero, a.x, at), right_zero = zero_at(w_zero, a.w, at);
      const int sum = words[(8 * warp_m + r) * 72 + column] - right_zero * TOTAL(row) -
                      left_zero * (TOTAL(128 + column) - right_zero * a.k);
      if (!x_scale) {
        ((GLOBAL int*)y)[index] = sum;
        continue;
      }
      float real = (float)sum * (x_scale[index_at(a.x.scale, at)] * w_scale[index_at(a.w.scale, at)]);
      if (bias) real += real_at(bias, at.column, bias_scale, bias_zero, a.bias, at);
      if (residual) real += real_at(residual, index, residual_scale, residual_zero, a.residual, at);
      real = activate(real, a.first, a.second);
      if (y_scale) {
        const float steps = rint(real / y_scale[index_at(a.y.scale, at)]) + zero_at(y_zero, a.y, at);
        y[index] = steps != steps ? 0 : (int)fmin(fmax(steps, -128.0f), 127.0f) ^ a.y.flip;
      } else {
        ((GLOBAL float*)y)[index] = real;
      }
    }
    BARRIER();
  }
)";

constexpr std::string_view kBuffers =
    "const uchar* x, const uchar* w, const uchar* bias, const uchar* residual, "
    "const float* x_scale, const uchar* x_zero, const float* w_scale, const uchar* w_zero, "
    "const float* bias_scale, const uchar* bias_zero, const float* residual_scale, const uchar* residual_zero, "
    "const float* y_scale, const uchar* y_zero, uchar* y";

constexpr std::string_view kArguments =
    "Divisor tiles_n, tiles_m; int m, n, k, right_k, right_n, y_batch, y_row, column_batch, row_batch, whole_left, "
    "whole_right; float first, second; Coding x, w, bias, residual, y; Layout layout;";

}  // namespace

IntegerTiles::IntegerTiles(Gpu& gpu, op::Unary activation, const Codings& codings, const std::string& left)
    : activation_(activation),
      codings_(codings),
      routine_(gpu, {define_unary("activate", activation.fn, DType::kF32) + left + std::string(kFragments) +
                         std::string(kOperands),
                     std::string(kBuffers), std::string(kArguments), std::string(kBody)}) {}

Dispatch IntegerTiles::plan(const Tiling& tiling, int64_t run) const {
  const auto& [batch, m, n, k, right_k, right_n, y_batch, y_row, bias_batch] = tiling.geometry;
  const auto flag = [](bool condition) -> int64_t { return condition ? 1 : 0; };
  Words words;
  words.divisor(ceil_div(n, kTileColumns)).divisor(ceil_div(m, kTileRows));
  // A batch is either more columns, as a convolution's groups are, or more rows.
  words.ints({m, n, k, right_k, right_n, y_batch, y_row, bias_batch, bias_batch > 0 ? 0 : m});
  words.ints({flag(run % kChunkBytes == 0), flag(right_k == 1 && k % kChunkBytes == 0)}).attributes(activation_);
  for (const Coding& coding : codings_) {
    words.ints({coding.dtype == DType::kU8 ? 0x80 : 0});
    for (const Spread spread : {coding.scale, coding.zero}) {
      words.ints({flag(spread == Spread::kByRow), flag(spread == Spread::kByColumn)});
    }
  }
  words.append(tiling.layout);
  return routine_.in_groups(batch * ceil_div(m, kTileRows) * ceil_div(n, kTileColumns), std::move(words));
}

}  // namespace stretto::gpu
