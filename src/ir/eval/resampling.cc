// Operators that read an image between its pixels.
#include "ir/eval/loops.h"
#include "ir/eval/operators.h"
#include "ir/sampling.h"
#include "ir/scalar_math.h"

namespace stretto::eval {
namespace {

using op::Interpolation;
using sampling::ResizeAxis;
using sampling::Tap;
using sampling::Taps;

/// Calls `visit(offset, weight)` for each way to choose one tap along every axis. There may be billions of ways for
/// one element of the result.
template <typename Visit>
void for_each_combination(std::span<const Taps> axes, IntSpan strides, InterruptPacer& pacer, const Visit& visit,
                          Tap chosen = {0, 1}) {
  constexpr int64_t kCyclesPerTap = 16;
  pacer.count(kCyclesPerTap);
  if (axes.empty()) return visit(chosen.index, chosen.weight);
  for (const Tap& tap : axes[0]) {
    const Tap next{chosen.index + (tap.index * strides[0]), chosen.weight * tap.weight};
    for_each_combination(axes.subspan(1), strides.subspan(1), pacer, visit, next);
  }
}

Taps grid_taps(const op::GridSample& op, double x, int64_t size) {
  Taps taps = op.interpolation == Interpolation::kNearest
                  ? Taps{{static_cast<int64_t>(std::nearbyint(x)), 1}}
                  : sampling::filter_taps(op.interpolation, sampling::kGridCubicA, x);
  for (Tap& tap : taps) tap.index = sampling::bordered(op, tap.index, size);
  std::erase_if(taps, [](const Tap& tap) { return tap.index < 0; });
  return taps;
}

/// Two for each sample that lies in the image.
Taps bin_taps(const sampling::RoiAxis& axis, int64_t bin) {
  Taps taps;
  axis.for_each_sample(bin, [&](const sampling::RoiAxis::Sample& sample) {
    taps.insert(taps.end(), {{sample.low, 1.0 - sample.fraction}, {sample.high, sample.fraction}});
  });
  return taps;
}

}  // namespace

void run(const op::Resize& op, Tensors in, Tensors out) {
  const Ints& shape = in[0].shape();
  const std::vector<float> scales = optional_values<float>(in, 1);
  const std::vector<float> region = optional_values<float>(in, 2);
  std::vector<ResizeAxis> axes;
  axes.reserve(shape.size());
  for (int64_t axis = 0; axis < in[0].rank(); ++axis) {
    axes.emplace_back(op, shape, axis, scales.empty() ? nullptr : scales.data(),
                      region.empty() ? nullptr : region.data());
  }
  const Ints strides = dense_strides(shape);
  InterruptPacer pacer;
  with_wide_type(in[0].dtype(), [&]<typename T>(T) {
    const std::vector<T> x = in[0].to_vector<T>();
    const auto sample = [&](const Ints& position) {
      std::vector<Taps> taps;
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        if (axes[axis].is_outside(position[axis])) return convert<T>(op.outside_value);
        taps.push_back(resize_taps(op, axes[axis], position[axis]));
      }
      T sum = 0;
      for_each_combination(taps, strides, pacer,
                           [&](int64_t at, double weight) { sum += static_cast<T>(weight) * x[at]; });
      return sum;
    };
    std::vector<T> y;
    for_each_position(out[0].shape(), [&](const Ints& position) { y.push_back(sample(position)); });
    out[0].assign(y);
  });
}

void run(const op::GridSample& op, Tensors in, Tensors out) {
  const Ints& shape = in[0].shape();
  const Ints strides = dense_strides(shape);
  const int64_t rank = in[0].rank() - 2;
  const int64_t channels = shape.back();
  const int64_t points = out[0].count() / channels;
  const std::vector<double> x = in[0].to_vector<double>();
  const std::vector<double> grid = in[1].to_vector<double>();
  std::vector<double> y(out[0].count());
  InterruptPacer pacer;
  for (int64_t point = 0; point < points; ++point) {
    std::vector<Taps> taps{{{point / (points / shape[0]), 1}}};
    for (int64_t axis = 1; axis <= rank; ++axis) {
      const double value = grid[((point + 1) * rank) - axis];
      const double at = in[1].dtype() == DType::kF64
                            ? sampling::grid_coordinate(value, shape[axis], op.align_corners)
                            : sampling::grid_coordinate(static_cast<float>(value), shape[axis], op.align_corners);
      taps.push_back(grid_taps(op, at, shape[axis]));
    }
    for_each_combination(taps, strides, pacer, [&](int64_t at, double weight) {
      for (int64_t c = 0; c < channels; ++c) y[(point * channels) + c] += weight * x[at + c];
    });
  }
  out[0].assign(y);
}

void run(const op::RoiAlign& op, Tensors in, Tensors out) {
  const Ints& shape = in[0].shape();
  const Ints strides = dense_strides(shape);
  const std::vector<double> x = in[0].to_vector<double>();
  const std::vector<float> regions = in[1].to_vector<float>();
  const Ints images = in[2].to_vector<int64_t>();
  std::vector<double> y;
  InterruptPacer pacer;
  for_each_position(IntSpan(out[0].shape()).first(3), [&](const Ints& bin) {
    const float* corners = &regions[4 * bin[0]];
    const sampling::RoiAxis rows(op, corners[1], corners[3], op.height, shape[1]);
    const sampling::RoiAxis columns(op, corners[0], corners[2], op.width, shape[2]);
    const std::vector<Taps> taps{
        {{scalar::checked_index(images[bin[0]], shape[0]), 1}}, bin_taps(rows, bin[1]), bin_taps(columns, bin[2])};
    const double samples = std::max(static_cast<double>(rows.count()) * static_cast<double>(columns.count()), 1.0);
    const bool all_inside = static_cast<double>(taps[1].size() * taps[2].size()) == 4 * samples;
    for (int64_t c = 0; c < shape[3]; ++c) {
      double sum = 0;
      // ONNX takes the maximum of the weighted pixels, and not of the samples that they add up to.
      double greatest = all_inside ? -std::numeric_limits<double>::infinity() : 0;
      for_each_combination(taps, strides, pacer, [&](int64_t at, double weight) {
        sum += weight * x[at + c];
        greatest = scalar::apply(op::BinaryFn::kMax, greatest, weight * x[at + c]);
      });
      y.push_back(op.fn == op::PoolFn::kAverage ? sum / samples : greatest);
    }
  });
  out[0].assign(y);
}

}  // namespace stretto::eval
