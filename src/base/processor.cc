#include "base/processor.h"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace stretto {

DotExtensions dot_extensions() {
  DotExtensions has;
#if defined(__x86_64__)
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0) return has;
  has.avx512_vnni = (c & bit_AVX512VNNI) != 0;
  has.avx_vnni = a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & bit_AVXVNNI) != 0;
#else
  has.neon_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return has;
}

bool halves_wide_vectors() {
#if defined(__x86_64__)
  constexpr unsigned kZen4Family = 0x19 - 0xf;  // As the extended field has it.
  unsigned a = 0;
  unsigned unused = 0;
  return __builtin_cpu_is("amd") && __get_cpuid(1, &a, &unused, &unused, &unused) != 0 &&
         (a >> 20 & 0xff) == kZen4Family;
#else
  return false;
#endif
}

}  // namespace stretto
