#include "backends/cpu/gemm.h"

#include <algorithm>
#include <array>

#include "backends/cpu/product_rows.h"

namespace stretto::cpu {
namespace {

// The work goes by slabs of the depth, so that a slab of one panel (24 KB with AVX2) stays in L1 while the rows pass
// it.
constexpr int64_t kSlabDepth = 384;
// A slab of a block's rows, and the block's results, may each take up to half of a small L2.
constexpr int64_t kBlockFloats = 64 << 10;
constexpr int64_t kBlockColumns = 256;
// The rows' addresses are listed on the stack.
constexpr int64_t kMaxBlockRows = 288;
// Weights on their way to 16 bits pass through the stack, this many rows of a panel at a time.
constexpr int64_t kNarrowedRows = 64;

}  // namespace

Panels::Panels(Isa isa, int64_t depth, int64_t columns, PanelFormat format)
    : kernels_(&gemm_kernels(isa)),
      narrow_(narrow_table(isa).find(format)),
      transpose_(transpose_kernel(isa)),
      format_(format),
      depth_(depth),
      columns_(columns),
      column_floats_(format.column_floats(depth)) {}

std::string Panels::name(std::string_view layout) const {
  return std::string(layout) + ", storage " + std::to_string(static_cast<int>(format_.storage));
}

Panels::Place Panels::place(int64_t panel) const {
  const int64_t first_column = panel * kernels_->panel_width;
  const int64_t columns = std::min(kernels_->panel_width, columns_ - first_column);
  return {first_column, columns, round_up(columns, kernels_->lanes), first_column * column_floats_};
}

void Panels::copy_rows(const Place& place, const float* from, Steps steps, float* to, int64_t rows) const {
  from += place.first_column * steps.column;
  if (place.columns < place.width) std::fill_n(to, rows * place.width, 0.0F);
  if (steps.row == 1) {
    transpose_(from, steps.column, to, place.width, place.columns, rows);
  } else {
    copy_matrix(reinterpret_cast<const std::byte*>(from), steps, reinterpret_cast<std::byte*>(to), {place.width, 1},
                rows, place.columns, sizeof(float));
  }
}

void Panels::pack(int64_t panel, const float* from, Steps steps, float* packed, int64_t first_row, int64_t rows) const {
  if (rows == 0) return;
  const Place at = place(panel);
  if (narrow_ == nullptr) return copy_rows(at, from, steps, packed + at.offset + (first_row * at.width), rows);
  std::array<float, kNarrowedRows * kMaxPanelWidth> wide;
  for (int64_t row = 0; row < rows; row += kNarrowedRows) {
    const int64_t count = std::min(kNarrowedRows, rows - row);
    copy_rows(at, from + (row * steps.row), steps, wide.data(), count);
    narrow(panel, wide.data(), packed, first_row + row, count);
  }
}

void Panels::narrow(int64_t panel, const float* wide, float* packed, int64_t first_row, int64_t rows) const {
  const Place at = place(panel);
  narrow_->narrow(wide, reinterpret_cast<uint16_t*>(packed + at.offset) + (first_row * at.width), rows * at.width);
}

void Panels::widen(int64_t panel, const float* packed, int64_t first_row, int64_t rows, float* wide) const {
  const Place at = place(panel);
  narrow_->widen({reinterpret_cast<const std::byte*>(packed + at.offset), at.width, first_row, rows, format_}, wide);
}

GemmShape GemmShape::plain(int64_t rows, int64_t depth, int64_t stride, int64_t columns, int64_t out_stride) {
  return {LoopNest(Ints{rows}, {{stride}}), {{0, depth}}, columns, out_stride};
}

Gemm::Gemm(Isa isa, GemmShape shape, const op::Unary& activation, int threads, PanelFormat format)
    : kernels_(&gemm_kernels(isa)),
      narrow_(narrow_table(isa).find(format)),
      format_(format),
      shape_(std::move(shape)),
      activation_(isa, activation),
      row_count_(shape_.rows.count()) {
  cut_depth();
  cut_result(threads);
}

void Gemm::cut_depth() {
  for (const Segment& segment : shape_.segments) depth_ += segment.length;
  const int64_t slab_count = std::max<int64_t>(ceil_div(depth_, kSlabDepth), 1);
  const int64_t slab_depth = round_up(ceil_div(depth_, slab_count), 16);

  std::vector<Segment> pieces;
  slabs_.push_back({0, 0, 0});
  int64_t row = 0;
  for (Segment rest : shape_.segments) {
    while (rest.length > 0) {
      if (row == slabs_.back().first_row + slab_depth) slabs_.push_back({pieces.size(), 0, row});
      const int64_t length = std::min(rest.length, slabs_.back().first_row + slab_depth - row);
      pieces.push_back({rest.offset, length});
      ++slabs_.back().segment_count;
      slabs_.back().rows += length;
      rest = {rest.offset + length, rest.length - length};
      row += length;
    }
  }
  shape_.segments = std::move(pieces);
  for (Slab& slab : slabs_) slab.bytes_before = format_.bytes_before(slab.first_row);
  column_floats_ = format_.column_floats(depth_);
}

void Gemm::cut_result(int threads) {
  const int64_t tiles = ceil_div(row_count_, kernels_->tile_rows);
  const int64_t panels = ceil_div(shape_.columns, kernels_->panel_width);
  const int64_t slab_depth = std::max<int64_t>(ceil_div(depth_, std::ssize(slabs_)), 1);
  const int64_t block_columns = std::min(shape_.columns, kBlockColumns);
  const int64_t block_rows =
      std::min({kMaxBlockRows, kBlockFloats / slab_depth, kBlockFloats / std::max<int64_t>(block_columns, 1)});
  row_blocks_ = ceil_div(tiles, block_rows / kernels_->tile_rows);
  // A few rows stay in L1 anyway. With a panel to a block, the direct kernel reads all the weights as one stream.
  const bool streams = narrow_ != nullptr && row_count_ <= kDirectRows && slabs_.size() > 1;
  column_blocks_ = streams ? panels : ceil_div(shape_.columns, kBlockColumns);

  // Even a single row costs a cycle or so for each vector of the packed matrix that it reads.
  const double cycles = static_cast<double>(std::max<int64_t>(row_count_, 4) * (depth_ + 4)) *
                        static_cast<double>(shape_.columns) / static_cast<double>(2 * kernels_->lanes);
  const int64_t wanted =
      ceil_div(Team::useful_tasks(cycles * static_cast<double>(shape_.batch), threads), shape_.batch);
  if (wanted > 1 && row_blocks_ > 0 && column_blocks_ > 0) {
    // Each thread reads all of the operand that is not divided, so divide the larger.
    if (row_count_ > shape_.columns) {
      row_blocks_ = std::min(tiles, round_up(std::max(row_blocks_, ceil_div(wanted, column_blocks_)), threads));
    } else {
      column_blocks_ = std::min(panels, round_up(std::max(column_blocks_, ceil_div(wanted, row_blocks_)), threads));
    }
  }
  blocks_ = row_blocks_ * column_blocks_;
  block_cycles_ = static_cast<int64_t>(cycles) / std::max<int64_t>(blocks_, 1);
}

void Gemm::run_block(const GemmOperands& operands, int64_t block) const {
  const bool by_rows = row_count_ > shape_.columns;
  const int64_t row_block = by_rows ? block / column_blocks_ : block % row_blocks_;
  const int64_t column_block = by_rows ? block % column_blocks_ : block / row_blocks_;
  const int64_t width = kernels_->panel_width;
  const int64_t first_row = part_start(row_count_, kernels_->tile_rows, row_blocks_, row_block);
  const int64_t row_count = part_start(row_count_, kernels_->tile_rows, row_blocks_, row_block + 1) - first_row;
  const int64_t begin = part_start(shape_.columns, width, column_blocks_, column_block);
  const int64_t end = part_start(shape_.columns, width, column_blocks_, column_block + 1);

  std::array<const float*, kMaxBlockRows> rows;
  find_rows(shape_.rows, operands.left, first_row, std::span(rows).first(row_count));
  const auto panel_at = [&](int64_t column) { return operands.packed_right + (column * column_floats_); };
  const auto slab_at = [&](int64_t column, const Slab& slab) -> const void* {
    const int64_t panel_width = std::min(width, round_up(shape_.columns - column, kernels_->lanes));
    return reinterpret_cast<const std::byte*>(panel_at(column)) + (slab.bytes_before * panel_width);
  };
  // Where the next block starts. Past the last column lies the next matrix of a batch.
  const bool repeats = row_block + 1 < row_blocks_ && (!by_rows || end == shape_.columns);
  const int64_t next_begin = !repeats ? round_up(end, kernels_->lanes) : by_rows ? 0 : begin;
  const int64_t corner = first_row * shape_.out_stride;
  PanelProduct product{.rows = rows.data(),
                       .row_count = row_count,
                       .out_stride = shape_.out_stride,
                       .low = activation_.low,
                       .high = activation_.high,
                       .next_bits = format_.bits()};
  InterruptPacer pacer;
  for (const Slab& slab : slabs_) {
    const bool first = &slab == &slabs_.front();
    const bool last = &slab == &slabs_.back();
    pacer.count(row_count * (end - begin) * slab.rows / (2 * kernels_->lanes));
    product.segments = std::span(shape_.segments).subspan(slab.first_segment, slab.segment_count);
    product.start_stride = first ? 0 : shape_.out_stride;
    product.clamps = last && activation_.clamps;
    for (int64_t column = begin; column < end; column += width) {
      product.columns = std::min(width, end - column);
      product.out = operands.out + corner + column;
      product.start = !first ? product.out : operands.bias != nullptr ? operands.bias + column : nullptr;
      product.residual = last && operands.residual != nullptr ? operands.residual + corner + column : nullptr;
      product.next_panel = column + width < end ? slab_at(column + width, slab)
                           : !last              ? slab_at(begin, (&slab)[1])
                                                : panel_at(next_begin);
      if (narrow_ != nullptr) {
        multiply_narrow(product, panel_at(column), slab);
      } else {
        product.panel = static_cast<const float*>(slab_at(column, slab));
        kernels_->multiply(product);
      }
    }
  }

  float* out = operands.out + corner + begin;
  if (end - begin == shape_.out_stride) return activation_.finish(out, row_count * shape_.out_stride);
  for (int64_t row = 0; row < row_count; ++row) activation_.finish(out + (row * shape_.out_stride), end - begin);
}

// Not inlined, so that products in float32 do not have its buffer on their stack.
[[gnu::noinline]] void Gemm::multiply_narrow(PanelProduct& product, const float* panel, const Slab& slab) const {
  const NarrowSlab narrow{reinterpret_cast<const std::byte*>(panel), round_up(product.columns, kernels_->lanes),
                          slab.first_row, slab.rows, format_};
  // By all the rows and not this block's, since the two kernels round differently and the threads decide the blocks.
  if (row_count_ <= kDirectRows && product.columns == kernels_->panel_width && product.segments.size() == 1) {
    return narrow_->multiply(product, narrow);
  }
  alignas(kAlignment) std::array<float, kSlabDepth * kMaxPanelWidth> wide;
  narrow_->widen(narrow, wide.data());
  product.panel = wide.data();
  kernels_->multiply(product);
  product.panel = nullptr;
}

}  // namespace stretto::cpu
