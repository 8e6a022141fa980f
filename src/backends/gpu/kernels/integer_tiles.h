// The tiled product of 8-bit integers, which runs on tensor cores where there are any.
#pragma once

#include <array>

#include "backends/gpu/kernels/tiles.h"

namespace stretto::gpu {

/// Which of a scale's or a zero point's elements goes with an element of the result.
enum class Spread { kOne, kByRow, kByColumn };

/// How an operand, or the result, stands for real numbers.
struct Coding {
  DType dtype = DType::kF32;
  Spread scale = Spread::kOne;
  Spread zero = Spread::kOne;
};

class IntegerTiles {
 public:
  /// Of the data, the weights, the bias and the residual, and then of the result.
  using Codings = std::array<Coding, 5>;
  /// The four operands, a scale and a zero point for each of the codings, and the result. Those absent are null.
  using Buffers = std::array<void*, 15>;

  /// `left` is as for TiledProduct. An element that it leaves out counts as the data's first zero point.
  IntegerTiles(Gpu& gpu, op::Unary activation, const Codings& codings, const std::string& left);

  /// The data's elements along k lie side by side in runs of `run`, which start at multiples of it.
  Dispatch plan(const Tiling& tiling, int64_t run) const;

 private:
  op::Unary activation_;
  Codings codings_;
  Routine routine_;
};

}  // namespace stretto::gpu
