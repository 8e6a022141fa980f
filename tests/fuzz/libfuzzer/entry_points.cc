// What libFuzzer calls. STRETTO_FUZZ_TARGET names the target.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <random>

#include "fuzz/targets.h"

namespace {

using stretto::fuzz::Member;

const stretto::fuzz::Target& target() {
  static const char* const kName = secure_getenv("STRETTO_FUZZ_TARGET");
  return stretto::fuzz::target_named(kName != nullptr ? kName : "");
}

std::string_view text_of(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names these.
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

[[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stretto::fuzz::exercise(target(), text_of(data, size));
  return 0;
}

/// Changes one of the members that the target's parser reads, and leaves the others whole.
[[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                                              unsigned seed) {
  stretto::fuzz::Bundle bundle = stretto::fuzz::split(text_of(data, size));
  std::minstd_rand random(seed);
  std::vector<std::string*> candidates;
  for (Member& member : bundle) {
    const auto ends_name = [&](std::string_view ending) { return member.name.ends_with(ending); };
    if (std::ranges::any_of(target().endings, ends_name)) candidates.push_back(&member.content);
  }
  if (candidates.empty() || size >= capacity) return LLVMFuzzerMutate(data, size, capacity);

  std::string& content = *candidates[random() % candidates.size()];
  // Most formats here record lengths, so a change that keeps them gets further.
  const bool in_place = random() % 4 != 0 && !content.empty();
  const size_t start = in_place ? random() % content.size() : 0;
  const size_t length = in_place ? std::min<size_t>(content.size() - start, 1 + (random() % 16)) : content.size();
  std::string part = content.substr(start, length);
  part.resize(in_place ? length : length + std::min<size_t>(capacity - size, 256));
  const size_t changed = LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(part.data()), length, part.size());
  content.replace(start, length, part, 0, in_place ? length : changed);

  const std::string input = stretto::fuzz::join(bundle);
  return input.copy(reinterpret_cast<char*>(data), capacity);
}
}
// NOLINTEND(readability-identifier-naming)
