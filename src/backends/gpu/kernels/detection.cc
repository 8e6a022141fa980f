// Decodes boxes, and finds the candidates among them, so that only those need go to the host to be suppressed.
#include <algorithm>

#include "backends/gpu/kernels/kernels.h"
#include "ir/detection_geometry.h"

namespace stretto::gpu {
namespace {

constexpr std::string_view kMarkBody = R"(
  int image = ITEM;
  if (image >= a.count) return;
  const int box = split(&image, a.boxes);
  const int first = image * a.boxes.size * a.classes + box * a.box_stride;
  int passes = 0;
  for (int label = 0; label < a.classes; ++label) {
    passes |= label != a.background && scores[first + label * a.class_stride] > a.threshold;
  }
  marks[ITEM] = passes;
)";

// A group takes an image, and each of its threads a run of boxes.
constexpr std::string_view kPartitionBody = R"(
  SHARED int found[GROUP_SIZE];
  const int first = GROUP * a.boxes, begin = min(THREAD * a.run, a.boxes), end = min(begin + a.run, a.boxes);
  int own = 0;
  for (int box = begin; box < end; ++box) own += marks[first + box];
  found[THREAD] = own;
  BARRIER();
  int before = 0, total = 0;
  for (int i = 0; i < GROUP_SIZE; ++i) {
    before += i < THREAD ? found[i] : 0;
    total += found[i];
  }
  if (THREAD == 0) counts[GROUP] = total;
  for (int box = begin; box < end; ++box) {
    const int mark = marks[first + box];
    positions[first + (mark ? before : total + box - before)] = box;
    before += mark;
  }
)";

// As op::DecodeBoxes, with a thread for each axis of a box.
constexpr std::string_view kDecodeBody = R"(
  if (ITEM >= a.count) return;
  const int box = ITEM / 2, axis = ITEM % 2, at = 4 * box + axis;
  const int prior = offset_in(a.priors, box) + axis, variance = offset_in(a.variances, box) + axis;
  const float size = priors[prior + 2] - priors[prior] + a.pixel;
  const float center = priors[prior] + 0.5f * size + deltas[at] * (variances ? variances[variance] : 1) * size;
  const float reach = 0.5f * size * exp(deltas[at + 2] * (variances ? variances[variance + 2] : 1));
  y[at] = center - reach;
  y[at + 2] = center + reach - a.pixel;
)";

}  // namespace

MaybeKernel lower(const op::FindCandidates& op, const Node& /*node*/, const Target& target) {
  const Routine marking(target.gpu, {"", "const float* scores, uchar* marks",
                                     "int count; Divisor boxes; int classes, box_stride, class_stride, background; "
                                     "float threshold;",
                                     std::string(kMarkBody)});
  const Routine partitioning(target.gpu, {"", "const uchar* marks, int* positions, int* counts", "int boxes, run;",
                                          std::string(kPartitionBody)});
  return Kernel{[marking, partitioning, filter = op.filter](const Site& site) -> Call {
    const int64_t count = site.outputs[0].count();
    const int64_t boxes = site.outputs[0].shape()[1];
    const int64_t classes = site.inputs[0].shape()[filter.classes_last ? 2 : 1];
    Words words;
    words.ints({count}).divisor(boxes);
    words.ints({classes, filter.classes_last ? classes : 1, filter.classes_last ? 1 : boxes});
    words.ints({std::clamp<int64_t>(filter.background, -1, classes)}).real(filter.threshold);
    const Dispatch mark = marking.over(count, std::move(words));
    const Dispatch partition =
        partitioning.in_groups(site.outputs[1].count(), Words().ints({boxes, ceil_div(boxes, kGroupSize)}));
    const auto run = [mark, partition](const Frame& frame) {
      mark(*frame.stream, {frame.inputs[0], frame.scratch});
      partition(*frame.stream, {frame.scratch, frame.outputs[0], frame.outputs[1]});
    };
    return {"find_candidates", run, count};
  }};
}

MaybeKernel lower(const op::DecodeBoxes& op, const Node& /*node*/, const Target& target) {
  const Routine routine(target.gpu,
                        {define_walk(2), "const float* deltas, const float* priors, const float* variances, float* y",
                         "int count; float pixel; Walk priors, variances;", std::string(kDecodeBody)});
  return Kernel{[routine, pixel = pixel_size(op.normalized)](const Site& site) {
    const IntSpan boxes = IntSpan(site.inputs[0].shape()).first(2);
    Words words;
    words.ints({2 * product(boxes)}).real(pixel);
    for (const size_t input : {1, 2}) {
      words.walk(2, boxes, broadcast_strides(site.has_input(input) ? site.inputs[input].shape() : Ints{4}, 3));
    }
    return call_of("decode_boxes", routine.over(2 * product(boxes), std::move(words)), 3);
  }};
}

}  // namespace stretto::gpu
