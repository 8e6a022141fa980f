#include "runtime/plan_cache.h"

namespace stretto {

std::shared_ptr<const Plan> PlanCache::find(const Ints& key) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

std::shared_ptr<const Plan> PlanCache::insert(const Ints& key, Plan plan) {
  // Made before the lock is taken; `entry` also carries an evicted plan out, to be destroyed after it is released.
  Entries entry;
  entry.emplace_back(key, std::make_shared<const Plan>(std::move(plan)));

  const std::lock_guard lock(mutex_);
  const auto [position, is_new] = index_.try_emplace(key, entry.begin());
  std::shared_ptr<const Plan> held = position->second->second;
  if (is_new) entries_.splice(entries_.begin(), entry);
  if (entries_.size() > capacity_) {
    index_.erase(entries_.back().first);
    entry.splice(entry.end(), entries_, std::prev(entries_.end()));
  }
  return held;
}

void PlanCache::clear() {
  Entries dropped;
  const std::lock_guard lock(mutex_);
  index_.clear();
  dropped.swap(entries_);
}

size_t PlanCache::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

}  // namespace stretto
