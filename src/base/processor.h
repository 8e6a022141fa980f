// The processor's instructions for dot products of bytes, which Highway does not report.
#pragma once

namespace stretto {

/// Each says nothing of whether the operating system keeps the registers that it uses.
struct DotExtensions {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool neon_dot = false;
};

DotExtensions dot_extensions();

}  // namespace stretto
