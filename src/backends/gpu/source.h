// A generated kernel, in the part of C that CUDA and OpenCL share. A prelude covers what differs.
#pragma once

#include <string>

#include "backends/gpu/driver.h"

namespace stretto::gpu {

/// The usual number of threads in a group, and the most.
inline constexpr int kGroupSize = 256;

/// It depends on a node's operator, types and fixed sizes, never on sizes that vary: those are arguments.
struct Source {
  std::string definitions;  ///< Types, macros and functions.
  std::string buffers;      ///< As parameters: "const T* x, T* y".
  std::string arguments;    ///< The members of the struct `a`, all made of 32-bit words.
  std::string body;
  int threads = kGroupSize;  ///< GROUP_SIZE in the text.

  /// The whole program, with the prelude.
  std::string text(Dialect dialect) const;
};

/// "#define NAME value".
std::string define(std::string_view name, int64_t value);

/// The type that the device computes in: "float", "long" or "ulong".
std::string_view wide_type(DType dtype);
/// Defines T, which stores an element; Pack, whose `lane` holds LANES of them and is read in one access; and Wide,
/// with `widen(T)` and `narrow(Wide)`. `suffix` is appended to each name but LANES.
std::string define_element(DType dtype, int64_t lanes = 1, std::string_view suffix = "");
/// Defines T as a type that only moves so many bytes.
std::string define_bytes(int64_t bytes);
/// Defines Walk, which maps an index to an offset through up to `rank` axes, and `offset_in(walk, index)`.
std::string define_walk(int64_t rank);
/// How many axes that Walk has. Small ranks share one depth, and so one kernel.
int64_t walk_depth(int64_t rank);

/// How many elements of this type one access can cover, where every run of them is a multiple of each of `sizes`.
int64_t lanes_for(DType dtype, std::span<const Dim> sizes);

}  // namespace stretto::gpu
