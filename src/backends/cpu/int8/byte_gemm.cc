#include "backends/cpu/int8/byte_gemm.h"

#include <algorithm>
#include <array>

#include "backends/cpu/product_rows.h"

namespace stretto::cpu {
namespace {

// The sums of so many columns are finished together.
constexpr int64_t kChunkColumns = 128;
// Each block of rows reads all the weights. Where those are few, short blocks keep the sums in L1. Otherwise a slab of
// the rows and the sums share a small L2.
constexpr int64_t kFewWeights = 32 << 10;
constexpr int64_t kFewSums = 6 << 10;
constexpr int64_t kMaxBlockRows = 144;

}  // namespace

/// One block of rows and columns of one group.
class ByteGemm::Task {
 public:
  Task(const ByteGemm& gemm, const Frame& frame, int thread, const ByteRows& left, int64_t group, int64_t row_block)
      : gemm_(gemm),
        panels_(*gemm.panels_),
        dots_(panels_.dots()),
        weights_(*gemm.weights_),
        frame_(frame),
        thread_(thread),
        left_(left),
        group_(group),

        first_row_(part_start(gemm.rows_, dots_.tile_rows, gemm.row_blocks_, row_block)),
        rows_(part_start(gemm.rows_, dots_.tile_rows, gemm.row_blocks_, row_block + 1) - first_row_) {}

  void run(int64_t begin, int64_t end, const Epilogue& epilogue) {
    gather_rows();
    if (!weights_.zeros.empty()) sum_rows();
    int32_t* const sums = gemm_.sums_.in(frame_, thread_);
    for (int64_t first = begin; first < end; first += kChunkColumns) {
      const int64_t width = std::min(kChunkColumns, end - first);
      multiply_chunk(first, width, first + width < end ? first + width : begin, sums);
      epilogue.run(frame_,
                   {sums, false, width, first_row_, rows_, (group_ * weights_.columns) + first,
                    std::min(width, weights_.columns - first), left_.scales != nullptr ? scales_.data() : nullptr});
    }
  }

 private:
  void gather_rows() {
    const int32_t offset = dots_.input == DotInput::kInt8 ? 0x80 : 0;
    for (int64_t i = 0; i < (left_.zero_step > 0 ? rows_ : 1); ++i) {
      zeros_[i] =
          ((left_.zeros != nullptr ? left_.zeros[(first_row_ + i) * left_.zero_step] : 0) ^ left_.flip) - offset;
    }
    for (int64_t i = 0; left_.scales != nullptr && i < rows_; ++i)
      scales_[i] = left_.scales[(first_row_ + i) * left_.scale_step];

    const uint8_t* const first = left_.first + (group_ * weights_.channels);
    if (gemm_.plain_rows_ && dots_.input != DotInput::kInt16 && left_.flip == offset) {
      row_stride_ = gemm_.starts_.strides[0][0];
      row_data_ = reinterpret_cast<const std::byte*>(first) + (first_row_ * row_stride_);
      return;
    }
    row_data_ = gemm_.gathered_.in(frame_, thread_);
    row_stride_ = gemm_.left_stride_;
    std::array<const uint8_t*, kMaxBlockRows> rows;
    find_rows(gemm_.starts_, first, first_row_, std::span(rows).first(rows_));
    (dots_.input == DotInput::kInt16 ? gemm_.bytes_->gather_words : gemm_.bytes_->gather_bytes)(
        {rows.data(), rows_, gemm_.segments_, left_.end, static_cast<uint8_t>(left_.flip ^ offset),
         gemm_.gathered_.in(frame_, thread_), gemm_.left_stride_});
  }

  /// Adds one slab's products with a panel of `columns` to `sums`, or if it is the first, to the row `start`.
  void multiply(int64_t slab, const int8_t* panel, int64_t columns, int32_t* sums, int64_t stride, const int32_t* start,
                const int8_t* next_panel, const Excess& excess = {}) const {
    dots_.multiply({.left = row_data_ + (slab * dots_.input_size()),
                    .left_stride = row_stride_,
                    .rows = rows_,
                    .panel = panel,
                    .depth = std::min(panels_.slab_depth(), panels_.depth() - slab),
                    .columns = columns,
                    .sums = sums,
                    .sums_stride = stride,
                    .start = slab == 0 ? start : sums,
                    .start_stride = slab == 0 ? 0 : stride,
                    .next_panel = next_panel,
                    .room = gemm_.wide_panel_.in(frame_, thread_),
                    .excess = excess});
  }

  void sum_rows() {
    int32_t* const sums = gemm_.row_sums_.in(frame_, thread_);
    for (int64_t slab = 0; slab < panels_.depth(); slab += panels_.slab_depth()) {
      multiply(slab, panels_.ones(slab), dots_.lanes, sums, dots_.lanes, nullptr, nullptr);
    }
    for (int64_t i = 0; i < rows_; ++i) {
      row_sums_[i] = static_cast<int32_t>(sums[i * dots_.lanes] - (zeros_[i * left_.zero_step] * weights_.depth()));
    }
  }

