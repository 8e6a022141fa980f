// Slides a window over channels-last images of any rank, for the kernels that treat each channel alone.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "backends/cpu/scratch.h"
#include "backends/cpu/simd/window_tiles.h"
#include "backends/cpu/typed_rows.h"

namespace stretto::cpu {

/// What one row of the result is made from, and where it goes.
struct WindowRow {
  const float* image;
  int64_t image_start = 0;         ///< The index, in the whole image, of the element that `image` points to.
  int64_t image_period = 0;        ///< Above 0, indices wrap around at this one, which is the start of a line.
  const float* weights = nullptr;  ///< [taps, channels]
  const float* bias = nullptr;
  const float* residual = nullptr;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  float* out = nullptr;
};

/// Cuts each row of the result into runs of pixels whose windows meet the border alike, and lists the taps of each run.
/// So the image needs no padded copy, and the inner loops no tests. The common depthwise kernels take a row whole.
class WindowWalk {
 public:
  /// `counted_before` and `counted_after` are as in op::Pool.
  WindowWalk(Isa isa, WindowFunction function, const Site& site, const op::Window& window, const Shape& counted_before,
             const Shape& counted_after, Scratch& scratch);

  /// Reads the frame's data, bias and residual. `weights` is [inputs of a group, taps, channels], or null.
  void run(const Frame& frame, const float* weights, const Activation& activation) const;
  /// The same by lines, or null unless the images have two axes.
  std::shared_ptr<const Linewise> linewise(const Site& site, const op::Window& window, const float* weights,
                                           const Activation& activation) const;

  /// Of the result, where a row runs along the last spatial axis.
  int64_t rows() const { return rows_; }
  int64_t row_floats() const { return axes_.back().places * channels_; }
  int64_t row_cycles() const { return row_floats() * (taps_ + 4) / 8; }
  /// A range of the image's elements that has all that a row reads, and the length of the longest such range.
  std::pair<int64_t, int64_t> reach_of(int64_t row) const;
  int64_t most_reach() const;
  void run_row(const Frame& frame, int thread, int64_t row, const WindowRow& operands) const;

 private:
  /// The window at one place along one axis.
  struct Reach {
    int64_t first_tap;  ///< The taps inside the image are [first_tap, end_tap).
    int64_t end_tap;
    int64_t counted;  ///< The taps that an average divides by.
    bool operator==(const Reach&) const = default;
  };

  struct Axis {
    int64_t places;
    int64_t kernel;
    /// Offsets in the image, in floats: of tap 0 at place 0, between places, and between taps.
    int64_t origin;
    int64_t place_step;
    int64_t tap_step;
    std::vector<Reach> reaches;  ///< By place.
  };

  /// A tap of all axes but the last: its offset in the image, and its number.
  struct RowTap {
    int64_t offset;
    int64_t number;
  };

  /// Lists the taps of one row of the result in `taps`, and multiplies `counted` by their count for an average.
  std::span<RowTap> row_taps(int64_t row, RowTap* taps, int64_t& counted) const;

  void run_whole_row(WindowRun& run, std::span<const RowTap> outer, Tap* taps, const WindowRow& operands) const;
  /// One row with the frame's bias and residual, and its activation.
  void finish_row(const Frame& frame, int thread, int64_t row, WindowRow operands, const Activation& activation) const;

  WindowFunction function_;
  WindowFunction whole_row_ = nullptr;  ///< Used instead, where there is one.
  std::vector<Axis> axes_;
  Ints run_starts_;  ///< Along the last axis, with its end.
  int64_t channels_;
  int64_t kernel_taps_;
  int64_t image_floats_;
  int64_t line_floats_;  ///< Of one line of the image, along the last spatial axis.
  int64_t rows_;
  int64_t taps_ = 1;  ///< The most that lie inside the image.
  Scratch::Part<RowTap> row_taps_;
  Scratch::Part<Tap> run_taps_;
};

/// All but the functions, for a float32 layer with this window. Null unless its images have two axes and some elements.
std::shared_ptr<Linewise> window_lines(const Site& site, const op::Window& window, int64_t cycles);

}  // namespace stretto::cpu
