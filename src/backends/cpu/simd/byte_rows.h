// The loops on either side of an int8 kernel's sums: from bytes to what it multiplies, and from sums back to bytes.
//
// They see every byte as unsigned. An int8 is the same with its top bit flipped, and its zero point 128 higher.
#pragma once

#include <span>

#include "backends/cpu/simd/gemm_tiles.h"
#include "backends/cpu/simd/rows.h"

namespace stretto::cpu {

/// How far past its end a buffer of sums, scales or gathered rows may be touched, in elements.
inline constexpr int64_t kByteRowSlack = 64;

/// Copies the segments of each row end to end.
struct RowGather {
  const uint8_t* const* rows;
  int64_t row_count;
  std::span<const Segment> segments;
  const uint8_t* end;  ///< Of the memory that holds the rows.
  uint8_t flip;        ///< What each byte is xored with.
  std::byte* to;
  int64_t to_stride;  ///< In bytes.
};

/// out = clamp(sums * row_scales * scales + bias + residual * residual_scale), rounded and plus `zero` if it is bytes.
struct Rescale {
  const void* sums;
  int64_t sums_stride;
  int64_t rows;
  int64_t columns;
  const float* row_scales;  ///< Null for 1.
  const float* scales;
  const float* bias;

  // At most one is not null. Their rows are `residual_stride` apart.
  const float* float_residual;
  const uint8_t* byte_residual;
  int64_t residual_stride;
  uint8_t residual_flip;
  float residual_scale;

  float low;
  float high;
  int32_t zero;
  uint8_t flip;
  void* out;
  int64_t out_stride;
};

using RescaleFunction = void (*)(const Rescale& rescale);

struct ByteKernels {
  void (*gather_bytes)(const RowGather& gather);
  void (*gather_words)(const RowGather& gather);  ///< As int16.
  /// sums[i][j] -= by_row[i] * by_column[j], wrapping.
  void (*subtract_outer)(int32_t* sums, int64_t stride, std::span<const int32_t> by_row,
                         std::span<const int32_t> by_column);
  /// The sum of each column.
  void (*sum_columns)(const uint8_t* from, int64_t rows, int64_t columns, int64_t stride, uint8_t flip, int32_t* sums);

  /// By whether the sums are float and not int32, and then by whether the result is bytes and not float.
  RescaleFunction rescale[2][2];

  /// By whether the bytes are signed. These read the scale and the zero point from the attributes `a` and `b`.
  RowFunction quantize[2];
  RowFunction dequantize[2];
  /// These read a scale and a zero point for each element, from their second and third operands. The third may be null.
  RowFunction quantize_each[2];
  RowFunction dequantize_each[2];
};

const ByteKernels& byte_kernels(Isa isa);

}  // namespace stretto::cpu
