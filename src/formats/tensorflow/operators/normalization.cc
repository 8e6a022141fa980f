// Batch norms, also as layer and instance norms use them, and the local response norm.
#include "ir/composites/normalization.h"

#include <algorithm>
#include <array>

#include "formats/tensorflow/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

/// Null for a vector that is known to hold only this number, however long it is.
Value* unless_all(Value* x, double number) {
  const Node* node = x->producer();
  const Tensor* tensor = (node != nullptr && node->as<op::Expand>() != nullptr ? node->input(0) : x)->constant();
  const auto is_number = [&](double value) { return value == number; };
  return tensor != nullptr && std::ranges::all_of(tensor->to_vector<double>(), is_number) ? nullptr : x;
}

/// With the batch's own statistics. Keras writes a layer norm so: one image, with a channel for each row.
Items normalize_by_batch(Builder& b, const Call& node, int64_t axis, float epsilon) {
  Value* x = node.input(0);
  Value* moved = b.move_axis(widen(b, x), axis, 0);
  const bool needs_no_move = axis == 1 && x->size(0) == 1;
  Value* rows =
      b.reshape(needs_no_move ? widen(b, x) : moved, {x->size(axis), product(sizes_between(moved, 1, x->rank()))});
  Value* y = b.apply(op::LayerNorm{epsilon}, {rows});
  y = needs_no_move ? b.reshape(y, x->shape()) : b.move_axis(b.reshape(y, moved->shape()), 0, axis);
  const auto aligned = [&](Value* vector) {
    return vector != nullptr ? align_to_axis(b, vector, axis, x->rank()) : nullptr;
  };
  y = scale_and_shift(b, y, aligned(unless_all(node.input(1), 1)), aligned(unless_all(node.input(2), 0)));

  // The other results are the moving averages, with Bessel's correction.
  const Moments own = moments(b, rows, {1});
  Value* correction = b.div(b.size(rows->size(1), y->dtype()), b.size(max(rows->size(1) - 1, 1), y->dtype()));
  const float factor = node.real("exponential_avg_factor", 1);
  const auto averaged = [&](Value* fresh, size_t input) {
    fresh = b.squeeze(fresh, {1});
    return factor == 1 ? fresh : b.add(b.mul(fresh, factor), b.mul(node.input(input), 1 - factor));
  };
  return {b.cast(y, x->dtype()), averaged(own.mean, 3), averaged(b.mul(own.variance, correction), 4)};
}

Items fused_batch_norm(Builder& b, const Call& node) {
  const int64_t axis = node.is_channels_first() ? 1 : -1;
  const float epsilon = node.real("epsilon", 1e-4F);
  const auto aligned = [&](size_t input) {
    return align_to_axis(b, node.input(input, 1), axis, node.input(0)->rank());
  };
  Items results = node.flag("is_training", true)
                      ? normalize_by_batch(b, node, axis, epsilon)
                      : Items{batch_norm(b, node.input(0), {aligned(3), aligned(4)}, aligned(1), aligned(2), epsilon),
                              node.input(3), node.input(4)};
  // Grappler adds a residual and an activation.
  auto& y = std::get<Value*>(results[0]);
  for (size_t i = 5; i < node.input_count(); ++i) y = b.add(y, node.input(i));
  if (node.choice<bool>("activation_mode", {{"Identity", false}, {"Relu", true}})) y = relu(b, y);
  return results;
}

Items global_batch_norm(Builder& b, const Call& node) {
  Value* scale = node.flag("scale_after_normalization") ? node.input(4) : nullptr;
  return batch_norm(b, node.input(0), {node.input(1), node.input(2)}, scale, node.input(3),
                    node.real("variance_epsilon"));
}

/// Here alpha scales the sum, and not the mean.
Items local_response(Builder& b, const Call& node) {
  const int64_t size = checked_add(checked_mul(node.integer("depth_radius", 5), 2), 1);
  return local_response_norm(b, node.input(0), size, node.real("alpha", 1) * static_cast<float>(size),
                             node.real("beta", 0.5F), node.real("bias", 1));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormWithGlobalNormalization", global_batch_norm},
    {"FusedBatchNorm", fused_batch_norm},
    {"FusedBatchNormV2", fused_batch_norm},
    {"FusedBatchNormV3", fused_batch_norm},
    {"LRN", local_response},
    {"_FusedBatchNormEx", fused_batch_norm},
});

}  // namespace

Operators normalization_operators() { return kOperators; }

}  // namespace stretto::tensorflow
