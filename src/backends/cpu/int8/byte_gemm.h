// Products of bytes: cutting the work into blocks that suit the caches.
#pragma once

#include "backends/cpu/int8/byte_panels.h"
#include "backends/cpu/int8/epilogue.h"
#include "backends/cpu/loop_nest.h"

namespace stretto::cpu {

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

  const BytePanels* panels_;
  const ByteKernels* bytes_;
  std::shared_ptr<const ByteWeights> weights_;
  LoopNest starts_;
  std::vector<Segment> segments_;
  int64_t rows_;
  /// Whether the rows lie evenly and whole, so that the micro-kernel can read them in place if it takes their type.
  bool plain_rows_;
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
