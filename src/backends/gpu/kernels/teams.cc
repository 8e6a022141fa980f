#include "backends/gpu/kernels/teams.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace stretto::gpu {
namespace {

// About as many threads as the largest GPUs run at once.
constexpr int64_t kEnoughThreads = 1 << 17;
// A float32 sum of this many terms is still good to a few units in its last place.
constexpr int64_t kLongestShare = 512;
constexpr int64_t kWarp = 32;

/// A power of two: as few as keep the device busy, the accesses wide and the sums short.
int64_t team_size(int64_t lines, int64_t length, bool interleaved) {
  const int64_t busy = std::clamp<int64_t>(kEnoughThreads / std::max<int64_t>(lines, 1), interleaved ? 1 : kWarp,
                                           interleaved && lines >= 8 ? kGroupSize / 8 : kGroupSize);
  const int64_t wanted = std::max(std::min(busy, ceil_div(length, 2)), ceil_div(length, kLongestShare));
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, kGroupSize))));
}

}  // namespace

std::string define_teams() {
  return R"(
/* `size` threads take a line. Their numbers are 1 << member_shift apart, and those of teams 1 << line_shift. */
typedef struct { int lines, length, size, per_group, member_shift, line_shift; } Teams;
FUNCTION int member_in(const Teams teams) { return THREAD >> teams.member_shift & (teams.size - 1); }
#define MEMBER member_in(a.teams)
#define LINE (GROUP * a.teams.per_group + (THREAD >> a.teams.line_shift & (a.teams.per_group - 1)))
#define FOR_EACH(i) for (int i = MEMBER, end = LINE < a.teams.lines ? a.teams.length : 0; i < end; i += a.teams.size)
)";
}

std::string define_fold(std::string_view name, std::string_view type, std::string_view combine) {
  return fmt::format(R"(
FUNCTION {1} {0}({1} value, LOCAL {1}* shared, const Teams teams) {{
#ifdef __CUDA_ARCH__
  if (teams.member_shift == 0) {{ /* Neighbours fold in registers, a warp at a time. */
    for (int step = min(teams.size, 32) / 2; step > 0; step /= 2) value = {2}(value, __shfl_xor_sync(~0u, value, step));
    if (teams.size <= 32) return value;
    if (THREAD % 32 == 0) shared[THREAD / 32] = value;
    BARRIER();
    const {1}* warps = shared + (THREAD & -teams.size) / 32;
    value = warps[0];
    for (int i = 1; i < teams.size / 32; ++i) value = {2}(value, warps[i]);
    BARRIER();
    return value;
  }}
#endif
  const int member = member_in(teams), apart = 1 << teams.member_shift;
  LOCAL {1}* team = shared + THREAD - member * apart;
  team[member * apart] = value;
  BARRIER();
  if (member < 16) {{
    for (int i = member + 16; i < teams.size; i += 16) value = {2}(value, team[i * apart]);
    team[member * apart] = value;
  }}
  BARRIER();
  value = team[0];
  for (int i = 1; i < min(teams.size, 16); ++i) value = {2}(value, team[i * apart]);
  BARRIER();
  return value;
}}
)",
                     name, type, combine);
}

Teams::Teams(int64_t lines, int64_t length, bool interleaved) {
  const int64_t size = team_size(lines, length, interleaved);
  const int64_t per_group = kGroupSize / size;
  const auto log2 = [](int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); };
  groups = ceil_div(lines, per_group);
  words.ints({lines, length, size, per_group, interleaved ? log2(per_group) : 0, interleaved ? 0 : log2(size)});
}

Lines::Lines(IntSpan shape, IntSpan axes) {
  const Ints strides = dense_strides(shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool along = contains(axes, axis);
    (along ? along_sizes : across_sizes).push_back(shape[axis]);
    (along ? along_strides : across_strides).push_back(strides[axis]);
  }
}

Teams Lines::plan(int64_t rank) const {
  bool interleaved = false;
  for (size_t i = 0; i < across_sizes.size(); ++i) interleaved |= across_sizes[i] > 1 && across_strides[i] == 1;
  Teams teams(product(across_sizes), product(along_sizes), interleaved);
  teams.words.walk(rank, across_sizes, across_strides).walk(rank, along_sizes, along_strides);
  return teams;
}

}  // namespace stretto::gpu
