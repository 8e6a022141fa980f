// What Highway does not report of the processor.
#pragma once

namespace stretto {

/// Each says nothing of whether the operating system keeps the registers that it uses.
struct DotExtensions {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool neon_dot = false;
};

DotExtensions dot_extensions();

/// Whether it carries out AVX-512's instructions in two halves, so that they multiply no faster than AVX2's.
bool halves_wide_vectors();

}  // namespace stretto
