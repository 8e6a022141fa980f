// Finds the few of a detector's scores that pass its filter.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/scratch.h"
#include "backends/cpu/simd/detection_loops.h"

namespace stretto::cpu {

class CandidateSearch {
 public:
  struct Place {
    int32_t label;
    int32_t box;
  };

  /// For scores of this shape: [N, C, M], [N, M, C] or [M, C], which counts as one image.
  CandidateSearch(Isa isa, const op::ScoreFilter& filter, IntSpan shape, Scratch& scratch);

  int64_t classes() const { return classes_; }
  int64_t boxes() const { return boxes_; }

  /// The offsets of the candidates among the scores, in order.
  std::span<const int32_t> run(const Frame& frame, const float* scores) const;

  /// Of the score at this offset within an image.
  Place place(int64_t offset) const {
    const auto inner = static_cast<int32_t>(classes_last_ ? classes_ : boxes_);
    const int32_t row = static_cast<int32_t>(offset) / inner;
    const int32_t column = static_cast<int32_t>(offset) % inner;
    return classes_last_ ? Place{column, row} : Place{row, column};
  }

 private:
  const DetectionLoops* loops_;
  bool classes_last_;
  int64_t classes_;
  int64_t boxes_;
  int64_t background_;
  int64_t count_;
  int64_t piece_;  ///< The scores that one task searches: whole boxes' if classes are last, or else one class's.
  int64_t pieces_;
  std::vector<float> bars_;
  Scratch::Part<int32_t> found_;
  Scratch::Part<int64_t> counts_;
};

/// The part of a search's result from one offset up to another.
std::span<const int32_t> between(std::span<const int32_t> found, int64_t first, int64_t last);

}  // namespace stretto::cpu
