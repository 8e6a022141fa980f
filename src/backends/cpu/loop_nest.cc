#include "backends/cpu/loop_nest.h"

namespace stretto::cpu {

LoopNest::LoopNest(IntSpan axis_sizes, const std::vector<Ints>& operand_strides, size_t min_depth)
    : strides(operand_strides.size()) {
  for (size_t axis = 0; axis < axis_sizes.size(); ++axis) {
    const int64_t size = axis_sizes[axis];
    if (size == 1) continue;
    bool merges = !sizes.empty();
    for (size_t i = 0; merges && i < strides.size(); ++i) merges = strides[i].back() == operand_strides[i][axis] * size;
    if (!merges) {
      sizes.push_back(1);
      for (Ints& list : strides) list.emplace_back();
    }
    sizes.back() *= size;
    for (size_t i = 0; i < strides.size(); ++i) strides[i].back() = operand_strides[i][axis];
  }
  while (sizes.size() < min_depth) {
    sizes.insert(sizes.begin(), 1);
    for (Ints& list : strides) list.insert(list.begin(), 0);
  }
}

std::pair<int64_t, Ints> LoopNest::take(size_t loop) {
  const auto remove = [&](Ints& list) {
    const int64_t value = list[loop];
    list.erase(list.begin() + static_cast<int64_t>(loop));
    return value;
  };
  Ints steps;
  for (Ints& list : strides) steps.push_back(remove(list));
  return {remove(sizes), std::move(steps)};
}

}  // namespace stretto::cpu
