#include "backends/cpu/strided_copy.h"

#include <algorithm>
#include <cstring>

namespace stretto::cpu {
namespace {

enum Operand { kFrom, kTo };

// A block is a task's smallest piece. Its source and its copy fit L1 together.
constexpr int64_t kBlockBytes = 16 << 10;
// A transposed block is at least this wide and high, so that it uses whole cache lines on both sides.
constexpr int64_t kTransposeSide = 64;
// Shorter rows cost less to copy by element than to call memcpy for.
constexpr int64_t kMinMemcpyBytes = 32;

template <typename T>
void copy_elements(const std::byte* from, Steps from_steps, std::byte* to, Steps to_steps, int64_t rows,
                   int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* source = from + (row * from_steps.row * kSize);
    std::byte* target = to + (row * to_steps.row * kSize);
    if (from_steps.column == 1 && to_steps.column == 1 && columns * kSize >= kMinMemcpyBytes) {
      std::memcpy(target, source, columns * kSize);
    } else if (from_steps.column == 0 && to_steps.column == 1) {
      T value;
      std::memcpy(&value, source, kSize);
      for (int64_t i = 0; i < columns; ++i) std::memcpy(target + (i * kSize), &value, kSize);
    } else {
      for (int64_t i = 0; i < columns; ++i) {
        std::memcpy(target + (i * to_steps.column * kSize), source + (i * from_steps.column * kSize), kSize);
      }
    }
  }
}

}  // namespace

void copy_matrix(const std::byte* from, Steps from_steps, std::byte* to, Steps to_steps, int64_t rows, int64_t columns,
                 int64_t element_size) {
  const auto copy = element_size == 4   ? copy_elements<uint32_t>
                    : element_size == 8 ? copy_elements<uint64_t>
                    : element_size == 2 ? copy_elements<uint16_t>
                                        : copy_elements<uint8_t>;
  if (columns > 0) copy(from, from_steps, to, to_steps, rows, columns);
}

StridedCopy::StridedCopy(Isa isa, int64_t element_size, IntSpan shape, const Layout& from, const Layout& to)
    : element_size_(element_size),
      from_offset_(from.offset),
      to_offset_(to.offset),
      outer_(shape, {from.strides, to.strides}, 2) {
  if (contains(shape, 0)) return;
  const auto [columns, column_steps] = outer_.take_innermost();
  // Where the source is dense along another axis than the target, those two make the matrix: a transpose.
  const Ints& strides = outer_.strides[kFrom];
  const auto dense = column_steps[kFrom] > 1 ? std::ranges::find(strides, 1) : strides.end();
  const bool transposes = dense != strides.end();
  const auto [rows, row_steps] = transposes ? outer_.take(dense - strides.begin()) : outer_.take_innermost();
  rows_ = rows;
  columns_ = columns;
  from_steps_ = {row_steps[kFrom], column_steps[kFrom]};
  to_steps_ = {row_steps[kTo], column_steps[kTo]};

  const int64_t elements = kBlockBytes / element_size;
  block_columns_ = std::min(columns, transposes ? elements / std::min(rows, kTransposeSide) : elements);
  block_rows_ = std::min(rows, elements / block_columns_);
  if (transposes && element_size == sizeof(float) && to_steps_.column == 1) transpose_ = transpose_kernel(isa);
}

void StridedCopy::run(const void* from, void* to, Team& team) const {
  const int64_t across = ceil_div(columns_, block_columns_);
  const int64_t blocks = ceil_div(rows_, block_rows_) * across;
  const int64_t cycles = block_rows_ * block_columns_ * element_size_ / 8;
  team.for_ranges(outer_.count() * blocks, cycles, [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t row = index % blocks / across * block_rows_;
      const int64_t column = index % across * block_columns_;
      const auto at = [&](Operand operand, int64_t offset, Steps steps) {
        return (offset + outer_.offset(operand, index / blocks) + (row * steps.row) + (column * steps.column)) *
               element_size_;
      };
      const std::byte* source = static_cast<const std::byte*>(from) + at(kFrom, from_offset_, from_steps_);
      std::byte* target = static_cast<std::byte*>(to) + at(kTo, to_offset_, to_steps_);
      const int64_t height = std::min(block_rows_, rows_ - row);
      const int64_t width = std::min(block_columns_, columns_ - column);
      if (transpose_ != nullptr) {
        transpose_(reinterpret_cast<const float*>(source), from_steps_.column, reinterpret_cast<float*>(target),
                   to_steps_.row, width, height);
      } else {
        copy_matrix(source, from_steps_, target, to_steps_, height, width, element_size_);
      }
    }
  });
}

}  // namespace stretto::cpu
