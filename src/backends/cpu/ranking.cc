#include "backends/cpu/ranking.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <utility>

#include "backends/cpu/countable.h"

namespace stretto::cpu {
namespace {

// Up to here, comparing every pair, which mispredicts no branch, costs less than the tables of a radix sort.
constexpr int64_t kFewEntries = 40;
constexpr int kDigitBits = 8;
constexpr size_t kDigits = size_t{1} << kDigitBits;

/// A stable sort, with the greatest key first. `spare` is as long as `entries`; returns the one that has the result.
template <typename Entry>
Entry* sort_descending(Entry* entries, Entry* spare, int64_t count) {
  if (count <= kFewEntries) {
    for (int64_t i = 0; i < count; ++i) {
      int32_t place = 0;
      for (int64_t j = 0; j < i; ++j) place += entries[j].key >= entries[i].key ? 1 : 0;
      for (int64_t j = i + 1; j < count; ++j) place += entries[j].key > entries[i].key ? 1 : 0;
      spare[place] = entries[i];
    }
    return spare;
  }
  // The distance below the greatest key is unsigned, and has no more digits than the keys' range needs.
  const auto [least, greatest] = std::ranges::minmax(std::span(entries, count), {}, &Entry::key);
  const auto distance = [top = static_cast<uint64_t>(greatest.key)](const Entry& entry) {
    return top - static_cast<uint64_t>(entry.key);
  };
  for (int shift = 0; shift < 64 && distance(least) >> shift != 0; shift += kDigitBits) {
    std::array<uint32_t, kDigits> starts{};
    for (int64_t i = 0; i < count; ++i) ++starts[(distance(entries[i]) >> shift) % kDigits];
    uint32_t total = 0;
    for (uint32_t& start : starts) total += std::exchange(start, total);
    for (int64_t i = 0; i < count; ++i) spare[starts[(distance(entries[i]) >> shift) % kDigits]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

}  // namespace

template <typename Key>
Ranking<Key>::Ranking(Isa isa, int64_t count, int threads, Scratch& scratch)
    : kernels_(&ordering_kernels(isa).of<Key>()),
      count_(count),
      keys_(scratch.add<Key>(count, threads)),
      peaks_(scratch.add<Key>(count / 2, threads)),
      positions_(scratch.add<int32_t>(count, threads)),
      entries_(scratch.add<Entry>(checked_mul(count, 2), threads)) {
  expect_countable(count, "elements to rank");
}

template <typename Key>
Key Ranking<Key>::bar_for(const Frame& frame, int thread, int64_t wanted) const {
  // Deal the keys into twice as many groups as are wanted. Half of the groups' peaks are that many different keys.
  const int64_t groups = round_up(2 * wanted, 16);
  if (groups > count_ / 2) return std::numeric_limits<Key>::min();
  const Key* row = keys(frame, thread);
  Key* peaks = peaks_.in(frame, thread);
  std::copy_n(row, groups, peaks);
  for (int64_t i = groups; i < count_; i += groups) kernels_->raise(row + i, std::min(groups, count_ - i), peaks);
  std::nth_element(peaks, peaks + wanted - 1, peaks + groups, std::greater<>());
  return peaks[wanted - 1];
}

template <typename Key>
auto Ranking<Key>::between(const Frame& frame, int thread, Key low, Key high) const -> std::span<const Entry> {
  const Key* row = keys(frame, thread);
  int32_t* positions = positions_.in(frame, thread);
  Entry* entries = entries_.in(frame, thread);
  const int64_t found = kernels_->find_between(row, count_, low, high, positions);
  for (int64_t i = 0; i < found; ++i) entries[i] = {row[positions[i]], positions[i]};
  return {sort_descending(entries, entries + found, found), static_cast<size_t>(found)};
}

template class Ranking<int32_t>;
template class Ranking<int64_t>;

}  // namespace stretto::cpu
