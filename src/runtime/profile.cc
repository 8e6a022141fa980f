#include "runtime/profile.h"

#include <algorithm>

#include "base/overloaded.h"
#include "runtime/plan.h"

namespace stretto {

void Profile::before_plan(const Plan& plan) {
  arena_bytes_ = std::max(arena_bytes_, plan.arena_bytes);
  device_arena_bytes_ = std::max(device_arena_bytes_, plan.device_arena_bytes);
}

void Profile::after_node(const Visit& visit) {
  const auto [position, is_new] = positions_.try_emplace(&visit.node, entries_.size());
  if (is_new)
    entries_.push_back({&visit.node, visit.kernel, visit.results.empty() ? Ints() : visit.results[0].shape()});
  Entry& entry = entries_[position->second];
  ++entry.calls;
  entry.seconds += std::chrono::duration<double>(visit.end - visit.start).count();
  entry.flops += visit.flops;
  if (events_.size() < event_limit_) events_.push_back({position->second, visit.start, visit.end});
}

double count_flops(const Op& op, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const auto sums = [](int64_t count, int64_t length) {
    return 2 * static_cast<double>(count) * static_cast<double>(length);
  };
  const auto filter_size = [&] { return product(IntSpan(inputs[kWeights].shape()).subspan(1)); };
  return std::visit(
      Overloaded{[&](const op::MatMul&) { return sums(outputs[0].count(), inputs[kData].shape().back()); },
                 [&](const op::Conv&) { return sums(outputs[0].count(), filter_size()); },
                 [&](const op::ConvTranspose&) { return sums(inputs[kData].count(), filter_size()); },
                 [&](const op::Attention& attention) {
                   const int64_t keys = inputs[1].shape()[attention.kv_heads_first ? 2 : 1];
                   return sums(inputs[0].count() + outputs[0].count(), keys);
                 },
                 [&](const op::Recurrent&) {
                   return sums(inputs[0].shape()[0] * inputs[0].shape()[1], inputs[1].count() + inputs[2].count());
                 },
                 [&](const op::Quantized& quantized) { return count_flops(inner_op(quantized), inputs, outputs); },
                 [](const auto&) { return 0.0; }},
      op);
}

}  // namespace stretto