  /// `next` is the first column of the chunk after this.
  void multiply_chunk(int64_t first, int64_t width, int64_t next, int32_t* sums) const {
    const std::span column_sums(panels_.column_sums(group_) + first, width);
    const bool one_zero = left_.zero_step == 0;
    alignas(kAlignment) std::array<int32_t, kChunkColumns> start{};
    if (one_zero) gemm_.bytes_->subtract_outer(start.data(), 0, std::span(zeros_).first(1), column_sums);

    for (int64_t slab = 0; slab < panels_.depth(); slab += panels_.slab_depth()) {
      const int64_t next_slab = slab + panels_.slab_depth();
      for (int64_t j = 0; j < width; j += dots_.panel_width) {
        const int8_t* next_panel = j + dots_.panel_width < width
                                       ? panels_.panel(group_, first + j + dots_.panel_width, slab)
                                   : next_slab < panels_.depth() ? panels_.panel(group_, first, next_slab)
                                                                 : panels_.panel(group_, next, 0);
        multiply(slab, panels_.panel(group_, first + j, slab), std::min(dots_.panel_width, width - j), sums + j, width,
                 &start[j], next_panel, panels_.excess(group_, first + j, slab));
      }
    }
    if (!one_zero) gemm_.bytes_->subtract_outer(sums, width, std::span(zeros_).first(rows_), column_sums);
    if (!weights_.zeros.empty()) {
      gemm_.bytes_->subtract_outer(sums, width, std::span(row_sums_).first(rows_),
                                   std::span(weights_.zeros).subspan((group_ * weights_.columns) + first, width));
    }
  }

  const ByteGemm& gemm_;
  const BytePanels& panels_;
  const DotKernels& dots_;
  const ByteWeights& weights_;
  const Frame& frame_;
  int thread_;
  const ByteRows& left_;
  int64_t group_;
  int64_t first_row_;
  int64_t rows_;
  const std::byte* row_data_ = nullptr;  ///< Gathered, or in place.
  int64_t row_stride_ = 0;
  std::array<int32_t, kMaxBlockRows> zeros_;  ///< Of the rows as the micro-kernel sees them.
  std::array<float, kMaxBlockRows> scales_;
  std::array<int32_t, kMaxBlockRows> row_sums_;
};

ByteGemm::ByteGemm(Isa isa, WeightCache& cache, std::shared_ptr<const ByteWeights> weights, LoopNest starts,
                   std::vector<Segment> segments, int threads, Scratch& scratch)
    : panels_(&BytePanels::get(isa, cache, *weights, threads)),
      bytes_(&byte_kernels(isa)),
      weights_(std::move(weights)),
      starts_(std::move(starts)),
      segments_(std::move(segments)),
      rows_(starts_.count()),
      plain_rows_(starts_.sizes.size() == 1 && segments_.size() == 1 && weights_->depth() == panels_->depth()) {
  const DotKernels& dots = panels_->dots();
  // Long rows lie an odd number of cache lines apart, which spreads them over the sets of the cache.
  const int64_t row_bytes = panels_->depth() * dots.input_size();
  left_stride_ = row_bytes < 8 * kAlignment ? row_bytes : (ceil_div(row_bytes, kAlignment) | 1) * kAlignment;
  cut_result(threads);

  const int64_t block_rows = ceil_div(ceil_div(rows_, dots.tile_rows), row_blocks_) * dots.tile_rows;
  gathered_ = scratch.add<std::byte>((block_rows * left_stride_) + (kByteRowSlack * dots.input_size()), threads);
  sums_ = scratch.add<int32_t>((block_rows * std::min(panels_->columns(), kChunkColumns)) + kByteRowSlack, threads);
  row_sums_ = scratch.add<int32_t>(block_rows * dots.lanes, threads);
  wide_panel_ = scratch.add<int16_t>(panels_->slab_depth() * dots.panel_width, threads);
}

void ByteGemm::cut_result(int threads) {
  const DotKernels& dots = panels_->dots();
  const int64_t depth = panels_->depth();
  const int64_t columns = panels_->columns();
  const int64_t tiles = ceil_div(rows_, dots.tile_rows);
  row_blocks_ = ceil_div(
      tiles, std::min(kMaxBlockRows,
                      depth * columns <= kFewWeights ? kFewSums / std::min(columns, kChunkColumns) : kMaxBlockRows) /
                 dots.tile_rows);
  const double cycles = static_cast<double>(std::max<int64_t>(rows_, 2) * (depth + 16)) * static_cast<double>(columns) /
                        static_cast<double>(2 * dots.lanes * dots.group);
  const int64_t groups = weights_->groups;
  const int64_t wanted = ceil_div(Team::useful_tasks(cycles * static_cast<double>(groups), threads), groups);
  if (wanted > 1 && rows_ > columns) {
    row_blocks_ = std::min(tiles, round_up(std::max(row_blocks_, wanted), threads));
  } else if (wanted > 1) {
    // Every block gathers its rows anew, so the columns are cut no finer than the threads need.
    column_blocks_ = std::min<int64_t>(ceil_div(columns, dots.panel_width), threads);
  }
  block_cycles_ = static_cast<int64_t>(cycles) / (row_blocks_ * column_blocks_);
}

void ByteGemm::run(const Frame& frame, const ByteRows& left, const Epilogue& epilogue) const {
  const int64_t blocks = row_blocks_ * column_blocks_;
  frame.team.for_ranges(weights_->groups * blocks, block_cycles_, [&](int64_t begin, int64_t end, int thread) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t column_block = index % blocks / row_blocks_;
      Task(*this, frame, thread, left, index / blocks, index % row_blocks_)
          .run(part_start(panels_->columns(), panels_->dots().panel_width, column_blocks_, column_block),
               part_start(panels_->columns(), panels_->dots().panel_width, column_blocks_, column_block + 1), epilogue);
    }
  });
}

}  // namespace stretto::cpu
