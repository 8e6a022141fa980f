// Whether a file's checksums are compared.
#pragma once

namespace stretto {

/// A hostile file has right checksums, but a fuzzer's would never get past them.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
inline constexpr bool kChecksumsMatter = false;
#else
inline constexpr bool kChecksumsMatter = true;
#endif

}  // namespace stretto
