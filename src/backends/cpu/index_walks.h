// The places in a tensor that indices name. Gathers read there, and scatters write.
#pragma once

#include <cstring>
#include <utility>

#include "backends/cpu/line_parts.h"
#include "backends/cpu/loop_nest.h"
#include "ir/scalar_math.h"
#include "runtime/backend.h"

namespace stretto::cpu {

// Each walk has `count` runs of `length` elements. `for_each(frame, begin, end, visit)` calls `visit(run, offset)` for
// some of them in order, with the run's offset in the data, in elements. Runs in different multiples of `block` never
// meet the same element.

/// For GatherElements and ScatterElements.
template <typename Index>
class ElementWalk {
 public:
  ElementWalk(const Site& site, int64_t axis)
      : count(site.inputs[1].count()),
        block(product(IntSpan(site.inputs[1].shape()).subspan(axis))),
        size_(site.inputs[0].shape()[axis]),
        lines_({}, {}) {
    Ints strides = dense_strides(site.inputs[0].shape());
    step_ = std::exchange(strides[axis], 0);
    lines_ = LoopNest(site.inputs[1].shape(), {strides}, 2);
    const auto [width, steps] = lines_.take_innermost();
    width_ = width;
    column_step_ = steps[0];
  }

  template <typename Visit>
  void for_each(const Frame& frame, int64_t begin, int64_t end, const Visit& visit) const {
    for_each_part(begin, end, width_, [&](int64_t line, int64_t first, int64_t columns) {
      // Locals stay in registers, where anything else might be changed by any byte that `visit` writes.
      const Visit local_visit = visit;
      const auto* indices = frame.input<Index>(1);
      const int64_t size = size_;
      const int64_t step = step_;
      const int64_t column_step = column_step_;
      const int64_t run = (line * width_) + first;
      int64_t offset = lines_.offset(0, line) + (first * column_step);
      for (int64_t i = run; i < run + columns; ++i, offset += column_step) {
        local_visit(i, offset + (scalar::checked_index(indices[i], size) * step));
      }
    });
  }

  int64_t count;
  int64_t length = 1;
  int64_t block;

 private:
  int64_t size_;
  int64_t step_;
  LoopNest lines_;
  int64_t width_;
  int64_t column_step_;
};

/// For GatherNd and ScatterNd.
template <typename Index>
class RowWalk {
 public:
  RowWalk(const Site& site, int64_t batch_rank) {
    const IntSpan shape = site.inputs[0].shape();
    const IntSpan rows = IntSpan(site.inputs[1].shape()).first(site.inputs[1].rank() - 1);
    const IntSpan indexed = shape.subspan(batch_rank, site.inputs[1].shape().back());
    count = product(rows);
    length = product(shape.subspan(batch_rank + indexed.size()));
    block = product(rows.subspan(batch_rank));
    sizes_.assign(indexed.begin(), indexed.end());
  }

  template <typename Visit>
  void for_each(const Frame& frame, int64_t begin, int64_t end, const Visit& visit) const {
    const auto* index = frame.input<Index>(1) + (begin * std::ssize(sizes_));
    for_each_part(begin, end, block, [&](int64_t batch, int64_t first, int64_t runs) {
      for (int64_t i = first; i < first + runs; ++i) {
        int64_t row = batch;
        for (const int64_t size : sizes_) row = (row * size) + scalar::checked_index(*index++, size);
        visit((batch * block) + i, row * length);
      }
    });
  }

  int64_t count;
  int64_t length;
  int64_t block;

 private:
  Ints sizes_;
};

/// The kernel that calls `plan(site, walk)` with the walk for the node's type of index.
template <template <typename> typename Walk, typename Plan>
Kernel walking_kernel(int64_t attribute, Plan plan) {
  return {[=](const Site& site) {
            return site.inputs[1].dtype() == DType::kI64 ? plan(site, Walk<int64_t>(site, attribute))
                                                         : plan(site, Walk<int32_t>(site, attribute));
          },
          {0}};
}

/// Calls `function` with a function that copies `bytes` bytes, in one instruction if they are one common element.
template <typename Function>
void with_copier(int64_t bytes, const Function& function) {
  if (bytes == 4) return function([](std::byte* to, const std::byte* from) { std::memcpy(to, from, 4); });
  if (bytes == 8) return function([](std::byte* to, const std::byte* from) { std::memcpy(to, from, 8); });
  function([bytes](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
}

}  // namespace stretto::cpu
