// The greatest or least elements along an axis. Every type is turned into integer keys, in blocks that stay in cache.
#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "backends/cpu/countable.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/ranking.h"
#include "backends/cpu/strided_copy.h"

namespace stretto::cpu {
namespace {

// The keys of a block, and the best so far and their rows, fit L1 together.
constexpr int64_t kBlock = 1024;
// Rows this short would leave most of a vector idle, so blocks of them are searched as columns.
constexpr int64_t kShortRow = 15;

template <typename T>
using KeyOf = std::conditional_t<sizeof(T) == sizeof(int64_t), int64_t, int32_t>;

template <typename T>
KeyOf<T> key_of(T x) {
  using Key = KeyOf<T>;
  constexpr Key kGreatest = std::numeric_limits<Key>::max();
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Key>(x) ^ (std::is_unsigned_v<T> && sizeof(T) == sizeof(Key) ? ~kGreatest : 0);
  } else {
    const auto value = convert<std::conditional_t<std::is_same_v<T, double>, double, float>>(x);
    const Key size = std::bit_cast<Key>(value) & kGreatest;
    return std::isnan(value) ? kGreatest : std::signbit(value) ? -size : size;
  }
}

/// The input as [outer, size, inner], and its keys.
template <typename Key>
class Source {
 public:
  Source(Isa isa, const Site& site) : ordering_(&ordering_kernels(isa)) {
    const auto& top = site.as<op::TopK>();
    const IntSpan shape = site.inputs[0].shape();
    const DType dtype = site.inputs[0].dtype();
    outer = product(shape.first(top.axis));
    size = shape[top.axis];
    inner = product(shape.subspan(top.axis + 1));
    k = top.k.value();
    element_size = size_of(dtype);
    flip_ = top.largest ? 0 : -1;
    with_type(dtype, [&]<typename T>(T) {
      if constexpr (std::is_same_v<KeyOf<T>, Key> && !std::is_same_v<T, float>) convert_ = convert_all<T>;
    });
  }

  /// The better an element, the greater its key.
  void make_keys(const std::byte* x, int64_t count, Key* keys) const {
    if constexpr (std::is_same_v<Key, int32_t>) {
      if (convert_ == nullptr) return ordering_->float_keys(reinterpret_cast<const float*>(x), count, flip_, keys);
    }
    convert_(x, count, flip_, keys);
  }

  const std::byte* at(const Frame& frame, int64_t index) const {
    return frame.input<std::byte>(0) + (index * element_size);
  }

  /// Writes one result: the element at `position` in the line that begins at `line`.
  void emit(const Frame& frame, int64_t target, int64_t line, int64_t position) const {
    const std::byte* from = at(frame, line + (position * inner));
    std::byte* to = frame.output<std::byte>(0) + (target * element_size);
    element_size == sizeof(Key) ? std::memcpy(to, from, sizeof(Key)) : std::memcpy(to, from, element_size);
    frame.output<int64_t>(1)[target] = position;
  }

  int64_t outer;
  int64_t size;
  int64_t inner;
  int64_t k;
  int64_t element_size;

 private:
  template <typename T>
  static void convert_all(const std::byte* x, int64_t count, Key flip, Key* keys) {
    // A caller's bool may be any byte, so it is read as one.
    const auto* values = reinterpret_cast<const std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>*>(x);
    for (int64_t i = 0; i < count; ++i) keys[i] = key_of(static_cast<T>(values[i])) ^ flip;
  }

