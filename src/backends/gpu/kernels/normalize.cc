// Softmax and normalisation. A team passes over its line three times; the later two find it in the cache.
#include "backends/gpu/kernels/formulas.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/teams.h"

namespace stretto::gpu {
namespace {

constexpr std::string_view kDefinitions = R"(
/* Runs the statement for each element `value` of the line, in lane `l` of the pack at `at`. */
#define FOR_EACH_VALUE(statement)                     \
  FOR_EACH(i) {                                       \
    const Pack pack = x[start + offset_in(a.along, i)]; \
    UNROLL for (int l = 0; l < LANES; ++l) {          \
      const float value = widen(pack.lane[l]);        \
      statement;                                      \
    }                                                 \
  }
)";

constexpr std::string_view kSoftmaxBody = R"(
  SHARED float shared[GROUP_SIZE];
  const int start = offset_in(a.across, LINE);
  float highest = -INFINITE, sum = 0;
  FOR_EACH_VALUE(highest = greater(highest, value))
  highest = greatest(highest, shared, a.teams);
  FOR_EACH_VALUE(sum += exp(value - highest))
  sum = total(sum, shared, a.teams);
  const float logarithm = log(sum), reciprocal = 1 / sum;
  FOR_EACH(i) {
    const int at = start + offset_in(a.along, i);
    Pack pack = x[at];
    UNROLL for (int l = 0; l < LANES; ++l) {
      const float shifted = widen(pack.lane[l]) - highest;
      pack.lane[l] = narrow(a.logarithmic ? shifted - logarithm : exp(shifted) * reciprocal);
    }
    y[at] = pack;
  }
)";

// The second pass also sums the deviations, which corrects the rounding of a large mean.
constexpr std::string_view kStandardizeBody = R"(
  SHARED float shared[GROUP_SIZE];
  const int start = offset_in(a.across, LINE);
  const float count = (float)a.teams.length * LANES;
  float mean = 0, error = 0, squares = 0;
  if (a.center) FOR_EACH_VALUE(mean += value)
  mean = total(mean, shared, a.teams) / count;
  FOR_EACH_VALUE(error += value - mean; squares += (value - mean) * (value - mean))
  error = total(a.center ? error : 0, shared, a.teams) / count;
  const float variance = total(squares, shared, a.teams) / count - error * error;
  const float factor = 1 / sqrt((variance < 0 ? 0 : variance) + a.epsilon);
  FOR_EACH(i) {
    const int at = start + offset_in(a.along, i);
    int pixel = at;
    const int channel = split(&pixel, a.channels);
    Pack pack = x[at];
    const Pack scales = scale ? scale[channel] : pack, biases = bias ? bias[channel] : pack;
    UNROLL for (int l = 0; l < LANES; ++l) {
      const float standard = (widen(pack.lane[l]) - mean - error) * factor;
      pack.lane[l] = narrow(standard * (scale ? widen(scales.lane[l]) : 1) + (bias ? widen(biases.lane[l]) : 0));
    }
    y[at] = pack;
  }
)";

// Lines here have at most two axes, and so have their numbers.
constexpr int64_t kRank = 2;

std::string define_lines(DType dtype, int64_t lanes) {
  return define_element(dtype, lanes) + define_walk(kRank) + define_teams() + std::string(kDefinitions) +
         define_binary("add", op::BinaryFn::kAdd, dtype) + define_fold("total", "float", "add");
}

/// Each image of x, seen as [images, pixels, groups, channels / groups], is standardised by groups.
struct Standardization {
  int64_t groups;
  bool one_pixel;  ///< Every position is an image of its own.
  float epsilon;
  bool center;
};

Kernel standardize(std::string_view name, const Standardization& how, const Value& x, const Target& target) {
  const Dim run = floor_div(x.size(-1), how.groups);
  const int64_t lanes = lanes_for(x.dtype(), std::span(&run, 1));
  const Routine routine(
      target.gpu,
      {define_lines(x.dtype(), lanes), "const Pack* x, const Pack* scale, const Pack* bias, Pack* y",
       "Teams teams; Walk across, along; Divisor channels; int center; float epsilon;", std::string(kStandardizeBody)});
  return {[=](const Site& site) {
    const Ints shape = in_packs(site.inputs[0].shape(), lanes);
    const int64_t positions = product(shape) / shape.back();
    const int64_t images = how.one_pixel ? positions : shape[0];
    Teams teams =
        Lines(Ints{images, positions / images, how.groups, shape.back() / how.groups}, Ints{1, 3}).plan(kRank);
    teams.words.divisor(shape.back()).ints({how.center ? 1 : 0}).real(how.epsilon);
    return call_of(name, routine.in_groups(teams.groups, teams.words), 3);
  }};
}

}  // namespace

MaybeKernel lower(const op::Softmax& op, const Node& node, const Target& target) {
  const Value& x = *node.input(0);
  const int64_t lanes = op.axis + 1 == x.rank() ? lanes_for(x.dtype(), std::span(&x.size(-1), 1)) : 1;
  const Routine routine(
      target.gpu,
      {define_lines(x.dtype(), lanes) + define_binary("greater", op::BinaryFn::kMax, x.dtype()) +
           define_fold("greatest", "float", "greater"),
       "const Pack* x, Pack* y", "Teams teams; Walk across, along; int logarithmic;", std::string(kSoftmaxBody)});
  return Kernel{[routine, lanes, op](const Site& site) {
    Teams teams = Lines(in_packs(site.inputs[0].shape(), lanes), Ints{op.axis}).plan(kRank);
    teams.words.ints({op.log ? 1 : 0});
    return call_of("softmax", routine.in_groups(teams.groups, teams.words), 1);
  }};
}

MaybeKernel lower(const op::LayerNorm& op, const Node& node, const Target& target) {
  return standardize("layer_norm", {1, true, op.epsilon, op.center}, *node.input(0), target);
}

MaybeKernel lower(const op::GroupNorm& op, const Node& node, const Target& target) {
  return standardize("group_norm", {op.groups, false, op.epsilon, true}, *node.input(0), target);
}

}  // namespace stretto::gpu
