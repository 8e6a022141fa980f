// Whether a file's checksums are compared.
#pragma once

#include <cstdlib>

namespace stretto {

/// A hostile file has right checksums, but a fuzzer's would never get past them. The tests share the fuzzer's build.
inline bool checksums_matter() {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return secure_getenv("STRETTO_FUZZ_TARGET") == nullptr;
#else
  return true;
#endif
}

}  // namespace stretto