  const OrderingKernels* ordering_;
  Key flip_;
  void (*convert_)(const std::byte* x, int64_t count, Key flip, Key* keys) = nullptr;  ///< Null for float32.
};

/// k = 1 along the innermost axis.
template <typename Key>
Call plan_best_in_rows(Isa isa, const Source<Key>& x, int threads) {
  const int64_t block_rows = std::max<int64_t>(kBlock / x.size, 1);
  Scratch scratch;
  const auto keys = scratch.add<Key>(block_rows * x.size, threads);
  const auto places = scratch.add<Key>(block_rows, threads);
  const auto run = [=, &kernels = ordering_kernels(isa).of<Key>()](const Frame& frame) {
    frame.team.for_ranges(x.outer, 20 + (x.size / 2), [&](int64_t begin, int64_t end, int thread) {
      Key* where = places.in(frame, thread);
      for (int64_t row = begin; row < end; row += block_rows) {
        const int64_t rows = std::min(block_rows, end - row);
        x.make_keys(x.at(frame, row * x.size), rows * x.size, keys.in(frame, thread));
        kernels.best_in_rows(keys.in(frame, thread), rows, x.size, where);
        for (int64_t i = 0; i < rows; ++i) x.emit(frame, row + i, (row + i) * x.size, where[i]);
      }
    });
  };
  return {"arg_best_rows", run, scratch.bytes()};
}

/// k = 1 for many lines side by side: those of an outer axis, or short rows that are first turned into columns.
template <typename Key>
Call plan_best_in_columns(Isa isa, const Source<Key>& x, int threads) {
  const bool turned = x.inner == 1;
  const int64_t columns = turned ? x.outer : x.inner;
  const int64_t width = std::min(columns, turned ? kBlock / 4 : kBlock);
  const int64_t strips = ceil_div(columns, width);
  Scratch scratch;
  const auto lines = scratch.add<Key>(3 * width, threads);
  const auto blocks = scratch.add<std::byte>(turned ? width * x.size * x.element_size : 0, threads);
  const auto search = [=, &kernels = ordering_kernels(isa).of<Key>(), transpose = transpose_kernel(isa)](
                          const Frame& frame, int64_t matrix, int64_t column, int thread) {
    const int64_t count = std::min(width, columns - column);
    const int64_t line_step = turned ? x.size : 1;
    const int64_t first_line = (matrix * x.size * x.inner) + (column * line_step);
    const std::byte* rows = x.at(frame, first_line);
    if (turned) {
      std::byte* block = blocks.in(frame, thread);
      x.element_size == sizeof(float)
          ? transpose(reinterpret_cast<const float*>(rows), x.size, reinterpret_cast<float*>(block), width, count,
                      x.size)
          : copy_matrix(rows, {1, x.size}, block, {width, 1}, x.size, count, x.element_size);
      rows = block;
    }
    Key* keys = lines.in(frame, thread);
    Key* best = keys + width;
    Key* where = best + width;
    x.make_keys(rows, count, best);
    std::fill_n(where, count, 0);
    for (Key row = 1; row < x.size; ++row) {
      x.make_keys(rows + (row * (turned ? width : x.inner) * x.element_size), count, keys);
      kernels.improve(keys, count, row, best, where);
    }
    for (int64_t i = 0; i < count; ++i) {
      x.emit(frame, (matrix * columns) + column + i, first_line + (i * line_step), where[i]);
    }
  };
  const auto run = [=](const Frame& frame) {
    const int64_t tasks = (turned ? 1 : x.outer) * strips;
    frame.team.for_ranges(tasks, width * (4 + (x.size / 2)), [&](int64_t begin, int64_t end, int thread) {
      for (int64_t task = begin; task < end; ++task) search(frame, task / strips, task % strips * width, thread);
    });
  };
  return {"arg_best_columns", run, scratch.bytes()};
}

template <typename Key>
Call plan_ranked(Isa isa, const Source<Key>& x, int threads) {
  Scratch scratch;
  const Ranking<Key> ranking(isa, x.size, threads, scratch);
  const auto dense_lines = scratch.add<std::byte>(x.inner > 1 ? x.size * x.element_size : 0, threads);
  const auto run = [=](const Frame& frame) {
    frame.team.for_ranges(x.outer * x.inner, x.size + (60 * x.k), [&](int64_t begin, int64_t end, int thread) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t line = (index / x.inner * x.size * x.inner) + (index % x.inner);
        const int64_t target = (index / x.inner * x.k * x.inner) + (index % x.inner);
        std::byte* dense = dense_lines.in(frame, thread);
        if (x.inner > 1) copy_matrix(x.at(frame, line), {0, x.inner}, dense, {0, 1}, 1, x.size, x.element_size);
        x.make_keys(x.inner > 1 ? dense : x.at(frame, line), x.size, ranking.keys(frame, thread));
        const auto ranked =
            ranking.between(frame, thread, ranking.bar_for(frame, thread, x.k), std::numeric_limits<Key>::max());
        for (int64_t i = 0; i < x.k; ++i) x.emit(frame, target + (i * x.inner), line, ranked[i].position);
      }
    });
  };
  return {"top_k", run, scratch.bytes()};
}

template <typename Key>
Call plan_top_k(Isa isa, const Site& site) {
  const Source<Key> x(isa, site);
  expect_countable(x.size, "elements to rank");
  if (x.k > 1) return plan_ranked(isa, x, site.threads);
  if (x.inner == 1 && x.size > kShortRow) return plan_best_in_rows(isa, x, site.threads);
  return plan_best_in_columns(isa, x, site.threads);
}

}  // namespace

MaybeKernel lower(const op::TopK& /*op*/, const Node& node, Machine& machine) {
  const auto plan = size_of(node.input(0)->dtype()) == sizeof(int64_t) ? plan_top_k<int64_t> : plan_top_k<int32_t>;
  return Kernel{[plan, isa = machine.isa](const Site& site) { return plan(isa, site); }};
}

}  // namespace stretto::cpu
