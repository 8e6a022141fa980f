// Pooling: one thread takes a pack of channels at one place of the window.
#include "backends/gpu/kernels/formulas.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/windows.h"

namespace stretto::gpu {
namespace {

constexpr std::string_view kBody = R"(
  int number = ITEM;
  if (number >= a.count) return;
  const int channel = split(&number, a.channels);
  const Place place = place_of(a.window, number);
  float results[LANES];
  UNROLL for (int l = 0; l < LANES; ++l) results[l] = AVERAGE ? 0 : -INFINITE;
  FOR_EACH_TAP(const Pack pack = x[pixel * a.channels.size + channel];
               UNROLL for (int l = 0; l < LANES; ++l) results[l] = combine(results[l], widen(pack.lane[l])))
  float taps = 1;
  UNROLL for (int i = 0; i < 3 * AVERAGE; ++i) {
    int counted = 0;
    FOR_TAPS (int tap = 0; tap < TAPS(i); ++tap) {
      counted += POSITION(i, tap) >= a.window.axis[i].counted_start && POSITION(i, tap) < a.window.axis[i].counted_end;
    }
    taps *= counted;
  }
  Pack out;
  UNROLL for (int l = 0; l < LANES; ++l) out.lane[l] = narrow(results[l] / taps);
  y[ITEM] = out;
)";

}  // namespace

MaybeKernel lower(const op::Pool& op, const Node& node, const Target& target) {
  const Value& x = *node.input(0);
  if (!is_float(x.dtype()) || op.window.kernel.size() > kMaxSpatialAxes) return std::nullopt;
  const bool average = op.fn == op::PoolFn::kAverage;
  const int64_t lanes = lanes_for(x.dtype(), std::span(&x.size(-1), 1));
  const Routine routine(
      target.gpu, {define_element(x.dtype(), lanes) + define_taps(op.window) + define("AVERAGE", average ? 1 : 0) +
                       define_binary("combine", average ? op::BinaryFn::kAdd : op::BinaryFn::kMax, x.dtype()),
                   "const Pack* x, Pack* y", "int count; Divisor channels; Window window;", std::string(kBody)});
  return Kernel{[routine, lanes](const Site& site) {
    const auto& pool = site.as<op::Pool>();
    const Ints y = in_packs(site.outputs[0].shape(), lanes);
    Words words;
    words.ints({product(y)}).divisor(y.back());
    add_window(words, pool.window, site.inputs[0].shape(), y, to_ints(pool.counted_before),
               to_ints(pool.counted_after));
    return call_of("pool", routine.over(product(y), std::move(words)), 1);
  }};
}

}  // namespace stretto::gpu
