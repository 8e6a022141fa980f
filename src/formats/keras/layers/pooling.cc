// Pooling: over windows, over whole images, and to a given size.
#include <array>

#include "formats/keras/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/bins.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::keras {
namespace {

using op::PoolFn;
using op::ReduceFn;

Value* images_of(const Call& call) {
  Value* x = call.real_input();
  if (x->rank() < 3) throw invalid("the input {} has no spatial axes", to_string(x->shape()));
  return call.to_channels_last(x);
}

Value* pool(Builder& b, const Call& call, PoolFn fn) {
  Value* x = images_of(call);
  const Ints sizes = spatial_list(call, "pool_size", x->rank() - 2);
  return call.from_channels_last(b.apply(op::Pool{fn, window_over(call, x, sizes, sizes)}, {x}));
}

Value* adaptive_pool(Builder& b, const Call& call, PoolFn fn) {
  Value* x = images_of(call);
  const Ints counts = call["output_size"].integers(x->rank() - 2);
  if (std::ssize(counts) != x->rank() - 2) throw invalid("output_size {} does not fit the input", to_string(counts));
  constexpr int64_t kMaxBins = 4096;
  for (const int64_t count : counts) {
    if (count < 1 || count > kMaxBins) throw invalid("output_size {} is out of range", to_string(counts));
  }
  return call.from_channels_last(pool_adaptively(b, fn, x, to_shape(counts)));
}

template <ReduceFn Fn>
Results global_pool(Builder& b, const Call& call) {
  Value* x = images_of(call);
  const bool keeps = call["keepdims"].flag();
  Value* y = b.reduce(Fn, x, iota(1, x->rank() - 1), keeps);
  return keeps ? call.from_channels_last(y) : y;
}

Results average_over_steps(Builder& b, const Call& call) {
  Value* mask = call.mask();
  if (mask == nullptr) return global_pool<ReduceFn::kMean>(b, call);
  Value* x = widen(b, images_of(call));
  const bool keeps = call["keepdims"].flag();
  Value* count = b.reduce(ReduceFn::kSum, b.cast(align_mask(b, mask, 3), x->dtype()), {1}, keeps);
  Value* y = b.cast(b.div(b.reduce(ReduceFn::kSum, masked(b, x, mask), {1}, keeps), count), call.dtype());
  return keeps ? call.from_channels_last(y) : y;
}

constexpr std::string_view kWindowOptions = "inputs pool_size strides padding data_format";
constexpr std::string_view kGlobalOptions = "inputs mask data_format keepdims";
constexpr std::string_view kAdaptiveOptions = "inputs output_size data_format";

constexpr auto kLayers = std::to_array<Definition>({
    {"MaxPooling1D MaxPooling2D MaxPooling3D", max_pool, kWindowOptions},
    {"AveragePooling1D AveragePooling2D AveragePooling3D", average_pool, kWindowOptions},
    {"GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D", global_pool<ReduceFn::kMax>, kGlobalOptions},
    {"GlobalAveragePooling1D", average_over_steps, kGlobalOptions},
    {"GlobalAveragePooling2D GlobalAveragePooling3D", global_pool<ReduceFn::kMean>, kGlobalOptions},
    {"AdaptiveMaxPooling1D AdaptiveMaxPooling2D AdaptiveMaxPooling3D", adaptive_max_pool, kAdaptiveOptions},
    {"AdaptiveAveragePooling1D AdaptiveAveragePooling2D AdaptiveAveragePooling3D", adaptive_average_pool,
     kAdaptiveOptions},
});

}  // namespace

Results max_pool(Builder& b, const Call& call) { return pool(b, call, PoolFn::kMax); }
Results average_pool(Builder& b, const Call& call) { return pool(b, call, PoolFn::kAverage); }
Results adaptive_max_pool(Builder& b, const Call& call) { return adaptive_pool(b, call, PoolFn::kMax); }
Results adaptive_average_pool(Builder& b, const Call& call) { return adaptive_pool(b, call, PoolFn::kAverage); }

Definitions pooling_layers() { return kLayers; }

}  // namespace stretto::keras
