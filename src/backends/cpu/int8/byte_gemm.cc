// The micro-kernels multiply the bytes as they are. With a the left operand, w the weights and z their zero points,
//   sum((a - za) * (w - zw)) = sum(a * w) - za * sum(w) - zw * sum(a - za).
// So a packed matrix has its panels; if any zw is not 0, a panel of ones that makes sum(a); and each column's sum(w).
#include "backends/cpu/int8/byte_gemm.h"

#include <algorithm>
#include <array>

#include "backends/cpu/product_rows.h"

namespace stretto::cpu {
namespace {

// A slab of one panel stays in L1 while the rows pass it.
constexpr int64_t kSlabBytes = 24 << 10;
// The sums of so many columns are finished together.
constexpr int64_t kChunkColumns = 128;
// Each block of rows reads all the weights. Where those are few, short blocks keep the sums in L1. Otherwise a slab of
// the rows and the sums share a small L2.
constexpr int64_t kFewWeights = 32 << 10;
constexpr int64_t kShortBlockRows = 48;
constexpr int64_t kMaxBlockRows = 144;

/// Where the parts of one packed matrix start, in bytes.
struct Parts {
  int64_t ones;
  int64_t column_sums;
  int64_t end;

  Parts(const DotKernels& dots, const ByteWeights& weights) {
    const int64_t depth = round_up(weights.depth(), dots.group);
    const int64_t columns = round_up(weights.columns, dots.lanes);
    ones = checked_mul(depth, columns);
    column_sums = ones + (weights.zeros.empty() ? 0 : depth * dots.lanes);
    end = round_up(column_sums + (columns * int64_t{sizeof(int32_t)}), kAlignment);
  }
};

/// `weight(column, channel, tap)` gives the elements of a panel of `columns`, whose padding is 0 already.
template <typename Weight>
void pack_panel(const DotKernels& dots, const ByteWeights& weights, int64_t columns, const Weight& weight, int8_t* to) {
  const int64_t group = dots.group;
  const int64_t width = round_up(columns, dots.lanes);
  for (int64_t tap = 0, k = 0; tap < weights.taps; ++tap) {
    for (int64_t channel = 0; channel < weights.channels; ++channel, ++k) {
      const int64_t within = k & (group - 1);
      int8_t* row = to + ((k - within) * width) + within;
      for (int64_t column = 0; column < columns; ++column) row[column * group] = weight(column, channel, tap);
    }
  }
}

void pack_matrices(const DotKernels& dots, const ByteWeights& weights, int8_t* packed, Team& team) {
  const Parts parts(dots, weights);
  const int64_t panels = ceil_div(weights.columns, dots.panel_width);
  const int64_t depth = round_up(weights.depth(), dots.group);
  std::fill_n(packed, weights.groups * parts.end, 0);
  team.for_each(weights.groups * panels, [&](int64_t index, int /*thread*/) {
    int8_t* matrix = packed + (index / panels * parts.end);
    const int64_t first = index % panels * dots.panel_width;
    const int64_t first_of_all = (index / panels * weights.columns) + first;
    std::array<uint32_t, kChunkColumns> sums{};
    const auto weight = [&, source = weights.elements()](int64_t column, int64_t channel, int64_t tap) {
      const int8_t value = source.at(first_of_all + column, channel, tap);
      sums[column] += value;
      return value;
    };
    const int64_t columns = std::min(dots.panel_width, weights.columns - first);
    pack_panel(dots, weights, columns, weight, matrix + (first * depth));
    std::copy_n(sums.data(), columns, reinterpret_cast<uint32_t*>(matrix + parts.column_sums) + first);
    if (first == 0 && !weights.zeros.empty()) {
      pack_panel(dots, weights, 1, [](int64_t, int64_t, int64_t) { return int8_t{1}; }, matrix + parts.ones);
    }
  });
}

int32_t wrapping_product(int64_t a, int64_t b) { return static_cast<int32_t>(a * b); }

}  // namespace

/// One block of rows and columns of one group.
class ByteGemm::Task {
 public:
  Task(const ByteGemm& gemm, const Frame& frame, int thread, const ByteRows& left, int64_t group, int64_t row_block)
      : gemm_(gemm),
        dots_(*gemm.dots_),
        weights_(*gemm.weights_),
        frame_(frame),
        thread_(thread),
        left_(left),
        group_(group),
        matrix_(gemm.packed_ + (group * gemm.matrix_bytes_)),
        parts_(dots_, weights_),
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
    for (int64_t i = 0, row = first_row_; i < rows_; ++i, ++row) {
      zeros_[i] = ((left_.zeros != nullptr ? left_.zeros[row * left_.zero_step] : 0) ^ left_.flip) - offset;
      if (left_.scales != nullptr) scales_[i] = left_.scales[row * left_.scale_step];
    }
    std::array<const uint8_t*, kMaxBlockRows> rows;
    find_rows(gemm_.starts_, left_.first + (group_ * weights_.channels), first_row_, std::span(rows).first(rows_));
    (dots_.input == DotInput::kInt16 ? gemm_.bytes_->gather_words : gemm_.bytes_->gather_bytes)(
        {rows.data(), rows_, gemm_.segments_, left_.end, static_cast<uint8_t>(left_.flip ^ offset),
         gemm_.gathered_.in(frame_, thread_), gemm_.left_stride_});
  }

