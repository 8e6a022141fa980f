// Operators that slide a window: convolution, its transpose, and pooling.
#include "ir/eval/loops.h"
#include "ir/eval/operators.h"
#include "ir/scalar_math.h"

namespace stretto::eval {
namespace {

/// Calls `visit(place, tap, pixel)` for each tap of the window at each of its places, where the tap lies inside the
/// image. `places` and `image` are shapes [N, spatial..., C]; the three arguments count in row-major order.
template <typename Visit>
void for_each_tap(const op::Window& window, IntSpan places, IntSpan image, const Visit& visit) {
  const Ints before = to_ints(window.pad_before);
  int64_t place = 0;
  for_each_position(places.first(places.size() - 1), [&](const Ints& at) {
    int64_t tap = -1;
    for_each_position(window.kernel, [&](const Ints& offset) {
      ++tap;
      int64_t pixel = at[0];
      for (size_t axis = 0; axis < offset.size(); ++axis) {
        const int64_t i =
            (at[axis + 1] * window.strides[axis]) + (offset[axis] * window.dilations[axis]) - before[axis];
        if (i < 0 || i >= image[axis + 1]) return;
        pixel = (pixel * image[axis + 1]) + i;
      }
      visit(place, tap, pixel);
    });
    ++place;
  });
}

/// Both kinds of convolution pair the same elements: weights [P, Q / groups, taps] join P channels at the window's
/// places to Q channels in the image. They differ in which side is summed into.
void convolve(const op::Window& window, int64_t groups, bool transposed, Tensors in, const Tensor& out) {
  const Ints& places = transposed ? in[0].shape() : out.shape();
  const Ints& image = transposed ? out.shape() : in[0].shape();
  const int64_t taps = product(window.kernel);
  const int64_t group_size = in[1].shape()[1];
  with_wide_type(out.dtype(), [&]<typename T>(T) {
    const std::vector<T> x = in[0].to_vector<T>();
    const std::vector<T> weights = in[1].to_vector<T>();
    std::vector<T> y(out.count());
    for_each_tap(window, places, image, [&](int64_t place, int64_t tap, int64_t pixel) {
      for (int64_t p = 0; p < places.back(); ++p) {
        const int64_t at_place = (place * places.back()) + p;
        const int64_t in_image = (pixel * image.back()) + (p / (places.back() / groups) * group_size);
        for (int64_t q = 0; q < group_size; ++q) {
          T& sum = y[transposed ? in_image + q : at_place];
          const T weight = weights[(((p * group_size) + q) * taps) + tap];
          sum = scalar::add(sum, scalar::mul(weight, x[transposed ? at_place : in_image + q]));
        }
      }
    });
    out.assign(y);
  });
}

/// The divisor of an average at each place of the window.
Ints counted_taps(const op::Pool& op, const Ints& places, Ints image) {
  op::Window window = op.window;
  for (size_t axis = 0; axis < op.counted_before.size(); ++axis) {
    window.pad_before[axis] = window.pad_before[axis] - op.counted_before[axis];
    image[axis + 1] += (op.counted_before[axis] + op.counted_after[axis]).value();
  }
  Ints counts(product(places) / places.back());
  for_each_tap(window, places, image, [&](int64_t place, int64_t, int64_t) { ++counts[place]; });
  return counts;
}

}  // namespace

void run(const op::Conv& op, Tensors in, Tensors out) { convolve(op.window, op.groups, false, in, out[0]); }

void run(const op::ConvTranspose& op, Tensors in, Tensors out) { convolve(op.window, op.groups, true, in, out[0]); }

void run(const op::Pool& op, Tensors in, Tensors out) {
  const bool average = op.fn == op::PoolFn::kAverage;
  const int64_t channels = in[0].shape().back();
  with_wide_type(out[0].dtype(), [&]<typename T>(T) {
    const std::vector<T> x = in[0].to_vector<T>();
    std::vector<T> y(out[0].count(), average ? 0 : extreme<T>(out[0].dtype(), false));
    for_each_tap(op.window, out[0].shape(), in[0].shape(), [&](int64_t place, int64_t, int64_t pixel) {
      for (int64_t c = 0; c < channels; ++c) {
        T& result = y[(place * channels) + c];
        result = scalar::apply(average ? op::BinaryFn::kAdd : op::BinaryFn::kMax, result, x[(pixel * channels) + c]);
      }
    });
    if (average) {
      const Ints counts = counted_taps(op, out[0].shape(), in[0].shape());
      for (int64_t i = 0; i < std::ssize(y); ++i) y[i] /= static_cast<T>(counts[i / channels]);
    }
    out[0].assign(y);
  });
}

}  // namespace stretto::eval
