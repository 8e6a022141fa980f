#include "formats/torch/script/aliases.h"

#include <algorithm>

#include "base/error.h"

namespace stretto::torch::script {

void Aliases::link(const StorageRef& copy, const StorageRef& source) {
  std::set<StorageRef>& sources = sources_[copy];
  sources.insert(source);
  if (const auto earlier = sources_.find(source); earlier != sources_.end() && source != copy) {
    sources.insert(earlier->second.begin(), earlier->second.end());
  }
}

void Aliases::note_write(const StorageRef& storage) {
  std::set<StorageRef> reached;
  if (const auto found = sources_.find(storage); found != sources_.end()) reached = found->second;
  stale_.insert(reached.begin(), reached.end());
  reached.insert(storage);
  const auto is_reached = [&](const StorageRef& source) { return reached.contains(source); };
  for (const auto& [copy, sources] : sources_) {
    if (copy != storage && std::ranges::any_of(sources, is_reached)) stale_.insert(copy);
  }
}

void Aliases::check_read(const StorageRef& storage) const {
  if (stale_.contains(storage)) {
    throw unsupported(
        "a tensor is changed in place after a branch or loop on the inputs may have given it a second name");
  }
}

}  // namespace stretto::torch::script
