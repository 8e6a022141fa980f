#include "backends/cpu/isa.h"

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace stretto::cpu {
namespace {

struct Description {
  Isa isa;
  std::string_view name;
  int64_t target;  ///< Highway's.
};

constexpr std::array kIsas{
    Description{Isa::kBaseline, "baseline", 0},
    Description{Isa::kSse4, "sse4", HWY_SSE4},
    Description{Isa::kAvx2, "avx2", HWY_AVX2},
    Description{Isa::kAvx512, "avx512", HWY_AVX3},
};

}  // namespace

std::string_view name(Isa isa) { return kIsas.at(static_cast<size_t>(isa)).name; }

std::vector<Isa> supported_isas() {
  static const int64_t kTargets = HWY_SUPPORTED_TARGETS;
  std::vector<Isa> isas;
  for (const Description& description : kIsas) {
    if ((kTargets & description.target) == description.target) isas.push_back(description.isa);
  }
  return isas;
}

Isa choose_isa(std::string cap) {
  if (const char* variable = std::getenv("STRETTO_ISA"); cap.empty() && variable != nullptr) cap = variable;
  std::vector<Isa> isas = supported_isas();
  if (!cap.empty()) {
    const auto* found = std::ranges::find(kIsas, cap, &Description::name);
    if (found == kIsas.end()) {
      throw invalid_argument("STRETTO_ISA must be baseline, sse4, avx2 or avx512, not {}", quote(cap));
    }
    std::erase_if(isas, [&](Isa isa) { return isa > found->isa; });
  }
  return isas.back();
}

}  // namespace stretto::cpu
