// The instruction sets that the vector kernels are compiled for, and the choice among them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stretto::cpu {

/// kBaseline is what every processor of the architecture has: plain x86-64, or NEON on AArch64.
enum class Isa { kBaseline, kSse4, kAvx2, kAvx512 };

std::string_view name(Isa isa);

/// From the plainest to the best.
std::vector<Isa> supported_isas();

/// The best supported one up to `cap`, or if that is empty, up to the environment's STRETTO_ISA.
Isa choose_isa(std::string cap);

/// The build of a table for `isa`. A build that the compiler's flags made pointless is null, and `baseline` serves.
template <typename Table>
const Table& pick(Isa isa, const Table* baseline, const void* sse4, const void* avx2, const void* avx512) {
  const void* table = isa == Isa::kAvx512 ? avx512 : isa == Isa::kAvx2 ? avx2 : isa == Isa::kSse4 ? sse4 : nullptr;
  return table != nullptr ? *static_cast<const Table*>(table) : *baseline;
}

}  // namespace stretto::cpu

/// For the end of a file in simd/: the table of functions that Highway compiled for `isa`.
#define STRETTO_DISPATCH(isa, table) \
  pick(isa, &HWY_STATIC_DISPATCH(table), HWY_CHOOSE_SSE4(table), HWY_CHOOSE_AVX2(table), HWY_CHOOSE_AVX3(table))
