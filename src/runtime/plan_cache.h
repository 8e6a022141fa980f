// The plans of one stage, for the sizes that it has seen most recently.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "runtime/plan.h"

namespace stretto {

/// Safe to use from many threads. A plan that is evicted lives on for as long as a run holds it.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  /// Null on a miss.
  std::shared_ptr<const Plan> find(const Ints& key);
  /// Returns the plan that the cache holds, which is another where a second thread was quicker.
  std::shared_ptr<const Plan> insert(const Ints& key, Plan plan);

  void clear();
  size_t size() const;

 private:
  using Entries = std::list<std::pair<Ints, std::shared_ptr<const Plan>>>;

  size_t capacity_;
  mutable std::mutex mutex_;
  Entries entries_;  ///< The most recently used first.
  std::map<Ints, Entries::iterator> index_;
};

}  // namespace stretto
