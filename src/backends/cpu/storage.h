// How a product's float32 weights are packed, and in which type.
#pragma once

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"

namespace stretto::cpu {

struct WeightStore {
  WeightCache* cache = nullptr;  ///< Null where the weights are no constant.
  PanelFormat format;
};

/// For a float32 input. It is packed as `dtype` if it is a constant that this holds to full precision, with a factor of
/// `margin` to spare at both ends of the range, and if its layer is not to be kept in float32.
WeightStore store_as(DType dtype, Machine& machine, const Node& node, size_t input, float margin = 1);

inline WeightStore store_for(Machine& machine, const Node& node, size_t input) {
  return store_as(machine.precision, machine, node, input);
}

/// Each group's weights [outputs, inputs, taps] become a matrix [taps * inputs, outputs].
Packing pack_filters(const Panels& panels, int64_t groups, int64_t outputs, int64_t inputs, int64_t taps);
/// Weights [channels, taps] become [taps, channels].
Packing pack_by_tap(Isa isa, int64_t channels, int64_t taps);

}  // namespace stretto::cpu