  const int8_t* panel_at(int64_t column, int64_t slab) const {
    return matrix_ + (column * gemm_.depth_) + (slab * std::min(dots_.panel_width, gemm_.columns_ - column));
  }

  /// Adds one slab's products with a panel of `columns` to `sums`, or if it is the first, to the row `start`.
  void multiply(int64_t slab, const int8_t* panel, int64_t columns, int32_t* sums, int64_t stride, const int32_t* start,
                const int8_t* next_panel) const {
    dots_.multiply({.left = gemm_.gathered_.in(frame_, thread_) + (slab * dots_.input_size()),
                    .left_stride = gemm_.left_stride_,
                    .rows = rows_,
                    .panel = panel,
                    .depth = std::min(gemm_.slab_depth_, gemm_.depth_ - slab),
                    .columns = columns,
                    .sums = sums,
                    .sums_stride = stride,
                    .start = slab == 0 ? start : sums,
                    .start_stride = slab == 0 ? 0 : stride,
                    .next_panel = next_panel,
                    .room = gemm_.wide_panel_.in(frame_, thread_)});
  }

  void sum_rows() {
    int32_t* const sums = gemm_.row_sums_.in(frame_, thread_);
    for (int64_t slab = 0; slab < gemm_.depth_; slab += gemm_.slab_depth_) {
      multiply(slab, matrix_ + parts_.ones + (slab * dots_.lanes), dots_.lanes, sums, dots_.lanes, nullptr, matrix_);
    }
    for (int64_t i = 0; i < rows_; ++i) {
      row_sums_[i] = static_cast<int32_t>(sums[i * dots_.lanes] - (zeros_[i] * weights_.depth()));
    }
  }

  /// `next` is the first column of the chunk after this.
  void multiply_chunk(int64_t first, int64_t width, int64_t next, int32_t* sums) const {
    const std::span column_sums(reinterpret_cast<const int32_t*>(matrix_ + parts_.column_sums) + first, width);
    const bool one_zero = left_.zero_step == 0;
    alignas(kAlignment) std::array<int32_t, kChunkColumns> start;
    for (int64_t j = 0; j < width; ++j) start[j] = one_zero ? wrapping_product(-zeros_[0], column_sums[j]) : 0;

    for (int64_t slab = 0; slab < gemm_.depth_; slab += gemm_.slab_depth_) {
      const int64_t next_slab = slab + gemm_.slab_depth_;
      for (int64_t j = 0; j < width; j += dots_.panel_width) {
        const int8_t* next_panel = j + dots_.panel_width < width ? panel_at(first + j + dots_.panel_width, slab)
                                   : next_slab < gemm_.depth_    ? panel_at(first, next_slab)
                                                                 : panel_at(next, 0);
        multiply(slab, panel_at(first + j, slab), std::min(dots_.panel_width, width - j), sums + j, width, &start[j],
                 next_panel);
      }
    }
    if (!one_zero) gemm_.bytes_->subtract_outer(sums, width, std::span(zeros_).first(rows_), column_sums);
    if (!weights_.zeros.empty()) {
      gemm_.bytes_->subtract_outer(sums, width, std::span(row_sums_).first(rows_),
                                   std::span(weights_.zeros).subspan((group_ * weights_.columns) + first, width));
    }
  }

  const ByteGemm& gemm_;
  const DotKernels& dots_;
  const ByteWeights& weights_;
  const Frame& frame_;
  int thread_;
  const ByteRows& left_;
  int64_t group_;
  const int8_t* matrix_;
  Parts parts_;
  int64_t first_row_;
  int64_t rows_;
  std::array<int32_t, kMaxBlockRows> zeros_;  ///< Of the rows as the micro-kernel sees them.
  std::array<float, kMaxBlockRows> scales_;
  std::array<int32_t, kMaxBlockRows> row_sums_;
};

