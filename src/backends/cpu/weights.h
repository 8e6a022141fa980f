// Weights in the layout that a kernel wants: packed once where they are constant, and on each run where they are not.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include "backends/cpu/scratch.h"
#include "runtime/backend.h"

namespace stretto::cpu {

struct Packing {
  /// With the weights' shape, tells this layout from any other.
  std::string name;
  int64_t floats;  ///< The room that it takes, whatever the type of its elements.
  /// `from` may be misaligned.
  std::function<void(const float* from, float* to, Team& team)> pack;
};

/// Shared by all of an engine's plans, which may be made on several threads at once.
class WeightCache {
 public:
  /// Layouts of one name differ from one instruction set to another.
  explicit WeightCache(std::string_view instruction_set = {}) : instruction_set_(instruction_set) {}

  /// Packs on first need, unless that form has been offered. The result lasts as long as the cache.
  const float* get(const Tensor& weights, const Packing& packing, int threads);
  /// The same for a form whose size shows only as it is made. `make` gives that too.
  using Made = std::pair<std::shared_ptr<const void>, int64_t>;
  const void* get(const Tensor& weights, const std::string& name, const std::function<Made()>& make);
  /// The memory of all that it has packed.
  int64_t bytes() const;

  /// The forms that a Packing has made, or that were offered.
  std::vector<PackedWeights> flat_forms() const;
  void offer(const PackedWeights& weights);

 private:
  using Key = std::tuple<const std::byte*, Ints, std::string>;
  struct Entry {
    Tensor source;  ///< Kept, so that its address is not used again.
    std::shared_ptr<const void> packed;
  };

  std::string instruction_set_;
  mutable std::mutex mutex_;
  int64_t bytes_ = 0;
  std::map<Key, Entry> entries_;
  std::map<Key, PackedWeights> flat_forms_;
};

/// One input of a call, packed.
class PackedInput {
 public:
  /// `cache` is null where the input is no constant.
  PackedInput(const Site& site, size_t index, WeightCache* cache, Packing packing, Scratch& scratch);

  /// Call it once for each run, outside any parallel loop.
  const float* get(const Frame& frame) const;
  /// Null where the input is no constant.
  const float* constant() const { return packed_; }

 private:
  size_t index_;
  const float* packed_ = nullptr;
  Packing packing_;
  Scratch::Part<float> room_;
};

}  // namespace stretto::cpu
