// The positions of a mask's true elements.
#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace stretto::cpu {
namespace {

constexpr int64_t kWordBits = 64;

/// A bit for each of up to 64 bytes, set where the byte is not 0.
uint64_t truth_bits(const std::byte* bytes, int64_t count) {
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t kLow = 0x7f7f7f7f7f7f7f7f;
  uint64_t bits = 0;
  int64_t i = 0;
  for (uint64_t word = 0; i + 8 <= count; i += 8) {
    std::memcpy(&word, bytes + i, sizeof(word));
    const uint64_t tops = (((word & kLow) + kLow) | word) & ~kLow;  // A carry sets the top bit of each such byte,
    bits |= (tops * 0x0002040810204081) >> 56 << i;                 // and a product gathers those eight.
  }
  for (; i < count; ++i) bits |= static_cast<uint64_t>(bytes[i] != std::byte{0}) << i;
  return bits;
}

void find_positions(const std::byte* mask, IntSpan shape, int64_t expected, int64_t* out) {
  const int64_t count = product(shape);
  const int64_t rank = std::ssize(shape);
  int64_t found = 0;
  int64_t before = 0;
  for (int64_t first = 0; first < count; first += kWordBits) {
    for (uint64_t bits = truth_bits(mask + first, std::min(kWordBits, count - first)); bits != 0; bits &= bits - 1) {
      if (found++ >= expected) continue;
      // Each position is the one before plus the distance between them, which seldom carries into another axis.
      const int64_t index = first + std::countr_zero(bits);
      int64_t carry = index - before;
      before = index;
      for (int64_t axis = rank; axis-- > 0;) {
        const int64_t sum = carry + (found > 1 ? out[axis - rank] : 0);
        carry = sum < shape[axis] ? 0 : sum / shape[axis];
        out[axis] = sum - (carry * shape[axis]);
      }
      out += rank;
    }
  }
  if (found != expected) throw bad_input("a mask has {} true elements, where {} were expected", found, expected);
}

}  // namespace

MaybeKernel lower(const op::NonZero& /*op*/, const Node& /*node*/, Machine& /*machine*/) {
  return Kernel{[](const Site& site) -> Call {
    return {"non_zero", [shape = site.inputs[0].shape(), expected = site.outputs[0].shape()[0]](const Frame& frame) {
              find_positions(frame.input<std::byte>(0), shape, expected, frame.output<int64_t>());
            }};
  }};
}

}  // namespace stretto::cpu
