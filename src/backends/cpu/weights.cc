#include "backends/cpu/weights.h"

namespace stretto::cpu {

const float* WeightCache::get(const Tensor& weights, const Packing& packing, int threads) {
  return static_cast<const float*>(get(weights, packing.name, [&]() -> Made {
    const int64_t bytes = checked_mul(packing.floats, sizeof(float));
    const std::shared_ptr<std::byte> packed = allocate(bytes);
    Team team(threads);
    packing.pack(reinterpret_cast<const float*>(weights.bytes()), reinterpret_cast<float*>(packed.get()), team);
    return {packed, bytes};
  }));
}

const void* WeightCache::get(const Tensor& weights, const std::string& name, const std::function<Made()>& make) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[{weights.bytes(), weights.shape(), name}];
  if (!entry.packed) {
    auto [packed, bytes] = make();
    entry = {weights, std::move(packed)};
    bytes_ += bytes;
  }
  return entry.packed.get();
}

int64_t WeightCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

PackedInput::PackedInput(const Site& site, size_t index, WeightCache* cache, Packing packing, Scratch& scratch)
    : index_(index), packing_(std::move(packing)) {
  if (cache != nullptr) {
    packed_ = cache->get(site.inputs[index], packing_, site.threads);
  } else {
    room_ = scratch.add(packing_.floats);
  }
}

const float* PackedInput::get(const Frame& frame) const {
  if (packed_ != nullptr) return packed_;
  packing_.pack(frame.input(index_), room_.in(frame), frame.team);
  return room_.in(frame);
}

}  // namespace stretto::cpu
