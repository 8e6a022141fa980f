// Simplifies convolutions and pools.
#include <algorithm>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

/// Adds amounts for every axis to those of a window, unless they crop, or pad the batch or the channels.
bool add_padding(const Shape& amounts, Shape& window) {
  if (amounts.front() != 0 || amounts.back() != 0) return false;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    if (!provably_at_most(0, amounts[axis + 1])) return false;
    window[axis] = window[axis] + amounts[axis + 1];
  }
  return true;
}

// conv(pad(x, 0))  ->  conv(x) with a padded window
Rule fold_padding() {
  return {"fold-padding", any<op::Conv>(), [](Builder& b, const Match& m) -> Value* {
            Values inputs = m.node().inputs();
            const auto* pad = made_by<op::Pad>(inputs[kData]);
            if (pad == nullptr || pad->mode != op::PadMode::kConstant) return nullptr;
            const Node& padding = *inputs[kData]->producer();
            if (padding.input(1) != nullptr && uniform_value(padding.input(1)) != 0) return nullptr;
            op::Conv conv = m.op<op::Conv>();
            if (!add_padding(pad->before, conv.window.pad_before) || !add_padding(pad->after, conv.window.pad_after)) {
              return nullptr;
            }
            inputs[kData] = padding.input(0);
            return b.apply(conv, inputs);
          }};
}

// A pool whose window is the whole image  ->  reduce
Rule pool_to_reduce() {
  const Capture x;
  return {"pool-to-reduce", node<op::Pool>({x}),
          [=](const Match& m) {
            const op::Window& window = m.op<op::Pool>().window;
            const Shape none(window.kernel.size(), 0);
            return window.pad_before == none && window.pad_after == none &&
                   to_shape(window.kernel) == Shape(m[x]->shape().begin() + 1, m[x]->shape().end() - 1);
          },
          [=](Builder& b, const Match& m) {
            const bool average = m.op<op::Pool>().fn == op::PoolFn::kAverage;
            return b.reduce(average ? op::ReduceFn::kMean : op::ReduceFn::kMax, m[x], iota(1, m[x]->rank() - 1));
          }};
}

}  // namespace

Rules window_rules() { return {fold_padding(), pool_to_reduce()}; }

}  // namespace stretto::passes
