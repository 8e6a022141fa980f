// What a model may cost, however it was made. docs/security.md describes each limit to users.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/system.h"

namespace stretto {

/// The largest real models nest a dozen deep, have some hundred thousand nodes, and loop once for each audio sample.
struct Limits {
  int64_t memory = available_memory();
  int64_t nesting = 64;
  int64_t inlining = 1'000'000;
  int64_t folding = int64_t{1} << 32;
  int64_t decompressed = int64_t{32} << 30;
  int64_t loop_iterations = 100'000'000;
  int64_t load_ms = 3'600'000;
  int64_t run_ms = 3'600'000;

  /// By the member's name. Throws for any other, or for a value out of range.
  void set(std::string_view name, int64_t value);
};

/// The limits of an engine, and the memory that it holds against them.
class Allowance {
 public:
  explicit Allowance(const Limits& limits) : limits_(limits) {}

  const Limits& limits() const { return limits_; }
  bool has_room_for(int64_t bytes) const { return bytes <= limits_.memory - held_; }
  /// Throws where there is no room.
  void take(int64_t bytes);
  void give_back(int64_t bytes) { held_ -= bytes; }
  /// Throws the error for a lack of room, and counts it.
  [[noreturn]] void refuse(int64_t bytes);
  int64_t refusals() const { return refusals_; }

 private:
  Limits limits_;
  std::atomic<int64_t> held_{0};
  std::atomic<int64_t> refusals_{0};
};

/// One load or run. While it lives, its thread works under the allowance, which must outlive it.
class LimitScope {
 public:
  explicit LimitScope(const std::shared_ptr<Allowance>& allowance);
  ~LimitScope();
  LimitScope(const LimitScope&) = delete;
  LimitScope& operator=(const LimitScope&) = delete;

 private:
  friend const std::shared_ptr<Allowance>& current_allowance();
  friend void count_decompressed(uint64_t bytes);
  friend void count_loop_iteration();

  const std::shared_ptr<Allowance>* allowance_;
  LimitScope* outer_;
  uint64_t decompressed_ = 0;
  int64_t loop_iterations_ = 0;
};

/// That of this thread's innermost scope; null outside any.
const std::shared_ptr<Allowance>& current_allowance();
/// Its limits, or else the defaults.
const Limits& limits();

/// Each of these throws past its limit. `what` is a plural, such as "functions and subgraphs".
void check_nesting(int64_t depth, std::string_view what);
void check_inlining(int64_t nodes);
/// For memory that is not counted afterwards, such as the tables of a plan.
void check_room(int64_t count, int64_t bytes_each = 1);
void count_decompressed(uint64_t bytes);
void count_loop_iteration();

}  // namespace stretto
