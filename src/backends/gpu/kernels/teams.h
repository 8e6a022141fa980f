// Kernels that fold lines of elements. The threads of a group form teams, and each team takes one line.
#pragma once

#include <string>

#include "backends/gpu/routine.h"

namespace stretto::gpu {

/// Defines Teams; the macros `LINE` and `MEMBER`, which read the argument `a.teams`; and `FOR_EACH(i)`, which deals a
/// line's positions to its team. A thread whose line is past the last gets none, but must stay for the barriers.
std::string define_teams();
/// Defines `type name(type value, LOCAL type* shared, Teams teams)`, which gives every member of a team the fold of
/// all their values by the function `combine`. `shared` has room for GROUP_SIZE. Its order never varies.
std::string define_fold(std::string_view name, std::string_view type, std::string_view combine);

struct Teams {
  /// `interleaved` lines are neighbours in memory, so neighbouring threads then belong to different teams.
  Teams(int64_t lines, int64_t length, bool interleaved);

  int64_t groups;
  Words words;  ///< The argument `Teams teams`, for the rest to be appended to.
};

/// A tensor's axes, parted into those that number the lines and those that run along them.
struct Lines {
  Lines(IntSpan shape, IntSpan axes);

  /// Appends the arguments `Walk across, along`.
  Teams plan(int64_t rank) const;

  Ints across_sizes;
  Ints across_strides;
  Ints along_sizes;
  Ints along_strides;
};

}  // namespace stretto::gpu
