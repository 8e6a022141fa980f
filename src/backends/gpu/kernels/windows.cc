#include "backends/gpu/kernels/windows.h"

#include <cstdlib>

namespace stretto::gpu {
namespace {

// A row is a place of the window, a batch is a group of channels, and k runs over the taps and that group's channels.
// The transpose asks, for each tap, which pixel it would have spread to this place.
constexpr std::string_view kWindowRows = R"(
typedef struct { Window window; Divisor group_channels; int channels, filters; } Layout;
typedef struct { Place place; int first_channel; } Row;
FUNCTION Row row_of(const Layout layout, int batch, int m) {
  Row row;
  row.first_channel = batch * layout.group_channels.size;
#if TRANSPOSED
  UNROLL for (int i = 0; i < 3; ++i) {
    row.place.origin[i] = split(&m, layout.window.axis[i].places) + layout.window.axis[i].before;
  }
  row.place.image = m;
#else
  row.place = place_of(layout.window, m);
#endif
  return row;
}
FUNCTION int right_start(const Layout layout, int batch) { return batch * layout.filters; }
FUNCTION int left_offset(const Layout layout, const Row row, int k) {
  const int channel = row.first_channel + split(&k, layout.group_channels);
  int at[3], inside = 1;
  UNROLL for (int i = 0; i < 3; ++i) {
    const Axis axis = layout.window.axis[i];
    const int reach = split(&k, axis.kernel_size) * axis.dilation;
    at[i] = TRANSPOSED ? row.place.origin[i] - reach : row.place.origin[i] + reach;
    if (TRANSPOSED) inside &= at[i] >= 0 && split(&at[i], axis.stride) == 0;
    inside &= is_inside(axis, at[i]);
  }
  return inside ? pixel_at(layout.window, row.place.image, at[2], at[1], at[0]) * layout.channels + channel : -1;
}
)";

}  // namespace

std::string define_window() {
  return R"(
typedef struct { Divisor places, kernel_size, stride; int size, dilation, before, counted_start, counted_end; } Axis;
typedef struct { Axis axis[3]; } Window;
/* An image, and where the window's first tap lies in it. */
typedef struct { int image, origin[3]; } Place;
FUNCTION Place place_of(const Window window, int number) {
  Place place;
  UNROLL for (int i = 0; i < 3; ++i) {
    place.origin[i] = split(&number, window.axis[i].places) * window.axis[i].stride.size - window.axis[i].before;
  }
  place.image = number;
  return place;
}
FUNCTION int is_inside(const Axis axis, int position) { return (uint)position < (uint)axis.size; }
FUNCTION int pixel_at(const Window window, int image, int depth, int row, int column) {
  return ((image * window.axis[2].size + depth) * window.axis[1].size + row) * window.axis[0].size + column;
}
)";
}

std::string define_taps(const op::Window& window) {
  const bool unrolled = window.kernel == Ints{3, 3} || window.kernel == Ints{5, 5};
  return define_window() + define("SIDE", unrolled ? window.kernel[0] : 0) + R"(
#if SIDE
#define TAPS(i) (i == 2 ? 1 : SIDE)
#define FOR_TAPS UNROLL for
#else
#define TAPS(i) a.window.axis[i].kernel_size.size
#define FOR_TAPS for
#endif
#define POSITION(i, tap) (place.origin[i] + tap * a.window.axis[i].dilation)
#define IS_INSIDE(i, tap) is_inside(a.window.axis[i], POSITION(i, tap))
/* Runs the statement for each `tap` of the window at `place` that meets a `pixel` of the image. */
#define FOR_EACH_TAP(statement)                                                                        \
  FOR_TAPS (int d = 0; d < TAPS(2); ++d) {                                                             \
    FOR_TAPS (int r = 0; r < TAPS(1); ++r) {                                                           \
      FOR_TAPS (int c = 0; c < TAPS(0); ++c) {                                                         \
        if (!(IS_INSIDE(2, d) & IS_INSIDE(1, r) & IS_INSIDE(0, c))) continue;                          \
        const int tap = (d * TAPS(1) + r) * TAPS(0) + c;                                               \
        const int pixel = pixel_at(a.window, place.image, POSITION(2, d), POSITION(1, r), POSITION(0, c)); \
        statement;                                                                                     \
      }                                                                                                \
    }                                                                                                  \
  }
)";
}

void add_window(Words& words, const op::Window& window, IntSpan x, IntSpan y, IntSpan counted_before,
                IntSpan counted_after) {
  for (size_t axis = window.kernel.size(); axis-- > 0;) {
    const int64_t size = x[axis + 1];
    const int64_t before = window.pad_before[axis].value();
    const int64_t reach = checked_mul(window.kernel[axis], window.dilations[axis]);
    checked_count(checked_add(reach, std::abs(before) + y[axis + 1]));
    checked_count(checked_add(size + std::abs(before), std::abs(window.pad_after[axis].value())) +
                  window.dilations[axis]);
    words.divisor(y[axis + 1]).divisor(window.kernel[axis]).divisor(window.strides[axis]);
    words.ints({size, window.dilations[axis], before});
    words.ints(
        {counted_before.empty() ? 0 : -counted_before[axis], size + (counted_after.empty() ? 0 : counted_after[axis])});
  }
  for (size_t axis = window.kernel.size(); axis < kMaxSpatialAxes; ++axis) {
    words.divisor(1).divisor(1).divisor(1).ints({1, 1, 0, 0, 1});
  }
}

std::string define_window_rows(bool transposed) {
  return define_window() + define("TRANSPOSED", transposed ? 1 : 0) + std::string(kWindowRows);
}

Tiling tile_windows(const op::Window& window, int64_t groups, IntSpan x, IntSpan y) {
  const int64_t n = y.back() / groups;
  const int64_t k = product(window.kernel) * (x.back() / groups);
  Tiling tiling{{groups, product(y) / y.back(), n, k, 1, k, n, y.back(), n}};
  add_window(tiling.layout, window, x, y);
  tiling.layout.divisor(x.back() / groups).ints({x.back(), n * k});
  return tiling;
}

}  // namespace stretto::gpu