ByteGemm::ByteGemm(Isa isa, WeightCache& cache, std::shared_ptr<const ByteWeights> weights, LoopNest starts,
                   std::vector<Segment> segments, int threads, Scratch& scratch)
    : dots_(&dot_kernels(isa)),
      bytes_(&byte_kernels(isa)),
      weights_(std::move(weights)),
      starts_(std::move(starts)),
      segments_(std::move(segments)),
      rows_(starts_.count()),
      depth_(round_up(weights_->depth(), dots_->group)),
      columns_(round_up(weights_->columns, dots_->lanes)),
      matrix_bytes_(Parts(*dots_, *weights_).end) {
  const Packing packing{fmt::format("{} in {} by {}{}", name(weights_->tensor.dtype()), weights_->groups,
                                    weights_->column_step, weights_->zeros.empty() ? "" : " with ones"),
                        checked_mul(weights_->groups, matrix_bytes_) / int64_t{sizeof(float)},
                        [&](const float* /*from*/, float* to, Team& team) {
                          pack_matrices(*dots_, *weights_, reinterpret_cast<int8_t*>(to), team);
                        }};
  packed_ = reinterpret_cast<const int8_t*>(cache.get(weights_->tensor, packing, threads));

  const int64_t slabs = ceil_div(depth_ * dots_->panel_width * dots_->input_size(), kSlabBytes);
  slab_depth_ = round_up(ceil_div(depth_, slabs), 16);
  // Long rows lie an odd number of cache lines apart, which spreads them over the sets of the cache.
  const int64_t row_bytes = depth_ * dots_->input_size();
  left_stride_ = row_bytes < 8 * kAlignment ? row_bytes : (ceil_div(row_bytes, kAlignment) | 1) * kAlignment;
  cut_result(threads);

  const int64_t block_rows = ceil_div(ceil_div(rows_, dots_->tile_rows), row_blocks_) * dots_->tile_rows;
  gathered_ = scratch.add<std::byte>((block_rows * left_stride_) + (kByteRowSlack * dots_->input_size()), threads);
  sums_ = scratch.add<int32_t>((block_rows * std::min(columns_, kChunkColumns)) + kByteRowSlack, threads);
  row_sums_ = scratch.add<int32_t>(block_rows * dots_->lanes, threads);
  wide_panel_ = scratch.add<int16_t>(slab_depth_ * dots_->panel_width, threads);
}

void ByteGemm::cut_result(int threads) {
  const int64_t tiles = ceil_div(rows_, dots_->tile_rows);
  row_blocks_ = ceil_div(rows_, depth_ * columns_ <= kFewWeights ? kShortBlockRows : kMaxBlockRows);
  const double cycles = static_cast<double>(std::max<int64_t>(rows_, 2) * (depth_ + 16)) *
                        static_cast<double>(columns_) / static_cast<double>(2 * dots_->lanes * dots_->group);
  const int64_t groups = weights_->groups;
  const int64_t wanted = ceil_div(Team::useful_tasks(cycles * static_cast<double>(groups), threads), groups);
  if (wanted > 1 && rows_ > columns_) {
    row_blocks_ = std::min(tiles, round_up(std::max(row_blocks_, wanted), threads));
  } else if (wanted > 1) {
    // Every block gathers its rows anew, so the columns are cut no finer than the threads need.
    column_blocks_ = std::min<int64_t>(ceil_div(columns_, dots_->panel_width), threads);
  }
  block_cycles_ = static_cast<int64_t>(cycles) / (row_blocks_ * column_blocks_);
}

void ByteGemm::run(const Frame& frame, const ByteRows& left, const Epilogue& epilogue) const {
  const int64_t blocks = row_blocks_ * column_blocks_;
  frame.team.for_ranges(weights_->groups * blocks, block_cycles_, [&](int64_t begin, int64_t end, int thread) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t column_block = index % blocks / row_blocks_;
      Task(*this, frame, thread, left, index / blocks, index % row_blocks_)
          .run(part_start(columns_, dots_->panel_width, column_blocks_, column_block),
               part_start(columns_, dots_->panel_width, column_blocks_, column_block + 1), epilogue);
    }
  });
}

}  // namespace stretto::cpu
