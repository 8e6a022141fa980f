// Reductions, the position of an extreme, and running sums of integers.
#include <limits>

#include "backends/gpu/kernels/formulas.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/teams.h"

namespace stretto::gpu {
namespace {

using op::ReduceFn;

std::string define_combine(ReduceFn fn, DType dtype) {
  using enum op::BinaryFn;
  const op::BinaryFn combine = fn == ReduceFn::kProd  ? kMul
                               : fn == ReduceFn::kMin ? kMin
                               : fn == ReduceFn::kMax ? kMax
                                                      : kAdd;
  return define_binary("combine", combine, dtype);
}

/// The reduction of no elements.
std::string identity_of(ReduceFn fn, DType dtype) {
  if (fn != ReduceFn::kMin && fn != ReduceFn::kMax) return fn == ReduceFn::kProd ? "1" : "0";
  const bool greatest = fn == ReduceFn::kMin;
  if (is_float(dtype)) return greatest ? "INFINITE" : "-INFINITE";
  return with_type(dtype, [&]<typename T>(T) {
    const T extreme = greatest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest();
    return fmt::format("(Wide){:#x}UL", convert<uint64_t>(extreme));
  });
}

constexpr std::string_view kReduceBody = R"(
  SHARED Wide shared[GROUP_SIZE];
  const int start = offset_in(a.across, LINE);
  Wide result = IDENTITY;
  FOR_EACH(i) result = combine(result, widen(x[start + offset_in(a.along, i)]));
  result = fold(result, shared, a.teams);
  if (MEMBER == 0 && LINE < a.teams.lines) y[LINE] = narrow(a.divides ? result / (Wide)a.teams.length : result);
)";

// A key orders as the value does, with NaN last and the two zeros alike, and then prefers the lower position.
constexpr std::string_view kExtremeDefinitions = R"(
FUNCTION ulong key_of(float value, int position, int largest) {
  const uint bits = value == 0 ? 0 : as_uint(value);
  const uint order = value != value ? 0xffffffffu : bits >> 31 ? ~bits : bits | 0x80000000u;
  return (ulong)(largest ? order : ~order) << 32 | ~(uint)position;
}
FUNCTION ulong combine(ulong a, ulong b) { return a > b ? a : b; }
)";

constexpr std::string_view kExtremeBody = R"(
  SHARED ulong shared[GROUP_SIZE];
  const int start = offset_in(a.across, LINE);
  ulong best = 0;
  FOR_EACH(i) best = combine(best, key_of(widen(x[start + offset_in(a.along, i)]), i, a.largest));
  const int position = (int)~(uint)fold(best, shared, a.teams);
  if (MEMBER == 0 && LINE < a.teams.lines) {
    values[LINE] = x[start + offset_in(a.along, position)];
    positions[LINE] = position;
  }
)";

constexpr std::string_view kCumulativeBody = R"(
  if (ITEM >= a.lines) return;
  int at = offset_in(a.across, ITEM);
  Wide result = IDENTITY;
  for (int i = 0; i < a.length; ++i, at += a.stride) y[at] = narrow(result = combine(result, widen(x[at])));
)";

std::string define_reduction(ReduceFn fn, const Value& x) {
  return define_element(x.dtype()) + define_walk(x.rank()) + define_combine(fn, x.dtype()) +
         fmt::format("#define IDENTITY {}\n", identity_of(fn, x.dtype()));
}

}  // namespace

MaybeKernel lower(const op::Reduce& op, const Node& node, const Target& target) {
  const Routine routine(
      target.gpu, {define_reduction(op.fn, *node.input(0)) + define_teams() + define_fold("fold", "Wide", "combine"),
                   "const T* x, T* y", "Teams teams; Walk across, along; int divides;", std::string(kReduceBody)});
  return Kernel{[routine, op](const Site& site) {
    const Tensor& x = site.inputs[0];
    Teams teams = Lines(x.shape(), op.axes).plan(x.rank());
    teams.words.ints({op.fn == ReduceFn::kMean && (x.count() > 0 || is_float(x.dtype())) ? 1 : 0});
    return call_of("reduce", routine.in_groups(teams.groups, teams.words), 1);
  }};
}

MaybeKernel lower(const op::TopK& op, const Node& node, const Target& target) {
  const Value& x = *node.input(0);
  if (op.k != 1 || !is_float(x.dtype())) return std::nullopt;
  const Routine routine(target.gpu, {define_element(x.dtype()) + define_walk(x.rank()) + define_teams() +
                                         std::string(kExtremeDefinitions) + define_fold("fold", "ulong", "combine"),
                                     "const T* x, T* values, long* positions",
                                     "Teams teams; Walk across, along; int largest;", std::string(kExtremeBody)});
  return Kernel{[routine, op](const Site& site) {
    Teams teams = Lines(site.inputs[0].shape(), Ints{op.axis}).plan(site.inputs[0].rank());
    teams.words.ints({op.largest ? 1 : 0});
    return call_of("extreme", routine.in_groups(teams.groups, teams.words), 1);
  }};
}

// Integers make positions from masks. Floats are left to the host, which sums them in double.
MaybeKernel lower(const op::Cumulative& op, const Node& node, const Target& target) {
  if (is_float(node.input(0)->dtype())) return std::nullopt;
  const Routine routine(target.gpu, {define_reduction(op.fn, *node.input(0)), "const T* x, T* y",
                                     "int lines, length, stride; Walk across;", std::string(kCumulativeBody)});
  return Kernel{[routine, axis = op.axis](const Site& site) {
    const Tensor& x = site.inputs[0];
    const Lines lines(x.shape(), Ints{axis});
    const int64_t count = product(lines.across_sizes);
    Words words;
    words.ints({count, lines.along_sizes[0], lines.along_strides[0]});
    words.walk(x.rank(), lines.across_sizes, lines.across_strides);
    return call_of("cumulative", routine.over(count, std::move(words)), 1);
  }};
}

}  // namespace stretto::gpu
