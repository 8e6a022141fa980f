#include "base/limits.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/ints.h"
#include "base/text.h"

namespace stretto {
namespace {

struct Setting {
  std::string_view name;
  int64_t Limits::* member;
  int64_t most = std::numeric_limits<int64_t>::max();
};

constexpr std::array kSettings{
    Setting{"memory", &Limits::memory},
    Setting{"nesting", &Limits::nesting, 256},  // Each level takes some kilobytes of the caller's stack.
    Setting{"inlining", &Limits::inlining, int64_t{1} << 40},
    Setting{"folding", &Limits::folding},
    Setting{"decompressed", &Limits::decompressed},
    Setting{"loop_iterations", &Limits::loop_iterations},
    Setting{"load_ms", &Limits::load_ms},
    Setting{"run_ms", &Limits::run_ms},
};

constinit thread_local LimitScope* innermost = nullptr;

}  // namespace

void Limits::set(std::string_view name, int64_t value) {
  const auto* setting = std::ranges::find(kSettings, name, &Setting::name);
  if (setting == kSettings.end()) {
    std::vector<std::string> names(kSettings.size());
    std::ranges::transform(kSettings, names.begin(), &Setting::name);
    throw invalid_argument("there is no limit {}; the limits are {}", quote(name), quote_all(names));
  }
  if (value < 1 || value > setting->most) {
    throw invalid_argument("the limit {} must be from 1 to {}, not {}", quote(name), setting->most, value);
  }
  this->*setting->member = value;
}

void Allowance::take(int64_t bytes) {
  int64_t held = held_;
  do {
    if (bytes > limits_.memory - held) refuse(bytes);
  } while (!held_.compare_exchange_weak(held, held + bytes));
}

void Allowance::refuse(int64_t bytes) {
  ++refusals_;
  throw over_limit(R"(out of memory: {} bytes are needed beside the {} in use, and the limit "memory" is {})", bytes,
                   held_.load(), limits_.memory);
}

LimitScope::LimitScope(const std::shared_ptr<Allowance>& allowance)
    : allowance_(&allowance), outer_(std::exchange(innermost, this)) {}

LimitScope::~LimitScope() { innermost = outer_; }

const std::shared_ptr<Allowance>& current_allowance() {
  static constinit const std::shared_ptr<Allowance> kNone;
  return innermost != nullptr ? *innermost->allowance_ : kNone;
}

const Limits& limits() {
  static const Limits kDefaults;
  const std::shared_ptr<Allowance>& allowance = current_allowance();
  return allowance ? allowance->limits() : kDefaults;
}

void check_nesting(int64_t depth, std::string_view what) {
  const int64_t most = limits().nesting;
  if (depth > most) throw over_limit(R"({} nest more than {} deep (the limit "nesting"))", what, most);
}

void check_inlining(int64_t nodes) {
  const int64_t most = limits().inlining;
  if (nodes > most) throw over_limit(R"(the model unfolds to more than {} nodes (the limit "inlining"))", most);
}

void check_room(int64_t count, int64_t bytes_each) {
  const std::shared_ptr<Allowance>& allowance = current_allowance();
  const int64_t bytes = checked_mul(count, bytes_each);
  if (allowance && !allowance->has_room_for(bytes)) allowance->refuse(bytes);
}

void count_decompressed(uint64_t bytes) {
  if (innermost == nullptr) return;
  const auto most = static_cast<uint64_t>(limits().decompressed);
  if (bytes > most - innermost->decompressed_) {
    throw over_limit(R"(the file unpacks to more than {} bytes (the limit "decompressed"))", most);
  }
  innermost->decompressed_ += bytes;
}

void count_loop_iteration() {
  if (innermost == nullptr) return;
  const int64_t most = limits().loop_iterations;
  if (++innermost->loop_iterations_ > most) {
    throw over_limit(R"(the run's loops go round more than {} times (the limit "loop_iterations"))", most);
  }
}

}  // namespace stretto
