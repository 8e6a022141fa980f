// The loops of a detector's post-processing: finding candidates, decoding boxes, and testing one against many.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

/// Boxes of one class, with each field in a row of its own.
struct Rivals {
  /// kMostOverlap is matrix NMS's: the most that the box overlaps a better one.
  enum Field { kX1, kY1, kX2, kY2, kArea, kMostOverlap, kFields };
  /// The loops read whole vectors, so the rows are this much longer than the list can get.
  static constexpr int64_t kSlack = 16;

  float* rows;
  int64_t stride;
  int64_t count;

  float* row(int field) const { return rows + (field * stride); }
};

/// Runs of four numbers, `step` apart. That is 4, or 0 where one run serves every box.
struct Quads {
  const float* first;
  int64_t step;
};

inline constexpr std::array<float, 4> kUnitVariances{1, 1, 1, 1};

struct Decay {
  float factor;
  float most_overlap;
};

/// `pixel` is pixel_size() and overlaps are box_overlap(), both of ir/detection_geometry.h.
struct DetectionLoops {
  /// The scores that `find_above` takes at a time.
  static constexpr int64_t kWord = 64;

  /// Lists `offset` + i for each scores[i] above bars[i % period], and returns how many there are. The bars go on
  /// repeating for another kWord.
  int64_t (*find_above)(const float* scores, int64_t count, const float* bars, int64_t period, int32_t offset,
                        int32_t* found);
  /// op::DecodeBoxes. A box's bits do not depend on where in the list it is. `boxes` may be `deltas`.
  void (*decode)(int64_t count, const float* deltas, Quads priors, Quads variances, float pixel, float* boxes);
  /// Whether its overlap with each rival is at most the threshold.
  bool (*survives)(const Rivals& rivals, const float* box, float pixel, float threshold);
  Decay (*decay_linearly)(const Rivals& rivals, const float* box, float pixel);
  Decay (*decay_by_gaussian)(const Rivals& rivals, const float* box, float pixel, float sigma);
};

const DetectionLoops& detection_loops(Isa isa);

}  // namespace stretto::cpu
