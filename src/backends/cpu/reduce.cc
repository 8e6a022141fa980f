// Reductions, with one pass for each run of neighbouring axes, and running sums and products.
#include <algorithm>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/reductions.h"
#include "backends/cpu/typed_folds.h"
#include "backends/cpu/typed_rows.h"

namespace stretto::cpu {
namespace {

// The columns that a task takes at the least: a few vectors, and whole cache lines.
constexpr int64_t kStrip = kFoldColumns;

/// Works along the middle axis of [outer, size, inner].
struct Pass {
  int64_t outer;
  int64_t size;
  int64_t inner;

  /// Calls `body(from, shape, to)` with the offsets of each strip of columns, and of its results in [outer, inner].
  template <typename Body>
  void for_each_strip(Team& team, int64_t cycles, const Body& body) const {
    const int64_t strips = ceil_div(inner, kStrip);
    team.for_ranges(outer * strips, cycles, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t matrix = index / strips;
        const int64_t column = index % strips * kStrip;
        body((matrix * size * inner) + column, MatrixShape{size, std::min(kStrip, inner - column), inner},
             (matrix * inner) + column);
      }
    });
  }

  /// `rows` and `columns` are called like that, and reduce along what their names say.
  template <typename Rows, typename Columns>
  void reduce(Team& team, const Rows& rows, const Columns& columns) const {
    if (inner != 1) return for_each_strip(team, size * kStrip / 4, columns);
    team.for_ranges(outer, 8 + (size / 4), [&](int64_t begin, int64_t end, int /*thread*/) {
      rows(begin * size, MatrixShape{end - begin, size, size}, begin);
    });
  }
};

std::vector<Pass> passes_of(const Site& site) {
  const Ints& axes = site.as<op::Reduce>().axes;
  Ints shape = site.inputs[0].shape();
  if (contains(shape, 0)) return {{site.outputs[0].count(), 0, 1}};
  std::vector<Pass> passes;
  for (int64_t first = 0; first < std::ssize(shape); ++first) {
    if (!contains(axes, first) || shape[first] == 1) continue;
    int64_t size = 1;
    int64_t last = first;
    for (; last < std::ssize(shape) && (contains(axes, last) || shape[last] == 1); ++last) {
      size *= std::exchange(shape[last], 1);
    }
    passes.push_back({product(IntSpan(shape).first(first)), size, product(IntSpan(shape).subspan(last))});
  }
  if (passes.empty()) passes.push_back({1, 1, product(shape)});
  return passes;
}

template <typename T>
std::vector<Scratch::Part<T>> room_for_results(std::span<const Pass> passes, Scratch& scratch) {
  std::vector<Scratch::Part<T>> results;
  for (const Pass& pass : passes) results.push_back(scratch.add<T>(pass.outer * pass.inner));
  return results;
}

Call plan_floats(Isa isa, const Site& site) {
  const std::vector<Pass> passes = passes_of(site);
  Scratch scratch;
  const auto results = room_for_results<float>(std::span(passes).first(passes.size() - 1), scratch);
  const auto run = [=, &kernels = reduction_kernels(isa), fn = site.as<op::Reduce>().fn](const Frame& frame) {
    const float* x = frame.input(0);
    for (size_t i = 0; i < passes.size(); ++i) {
      float* out = i < results.size() ? results[i].in(frame) : frame.output();
      const auto with = [&](auto kernel) {
        return [=](int64_t from, MatrixShape shape, int64_t to) { kernel(fn, x + from, shape, out + to); };
      };
      passes[i].reduce(frame.team, with(kernels.reduce_rows), with(kernels.reduce_columns));
      x = out;
    }
  };
  return {"reduce", run, scratch.bytes()};
}

/// In 64 bits from the first pass on, so that a mean is of the true sum.
Call plan_integers(const Site& site) {
  const op::ReduceFn fn = site.as<op::Reduce>().fn;
  const DType dtype = site.inputs[0].dtype();
  const DType wide = is_unsigned(dtype) ? DType::kU64 : DType::kI64;
  const int64_t count = site.outputs[0].count();
  const int64_t divisor = fn == op::ReduceFn::kMean ? site.inputs[0].count() / count : 1;
  const std::vector<Pass> passes = passes_of(site);
  Scratch scratch;
  const auto results = room_for_results<int64_t>(passes, scratch);
  const auto run = [=, narrow = cast_row(wide, dtype)](const Frame& frame) {
    const auto* x = frame.input<std::byte>(0);
    for (size_t i = 0; i < passes.size(); ++i) {
      const DType type = i == 0 ? dtype : wide;
      const IntegerFolds folds = integer_folds(fn, type);
      int64_t* out = results[i].in(frame);
      const auto with = [&, size = size_of(type)](auto fold) {
        return [=](int64_t from, MatrixShape shape, int64_t to) { fold(x + (from * size), shape, out + to); };
      };
      passes[i].reduce(frame.team, with(folds.rows), with(folds.columns));
      x = reinterpret_cast<const std::byte*>(out);
    }
    if (divisor > 1) {
      for (int64_t& sum : std::span(results.back().in(frame), count)) {
        sum = wide == DType::kU64 ? static_cast<int64_t>(static_cast<uint64_t>(sum) / divisor) : sum / divisor;
      }
    }
    const void* totals = x;
    narrow(&totals, frame.outputs[0], count, {});
  };
  return {"reduce_integers", run, scratch.bytes()};
}

}  // namespace

MaybeKernel lower(const op::Reduce& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node) && is_float(node.input(0)->dtype())) return std::nullopt;
  return Kernel{[floats = is_f32(node), isa = machine.isa](const Site& site) {
    return floats ? plan_floats(isa, site) : plan_integers(site);
  }};
}

MaybeKernel lower(const op::Cumulative& op, const Node& /*node*/, Machine& /*machine*/) {
  return Kernel{[op](const Site& site) -> Call {
    const IntSpan sizes = site.inputs[0].shape();
    const Pass pass{product(sizes.first(op.axis)), sizes[op.axis], product(sizes.subspan(op.axis + 1))};
    const DType dtype = site.inputs[0].dtype();
    return {"cumulative", [pass, scan = column_scan(op.fn, dtype), size = size_of(dtype)](const Frame& frame) {
              const int64_t cycles = pass.size * (3 + std::min(pass.inner, kStrip));
              pass.for_each_strip(frame.team, cycles, [&](int64_t at, MatrixShape shape, int64_t /*result*/) {
                scan(frame.input<std::byte>(0) + (at * size), shape, frame.output<std::byte>() + (at * size));
              });
            }};
  }};
}

}  // namespace stretto::cpu
