// Resize, one axis at a time, by tables of taps that are made with the plan.
#include <algorithm>

#include "backends/gpu/kernels/kernels.h"
#include "base/interrupt.h"
#include "base/limits.h"
#include "ir/sampling.h"

namespace stretto::gpu {
namespace {

enum Input { kImage, kScales, kRegion };

constexpr std::string_view kStart = R"(
  int outer = ITEM;
  if (outer >= a.count) return;
  const int inner = split(&outer, a.inner), first = a.taps * split(&outer, a.new_size);
#define TAP(i) x[(outer * a.old_size + pixels[first + i]) * a.inner.size + inner]
)";

// A pixel with fewer taps than the most has -1 for the rest.
constexpr std::string_view kFilter = R"(
  float sum = 0;
  for (int i = 0; i < a.taps && pixels[first + i] >= 0; ++i) sum += weights[first + i] * widen(TAP(i));
  y[ITEM] = narrow(sum);
)";

struct Pass {
  Dispatch dispatch;
  Tensor pixels;
  Tensor weights;
};

Pass make_pass(const op::Resize& op, const sampling::ResizeAxis& axis, int64_t outer, int64_t inner,
               const Routine& routine, Gpu& gpu) {
  std::vector<sampling::Taps> all;
  size_t most = 1;
  for (int64_t i = 0; i < axis.new_size(); ++i) {
    check_interrupt();
    most = std::max(most, all.emplace_back(resize_taps(op, axis, i)).size());
    check_room(axis.new_size(), static_cast<int64_t>(sizeof(sampling::Taps) + (2 * most * sizeof(sampling::Tap))));
  }
  Ints pixels;
  std::vector<double> weights;
  for (sampling::Taps& taps : all) {
    taps.resize(most, {-1, 0});
    for (const sampling::Tap& tap : taps) {
      pixels.push_back(tap.index);
      weights.push_back(tap.weight);
    }
  }
  const int64_t count = outer * axis.new_size() * inner;
  const Ints table{checked_count(std::ssize(pixels))};
  Words words;
  words.ints({count, axis.old_size(), static_cast<int64_t>(most)}).divisor(axis.new_size()).divisor(inner);
  return {routine.over(count, std::move(words)), gpu.upload(Tensor::of(DType::kI32, table, pixels)),
          gpu.upload(Tensor::of(DType::kF32, table, weights))};
}

Call plan_passes(const Site& site, const Routine& routine, Gpu& gpu) {
  const auto& op = site.as<op::Resize>();
  const Ints& original = site.inputs[kImage].shape();
  const auto scales = site.has_input(kScales) ? site.inputs[kScales].to_vector<float>() : std::vector<float>();
  // Axes that shrink go first, so that nothing in between is larger than both ends.
  Ints order = iota(0, std::ssize(original));
  std::ranges::stable_partition(order, [&](int64_t axis) { return op.sizes[axis].value() < original[axis]; });

  std::vector<Pass> passes;
  Ints shape = original;
  int64_t between = 0;
  for (const int64_t axis : order) {
    const sampling::ResizeAxis along(op, original, axis, scales.empty() ? nullptr : scales.data(), nullptr);
    if (along.is_kept()) continue;
    if (!passes.empty()) between = std::max(between, byte_size(site.outputs[0].dtype(), shape));
    const IntSpan sizes = shape;
    passes.push_back(make_pass(op, along, product(sizes.first(axis)), product(sizes.subspan(axis + 1)), routine, gpu));
    shape[axis] = along.new_size();
  }
  between = round_up(between, kDeviceAlignment);
  const auto run = [passes, between, bytes = site.outputs[0].byte_size()](const Frame& f) {
    const void* x = f.inputs[kImage];
    if (passes.empty()) f.stream->copy(f.outputs[0], x, bytes);
    for (int64_t i = 0; i < std::ssize(passes); ++i) {
      const void* y = i + 1 == std::ssize(passes) ? f.outputs[0] : f.scratch + (i % 2 * between);
      passes[i].dispatch(*f.stream, {x, passes[i].pixels.bytes(), passes[i].weights.bytes(), y});
      x = y;
    }
  };
  return {"resize", run, (passes.size() > 2 ? 2 : 1) * between};
}

}  // namespace

MaybeKernel lower(const op::Resize& op, const Node& node, const Target& target) {
  const Value* scales = node.input(kScales);
  const bool known = scales == nullptr || scales->dependence() != Dependence::kData;
  if (!known || op.coordinates == op::Coordinates::kCrop) return std::nullopt;
  const DType dtype = node.output()->dtype();
  const bool nearest = op.interpolation == op::Interpolation::kNearest;
  const Routine routine(target.gpu, {nearest ? define_bytes(size_of(dtype)) : define_element(dtype),
                                     "const T* x, const int* pixels, const float* weights, T* y",
                                     "int count, old_size, taps; Divisor new_size, inner;",
                                     std::string(kStart).append(nearest ? "  y[ITEM] = TAP(0);\n" : kFilter)});
  const auto plan = [routine, &gpu = target.gpu](const Site& site) {
    if (site.has_input(kScales) && site.inputs[kScales].bytes() == nullptr) {
      throw unsupported("a GPU needs the scales when it plans, and these are computed from a large tensor");
    }
    return plan_passes(site, routine, gpu);
  };
  return Kernel{.plan = plan, .packed = {kScales, kRegion}};
}

}  // namespace stretto::gpu
