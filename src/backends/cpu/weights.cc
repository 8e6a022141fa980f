#include "backends/cpu/weights.h"

#include <utility>

namespace stretto::cpu {

const float* WeightCache::get(const Tensor& weights, const Packing& packing, int threads) {
  return static_cast<const float*>(get(weights, packing.name, [&]() -> Made {
    const int64_t bytes = checked_mul(packing.floats, sizeof(float));
    const std::string layout = packing.name + " for " + instruction_set_;
    PackedWeights& form = flat_forms_[{weights.bytes(), weights.shape(), layout}];
    if (!form.source || std::cmp_not_equal(form.packed.size(), bytes)) {
      const std::shared_ptr<std::byte> packed = allocate(bytes);
      Team team(threads);
      packing.pack(reinterpret_cast<const float*>(weights.bytes()), reinterpret_cast<float*>(packed.get()), team);
      form = {weights, layout, Blob(packed, bytes)};
    }
    return {form.packed.data(), bytes};
  }));
}

const void* WeightCache::get(const Tensor& weights, const std::string& name, const std::function<Made()>& make) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[{weights.bytes(), weights.shape(), name}];
  if (!entry.packed) {
    auto [packed, bytes] = make();
    entry = {weights, std::move(packed)};
    bytes_ += bytes;
    weights.evict();
  }
  return entry.packed.get();
}

int64_t WeightCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

std::vector<PackedWeights> WeightCache::flat_forms() const {
  const std::lock_guard lock(mutex_);
  std::vector<PackedWeights> forms;
  for (const auto& [key, form] : flat_forms_) {
    if (form.source && form.layout.ends_with(instruction_set_)) forms.push_back(form);
  }
  return forms;
}

void WeightCache::offer(const PackedWeights& weights) {
  if (reinterpret_cast<uintptr_t>(weights.packed.data().get()) % kAlignment != 0) return;
  const std::lock_guard lock(mutex_);
  flat_forms_.try_emplace({weights.source.bytes(), weights.source.shape(), weights.layout}, weights);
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
