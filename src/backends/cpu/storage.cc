#include "backends/cpu/storage.h"

#include "ir/precision.h"

namespace stretto::cpu {
namespace {

struct Format {
  Storage storage;
  float smallest_normal;
  float largest;
};

constexpr Format kF16{Storage::kF16, 0x1p-14F, 65504};
constexpr Format kBF16{Storage::kBF16, 0, 0x1.fep127F};  // Its subnormal numbers are those of float32.

}  // namespace

WeightStore store_as(DType dtype, Machine& machine, const Node& node, size_t input, float margin) {
  const Tensor* weights = node.input(input)->constant();
  WeightStore store{machine.cache_for(node, input)};
  if (weights == nullptr || !is_half(dtype) || stays_f32(node, machine.keep_f32)) return store;
  const Format& format = dtype == DType::kF16 ? kF16 : kBF16;
  const float largest = narrow_table(machine.isa).largest_magnitude(weights->bytes(), weights->count());
  if (largest == 0 || (largest >= format.smallest_normal * margin && largest <= format.largest / margin)) {
    store.format.storage = format.storage;
  }
  return store;
}

Packing pack_filters(const Panels& panels, int64_t groups, int64_t outputs, int64_t inputs, int64_t taps) {
  return {panels.name("filters in " + std::to_string(groups)), checked_mul(groups, panels.floats()),
          [=](const float* from, float* to, Team& team) {
            panels.for_each(team, groups, [&](int64_t group, int64_t panel) {
              for (int64_t tap = 0; tap < taps && inputs > 0; ++tap) {
                panels.pack(panel, from + (group * outputs * inputs * taps) + tap, {taps, inputs * taps},
                            to + (group * panels.floats()), tap * inputs, inputs);
              }
            });
          }};
}

Packing pack_by_tap(Isa isa, int64_t channels, int64_t taps) {
  return {"by tap", channels * taps, [=](const float* from, float* to, Team& /*team*/) {
            transpose_kernel(isa)(from, taps, to, channels, channels, taps);
          }};
}

}  // namespace stretto::cpu
