// The weights of an int8 product, and their packed form.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/simd/dot_tiles.h"
#include "backends/cpu/weights.h"

namespace stretto::cpu {

/// A layer's constant weights, as one [taps * channels, columns] matrix for each group.
struct ByteWeights {
  Tensor tensor;
  int64_t groups;
  int64_t columns;
  int64_t taps;
  int64_t channels;
  /// In the tensor, where a group's columns follow those of the group before, and a channel's taps lie together.
  int64_t column_step;
  int64_t channel_step;
  /// For each column of each group, of the weights seen as int8, with kByteRowSlack to spare. Empty if all are 0.
  std::vector<int32_t> zeros;

  int64_t depth() const { return taps * channels; }

  /// A view that a loop can keep in registers.
  struct Elements {
    const uint8_t* bytes;
    uint8_t flip;
    int64_t column_step;
    int64_t channel_step;

    /// As int8. `column` counts through all groups.
    int8_t at(int64_t column, int64_t channel, int64_t tap) const {
      return static_cast<int8_t>(bytes[(column * column_step) + (channel * channel_step) + tap] ^ flip);
    }
  };

  uint8_t flip() const { return tensor.dtype() == DType::kU8 ? 0x80 : 0; }
  Elements elements() const {
    return {reinterpret_cast<const uint8_t*>(tensor.bytes()), flip(), column_step, channel_step};
  }
};

/// The micro-kernels multiply the bytes as they are. With a the left operand, w the weights and z their zero points,
///   sum((a - za) * (w - zw)) = sum(a * w) - za * sum(w) - zw * sum(a - za).
/// So beside each group's panels this has each column's sum(w), and if any zw is not 0, a panel of ones to make sum(a).
class BytePanels {
 public:
  /// Packs on first need, for the kernels that suit these weights.
  static const BytePanels& get(Isa isa, WeightCache& cache, const ByteWeights& weights, int threads);

  BytePanels(const DotKernels& dots, const ByteWeights& weights, Team& team);

  const DotKernels& dots() const { return *dots_; }
  int64_t depth() const { return depth_; }      ///< In whole steps.
  int64_t columns() const { return columns_; }  ///< Of a group, in whole vectors.
  /// The work goes by slabs of the depth, so that a slab of one panel stays in the cache while the rows pass it.
  int64_t slab_depth() const { return slab_depth_; }

  /// For the panel that starts at `column`, and the slab that starts at `k`.
  const int8_t* panel(int64_t group, int64_t column, int64_t k) const { return panels_ + offset(group, column, k); }
  Excess excess(int64_t group, int64_t column, int64_t k) const;
  /// One vector wide.
  const int8_t* ones(int64_t k) const { return &ones_[k * dots_->lanes]; }
  const int32_t* column_sums(int64_t group) const { return &column_sums_[group * columns_]; }

 private:
  /// As in Excess, with `starts` by slab and then by vector.
  struct PanelExcess {
    std::vector<int32_t> starts;
    std::vector<int32_t> depths;
    std::vector<int8_t> weights;
  };

  int64_t width_at(int64_t column) const { return std::min(dots_->panel_width, columns_ - column); }
  int64_t offset(int64_t group, int64_t column, int64_t k) const {
    return (((group * columns_) + column) * depth_) + (k * width_at(column));
  }
  void pack(const ByteWeights& weights, int64_t group, int64_t first_column);
  PanelExcess take_excess(int8_t* panel, int64_t width) const;
  int64_t bytes() const;

  const DotKernels* dots_;
  int64_t depth_;
  int64_t columns_;
  int64_t slab_depth_;
  std::shared_ptr<std::byte> memory_;
  int8_t* panels_;
  std::vector<int8_t> ones_;
  std::vector<int32_t> column_sums_;
  std::vector<PanelExcess> excess_;  ///< By group, and then by panel.
};

}  // namespace stretto::cpu
