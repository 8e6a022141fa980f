// Operators that read where a tensor of indices says.
#include <cstring>

#include "backends/cpu/index_walks.h"
#include "backends/cpu/kernels.h"
#include "ir/scalar_math.h"

namespace stretto::cpu {
namespace {

/// The data as [outer, size, row], and the result as [outer, indices, row].
struct GatherShape {
  int64_t outer;
  int64_t size;
  int64_t indices;
  int64_t row_bytes;
};

/// `FixedBytes` is the size of a row where that is one element, which makes its copy one instruction; otherwise 0.
template <typename Index, int64_t FixedBytes>
void gather_rows(const GatherShape& shape, const Frame& frame) {
  const auto* indices = frame.input<Index>(1);
  frame.team.for_ranges(shape.outer * shape.indices, 2 + (shape.row_bytes / 8), [&](int64_t begin, int64_t end, int) {
    const int64_t bytes = FixedBytes > 0 ? FixedBytes : shape.row_bytes;
    const std::byte* table = frame.input<std::byte>(0) + (begin / shape.indices * shape.size * bytes);
    std::byte* out = frame.output<std::byte>();
    for (int64_t row = begin, i = begin % shape.indices; row < end; ++row, ++i) {
      if (i == shape.indices) {
        i = 0;
        table += shape.size * bytes;
      }
      std::memcpy(out + (row * bytes), table + (scalar::checked_index(indices[i], shape.size) * bytes), bytes);
    }
  });
}

template <typename Index>
auto gather_for(int64_t row_bytes) {
  return row_bytes == 4 ? gather_rows<Index, 4> : row_bytes == 8 ? gather_rows<Index, 8> : gather_rows<Index, 0>;
}

struct GatherPlanner {
  template <typename Walk>
  Call operator()(const Site& site, const Walk& walk) const {
    const int64_t size = size_of(site.inputs[0].dtype());
    const int64_t bytes = walk.length * size;
    const auto run = [=](const Frame& frame) {
      frame.team.for_ranges(walk.count, 3 + (bytes / 8), [&](int64_t begin, int64_t end, int /*thread*/) {
        with_copier(bytes, [&](const auto& copy) {
          walk.for_each(frame, begin, end,
                        [=, out = frame.output<std::byte>(), x = frame.input<std::byte>(0)](int64_t i, int64_t offset) {
                          copy(out + (i * bytes), x + (offset * size));
                        });
        });
      });
    };
    return {"gather", run};
  }
};

}  // namespace

MaybeKernel lower(const op::Gather& op, const Node& /*node*/, Machine& /*machine*/) {
  const auto plan = [axis = op.axis](const Site& site) -> Call {
    const IntSpan sizes = site.inputs[0].shape();
    const GatherShape shape{product(sizes.first(axis)), sizes[axis], site.inputs[1].count(),
                            product(sizes.subspan(axis + 1)) * size_of(site.inputs[0].dtype())};
    const auto gather = site.inputs[1].dtype() == DType::kI64 ? gather_for<int64_t>(shape.row_bytes)
                                                              : gather_for<int32_t>(shape.row_bytes);
    return {"gather", [=](const Frame& frame) { gather(shape, frame); }};
  };
  return Kernel{plan, {0}};
}

MaybeKernel lower(const op::GatherElements& op, const Node& /*node*/, Machine& /*machine*/) {
  return walking_kernel<ElementWalk>(op.axis, GatherPlanner());
}

MaybeKernel lower(const op::GatherNd& op, const Node& /*node*/, Machine& /*machine*/) {
  return walking_kernel<RowWalk>(op.batch_rank, GatherPlanner());
}

}  // namespace stretto::cpu
