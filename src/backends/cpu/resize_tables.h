// The taps of a Resize along each axis: made once where its scales are known, and on each run where they are not.
#pragma once

#include <memory>

#include "backends/cpu/scratch.h"
#include "backends/cpu/simd/blends.h"
#include "ir/sampling.h"

namespace stretto::cpu {

class ResizeTables {
 public:
  ResizeTables(const Site& site, Scratch& scratch);

  bool are_known() const { return known_; }
  /// The axes that are resized, or with scales that are not known, may be.
  const Ints& axes() const { return axes_; }

  /// Call it once for each run, before the others.
  void prepare(const Frame& frame) const;
  /// Has no taps for an axis that is kept.
  TapTable table(const Frame& frame, int64_t axis) const;
  /// Overwrites the results that lie outside a crop.
  void fill_outside(const Frame& frame) const;

 private:
  struct Storage {
    Ints taps;  ///< By axis.
    Tensor rows;
    Tensor weights;

    int32_t* row_data() const { return reinterpret_cast<int32_t*>(rows.mutable_bytes()); }
    float* weight_data() const { return reinterpret_cast<float*>(weights.mutable_bytes()); }
  };

  sampling::ResizeAxis axis_of(const Frame& frame, int64_t axis) const;

  op::Resize op_;
  Ints shape_;
  Ints out_shape_;
  Tensor outside_value_;
  bool known_ = true;
  Ints axes_;
  Ints places_;  ///< Where the table of each axis begins.
  std::shared_ptr<Storage> storage_;
  Scratch::Part<int64_t> taps_;
  Scratch::Part<int32_t> rows_;
  Scratch::Part<float> weights_;
};

}  // namespace stretto::cpu
