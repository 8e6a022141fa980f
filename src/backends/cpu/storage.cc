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

}  // namespace stretto::cpu
