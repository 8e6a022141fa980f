#include "backends/cpu/resize_tables.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/countable.h"
#include "backends/cpu/strided_copy.h"

namespace stretto::cpu {
namespace {

using sampling::ResizeAxis;

constexpr int64_t kCyclesPerTap = 64;

enum Input { kImage, kScales, kRegion };

int64_t taps_for(const op::Resize& op, double widening) {
  if (op.interpolation == op::Interpolation::kNearest) return 1;
  return static_cast<int64_t>(std::ceil(2 * static_cast<double>(sampling::filter_radius(op.interpolation)) * widening));
}

void fill_filter(const op::Resize& op, const ResizeAxis& axis, const TapTable& table, int64_t i) {
  // Any taps will do for a pixel that is overwritten afterwards.
  const double x = axis.is_outside(i) ? 0 : axis.coordinate(i);
  const double radius = static_cast<double>(sampling::filter_radius(op.interpolation)) * axis.widening();
  const int64_t first = static_cast<int64_t>(std::floor(x - radius)) + 1;
  double total = 0;
  for (int64_t tap = 0; tap < table.taps; ++tap) {
    const int64_t pixel = std::clamp<int64_t>(first + tap, 0, axis.old_size() - 1);
    const double distance = static_cast<double>(first + tap) - x;
    const bool used = distance < radius && (pixel == first + tap || !op.exclude_outside);
    const double weight =
        used ? sampling::filter_weight<double>(op.interpolation, op.cubic_a, distance / axis.widening()) : 0;
    table.set(tap, i, used ? pixel : -1, static_cast<float>(weight));
    total += weight;
  }
  for (int64_t tap = 0; total != 0 && tap < table.taps; ++tap)
    table.weights[(tap * table.stride) + i] /= static_cast<float>(total);
}

/// Returns the number of taps.
int64_t fill(const op::Resize& op, const ResizeAxis& axis, int32_t* rows, float* weights) {
  if (axis.is_kept()) return 0;
  const TapTable table{rows, weights, taps_for(op, axis.widening()), axis.new_size()};
  InterruptPacer pacer;
  for (int64_t i = 0; i < axis.new_size(); ++i) {
    pacer.count(table.taps * kCyclesPerTap);
    op.interpolation == op::Interpolation::kNearest ? table.set(0, i, axis.nearest(i), 1)
                                                    : fill_filter(op, axis, table, i);
  }
  return table.taps;
}

}  // namespace

ResizeTables::ResizeTables(const Site& site, Scratch& scratch)
    : op_(site.as<op::Resize>()),
      shape_(site.inputs[kImage].shape()),
      out_shape_(site.outputs[0].shape()),
      outside_value_(Tensor::of(site.outputs[0].dtype(), {}, std::vector{op_.outside_value})),
      places_(shape_.size()) {
  const auto known_values = [&](Input input) {
    const Tensor* tensor = site.has_input(input) ? &site.inputs[input] : nullptr;
    if (tensor != nullptr && tensor->bytes() == nullptr) known_ = false;
    return tensor != nullptr ? reinterpret_cast<const float*>(tensor->bytes()) : nullptr;
  };
  const float* scales = known_values(kScales);
  const float* region = known_values(kRegion);

  int64_t entries = 0;
  for (int64_t axis = 0; axis < std::ssize(shape_); ++axis) {
    const ResizeAxis planned(op_, shape_, axis, scales, region);
    if (known_ && planned.is_kept()) continue;
    expect_countable(shape_[axis], "elements along an axis");
    const double widening = planned.widening() * (known_ || !op_.antialias ? 1 : ResizeAxis::kScaleSlack + 1);
    axes_.push_back(axis);
    places_[axis] = entries;
    entries = checked_add(entries, checked_mul(taps_for(op_, widening), out_shape_[axis]));
  }
  if (!known_) {
    taps_ = scratch.add<int64_t>(std::ssize(shape_));
    rows_ = scratch.add<int32_t>(entries);
    weights_ = scratch.add(entries);
    return;
  }
  storage_ = std::make_shared<Storage>(
      Storage{Ints(shape_.size()), Tensor::zeros(DType::kI32, {entries}), Tensor::zeros(DType::kF32, {entries})});
  for (const int64_t axis : axes_) {
    storage_->taps[axis] = fill(op_, {op_, shape_, axis, scales, region}, storage_->row_data() + places_[axis],
                                storage_->weight_data() + places_[axis]);
  }
}

ResizeAxis ResizeTables::axis_of(const Frame& frame, int64_t axis) const {
  return {op_, shape_, axis, frame.input(kScales), frame.input(kRegion)};
}

void ResizeTables::prepare(const Frame& frame) const {
  if (known_) return;
  for (const int64_t axis : axes_) {
    taps_.in(frame)[axis] =
        fill(op_, axis_of(frame, axis), rows_.in(frame) + places_[axis], weights_.in(frame) + places_[axis]);
  }
}

TapTable ResizeTables::table(const Frame& frame, int64_t axis) const {
  const TapTable all =
      known_ ? TapTable{storage_->row_data(), storage_->weight_data(), storage_->taps[axis], out_shape_[axis]}
             : TapTable{rows_.in(frame), weights_.in(frame), taps_.in(frame)[axis], out_shape_[axis]};
  return all.from(places_[axis]);
}

void ResizeTables::fill_outside(const Frame& frame) const {
  if (op_.coordinates != op::Coordinates::kCrop) return;
  const int64_t size = outside_value_.byte_size();
  for (const int64_t axis : axes_) {
    const ResizeAxis along = axis_of(frame, axis);
    const int64_t outer = product(IntSpan(out_shape_).first(axis));
    const int64_t inner = product(IntSpan(out_shape_).subspan(axis + 1));
    for (int64_t i = 0; i < along.new_size(); ++i) {
      if (!along.is_outside(i)) continue;
      copy_matrix(outside_value_.bytes(), {0, 0}, frame.output<std::byte>() + (i * inner * size),
                  {along.new_size() * inner, 1}, outer, inner, size);
    }
  }
}

}  // namespace stretto::cpu
