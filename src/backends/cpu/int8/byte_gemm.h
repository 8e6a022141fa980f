// Products of bytes: packing the weights into panels, and cutting the work into blocks that suit the caches.
#pragma once

#include "backends/cpu/int8/epilogue.h"
#include "backends/cpu/loop_nest.h"
#include "backends/cpu/simd/dot_tiles.h"
#include "backends/cpu/weights.h"

namespace stretto::cpu {

/// A layer's constant weights, as one [taps * channels, columns] matrix for each group.
struct ByteWeights {
  Tensor tensor;
  int64_t groups;
  int64_t columns;
  int64_t taps;
  int64_t channels;
  /// In the tensor, where a group's columns follow those of the group before, and a channel's taps lie together.
  int64_t column_step;
  int64_t channel_step;
  /// For each column of each group, of the weights seen as int8, with kByteRowSlack to spare. Empty if all are 0.
  std::vector<int32_t> zeros;

  int64_t depth() const { return taps * channels; }

  /// A view that a loop can keep in registers.
  struct Elements {
    const uint8_t* bytes;
    uint8_t flip;
    int64_t column_step;
    int64_t channel_step;

    /// As int8. `column` counts through all groups.
    int8_t at(int64_t column, int64_t channel, int64_t tap) const {
      return static_cast<int8_t>(bytes[(column * column_step) + (channel * channel_step) + tap] ^ flip);
    }
  };

  uint8_t flip() const { return tensor.dtype() == DType::kU8 ? 0x80 : 0; }
  Elements elements() const {
    return {reinterpret_cast<const uint8_t*>(tensor.bytes()), flip(), column_step, channel_step};
  }
};

/// The left operand. A group's rows start `channels` after those of the group before.
struct ByteRows {
  const uint8_t* first;
  const uint8_t* end;
  uint8_t flip;
  /// Each is null, or has an element for every row or, with a step of 0, for all. The zeros are not flipped yet.
  const uint8_t* zeros;
  int64_t zero_step;
  const float* scales;
  int64_t scale_step;
};

/// A planned product. Each task gathers a block of rows in the form that the micro-kernel wants.
class ByteGemm {
 public:
  /// `starts` and `segments` are as in GemmShape.
  ByteGemm(Isa isa, WeightCache& cache, std::shared_ptr<const ByteWeights> weights, LoopNest starts,
           std::vector<Segment> segments, int threads, Scratch& scratch);

  void run(const Frame& frame, const ByteRows& left, const Epilogue& epilogue) const;

 private:
  class Task;

  void cut_result(int threads);

  const DotKernels* dots_;
  const ByteKernels* bytes_;
  std::shared_ptr<const ByteWeights> weights_;
  LoopNest starts_;
  std::vector<Segment> segments_;
  int64_t rows_;
  int64_t depth_;    ///< In whole groups.
  int64_t columns_;  ///< In whole vectors.
  const int8_t* packed_;
  int64_t matrix_bytes_;
  int64_t slab_depth_;
  int64_t left_stride_;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  int64_t block_cycles_ = 0;
  Scratch::Part<std::byte> gathered_;
  Scratch::Part<int32_t> sums_;
  Scratch::Part<int32_t> row_sums_;
  Scratch::Part<int16_t> wide_panel_;
};

}  // namespace stretto::cpu
