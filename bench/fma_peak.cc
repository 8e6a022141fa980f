// Prints the GFLOP/s of one core on f32 multiply-adds alone: the ceiling for any engine on this machine.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/fma_peak.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stretto::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Returns how many operations it did. `value` comes from the caller and goes back, so that none can be left out.
double multiply_add(float* value) {
  constexpr int kSteps = 1 << 22;
  // Independent chains: enough to hide a latency of 4 or 5 on two units, and few enough for 16 registers.
  constexpr int kChains = 12;
  const hn::ScalableTag<float> d;
  const auto factor = hn::Set(d, *value);
  const auto run = [&](auto... sums) HWY_ATTR {
    static_assert(sizeof...(sums) == kChains);
    for (int step = 0; step < kSteps; ++step) ((sums = hn::MulAdd(factor, factor, sums)), ...);
    auto total = hn::Zero(d);
    ((total = hn::Add(total, sums)), ...);
    return total;
  };
  const auto at = [&](float start) HWY_ATTR { return hn::Set(d, start); };
  *value = hn::GetLane(run(at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9), at(10), at(11), at(12)));
  return 2.0 * kSteps * kChains * static_cast<double>(hn::Lanes(d));
}

}  // namespace stretto::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto {

HWY_EXPORT(multiply_add);

double median_gflops() {
  std::array<double, 61> rates;
  for (double& rate : rates) {
    float value = 0.5F;
    const auto start = std::chrono::steady_clock::now();
    const double operations = HWY_DYNAMIC_DISPATCH(multiply_add)(&value);
    rate = operations / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(rates);
  return rates[rates.size() / 2];
}

}  // namespace stretto

int main() { std::printf("%.1f\n", stretto::median_gflops()); }
#endif
