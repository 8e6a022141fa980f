#include "ir/sampling.h"

#include "base/error.h"

namespace stretto::sampling {
namespace {

// Models take two or so. The bound keeps a damaged one from running without end.
constexpr int64_t kMostSamples = 1 << 12;

/// Any float, NaN included, as an integer from 0 to `most`.
int64_t clamped(double value, int64_t most) { return std::clamp<int64_t>(convert<int64_t>(value), 0, most); }

}  // namespace

ResizeAxis::ResizeAxis(const op::Resize& op, IntSpan shape, int64_t axis, const float* scales, const float* region)
    : op_(&op), old_size_(shape[axis]), new_size_(op.sizes[axis].value()) {
  const float implied = static_cast<float>(new_size_) / static_cast<float>(old_size_);
  scale_ = scales != nullptr ? scales[axis] : implied;
  if (!std::isfinite(scale_) || scale_ * kScaleSlack < implied) {
    throw bad_input("a scale of {} cannot resize {} pixels to {}", scale_, old_size_, new_size_);
  }
  if (region != nullptr && op.coordinates == op::Coordinates::kCrop) {
    start_ = region[axis];
    end_ = region[std::ssize(shape) + axis];
  }
}

bool ResizeAxis::is_kept() const { return old_size_ == new_size_ && scale_ == 1 && start_ == 0 && end_ == 1; }

float ResizeAxis::coordinate(int64_t i) const {
  const auto x = static_cast<float>(i);
  const auto before = static_cast<float>(old_size_);
  const auto after = static_cast<float>(new_size_);
  const float centered = (x + 0.5F) / scale_;
  if (is_kept()) return x;
  switch (op_->coordinates) {
    case op::Coordinates::kHalfPixel: return centered - 0.5F;
    case op::Coordinates::kHalfPixelSymmetric: {
      const float offset = before / 2 * (1 - (after / (scale_ * before)));
      return static_cast<float>(offset + ((x + 0.5) / scale_) - 0.5);
    }
    case op::Coordinates::kPytorchHalfPixel: return new_size_ > 1 ? centered - 0.5F : 0;
    case op::Coordinates::kAlignCorners: return new_size_ > 1 ? x * (before - 1) / (after - 1) : 0;
    case op::Coordinates::kAsymmetric: return x / scale_;
    case op::Coordinates::kTfHalfPixelForNearest: return centered;
    case op::Coordinates::kCrop: break;
  }
  if (new_size_ == 1) return 0.5F * (start_ + end_) * (before - 1);
  return (start_ * (before - 1)) + (x * (end_ - start_) * (before - 1) / (after - 1));
}

bool ResizeAxis::is_outside(int64_t i) const {
  if (op_->coordinates != op::Coordinates::kCrop) return false;
  const float x = coordinate(i);
  return !(x >= 0 && x <= static_cast<float>(old_size_ - 1));
}

int64_t ResizeAxis::nearest(int64_t i) const {
  constexpr double kHalf = 0.5 + 1e-6;  // As in ONNX Runtime, a tie that the scale's rounding has moved is still one.
  const double x = coordinate(i);
  const double rounded = op_->rounding == op::Rounding::kHalfDown ? std::ceil(x - kHalf)
                         : op_->rounding == op::Rounding::kHalfUp ? std::floor(x + kHalf)
                         : op_->rounding == op::Rounding::kFloor  ? std::floor(x)
                                                                  : std::ceil(x);
  return clamped(rounded, old_size_ - 1);
}

double ResizeAxis::widening() const { return op_->antialias && scale_ < 1 ? 1.0 / scale_ : 1; }

Taps filter_taps(op::Interpolation interpolation, double cubic_a, double x, double widening) {
  const double radius = static_cast<double>(filter_radius(interpolation)) * widening;
  Taps taps;
  for (auto i = static_cast<int64_t>(std::floor(x - radius)) + 1; static_cast<double>(i) < x + radius; ++i) {
    taps.push_back({i, filter_weight(interpolation, cubic_a, (static_cast<double>(i) - x) / widening)});
  }
  return taps;
}

Taps resize_taps(const op::Resize& op, const ResizeAxis& axis, int64_t i) {
  if (axis.is_kept()) return {{i, 1}};
  if (op.interpolation == op::Interpolation::kNearest) return {{axis.nearest(i), 1}};
  Taps taps = filter_taps(op.interpolation, op.cubic_a, axis.coordinate(i), axis.widening());
  double total = 0;
  for (Tap& tap : taps) {
    const int64_t inside = std::clamp<int64_t>(tap.index, 0, axis.old_size() - 1);
    tap = {inside, op.exclude_outside && inside != tap.index ? 0 : tap.weight};
    total += tap.weight;
  }
  for (Tap& tap : taps) tap.weight /= total != 0 ? total : 1;
  return taps;
}

int64_t bordered(const op::GridSample& op, int64_t i, int64_t size) {
  if (i >= 0 && i < size) return i;
  if (op.border == op::Border::kZeros) return -1;
  if (op.border == op::Border::kEdge || size == 1) return i < 0 ? 0 : size - 1;
  // The mirrors stand at the centres of the outer pixels if the corners are aligned, and otherwise at their edges.
  const int64_t period = op.align_corners ? 2 * (size - 1) : 2 * size;
  const int64_t phase = i - (floor_div(i, period) * period);
  return phase < size ? phase : period - phase - (op.align_corners ? 0 : 1);
}

RoiAxis::RoiAxis(const op::RoiAlign& op, float start, float end, int64_t bins, int64_t size) : size_(size) {
  if (op.samples > kMostSamples) throw over_limit("{} samples along each side of a bin are too many", op.samples);
  const float shift = op.half_pixel ? 0.5F : 0;
  start_ = (start * op.scale) - shift;
  const float length = (end * op.scale) - shift - start_;
  bin_size_ = (op.half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(bins);
  count_ = op.samples > 0 ? op.samples : clamped(std::ceil(bin_size_), static_cast<int64_t>(kFarthest));
}

std::pair<int64_t, int64_t> RoiAxis::samples_near_image(float origin) const {
  if (!(bin_size_ > static_cast<float>(size_))) return {0, count_};
  const double per_pixel = static_cast<double>(count_) / bin_size_;
  return {clamped(((-2.0 - origin) * per_pixel) - 1, count_),
          clamped(((static_cast<double>(size_) + 1 - origin) * per_pixel) + 1, count_)};
}

}  // namespace stretto::sampling
