// Normalisation layers. A scale or bias may be null. Those named for channels take [N, ..., C].
#pragma once

#include "ir/builder.h"

namespace stretto {

struct Moments {
  Value* mean;
  Value* variance;
};

/// With size 1 along the axes.
Moments moments(Builder& b, Value* x, const Ints& axes);
/// x * scale + bias.
Value* scale_and_shift(Builder& b, Value* x, Value* scale, Value* bias);

/// With given statistics. They, the scale and the bias broadcast to x, and may be of other float types.
Value* batch_norm(Builder& b, Value* x, const Moments& statistics, Value* scale, Value* bias, float epsilon);
/// Over `axis` and all the axes after it. The scale and the bias broadcast to x.
Value* layer_norm(Builder& b, const op::LayerNorm& norm, Value* x, int64_t axis, Value* scale, Value* bias);
/// Over the pixels of each channel.
Value* instance_norm(Builder& b, Value* x, Value* scale, Value* bias, float epsilon);
/// x / (bias + alpha * the mean of x^2 over `size` neighbouring channels) ^ beta.
Value* local_response_norm(Builder& b, Value* x, int64_t size, float alpha, float beta, float bias);

}  // namespace stretto
