#include "base/interrupt.h"

#include <fmt/core.h>

#include <ctime>

namespace stretto {
namespace {

struct ThreadState {
  InterruptCheck check;
  const Deadline* deadline = nullptr;
  bool uninterruptible = false;
};

constinit thread_local ThreadState state;

// Several times as quick as the exact clock.
int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (int64_t{now.tv_sec} * 1000) + (now.tv_nsec / 1'000'000);
}

}  // namespace

void set_interrupt_check(InterruptCheck check) { state.check = check; }

void check_interrupt() {
  using enum Interrupted::Cause;
  const auto [check, innermost, uninterruptible] = state;
  if (uninterruptible) return;
  if (check.wants_to_stop != nullptr && check.wants_to_stop(check.user_data) != 0) {
    throw Interrupted(kOwner, "interrupted");
  }
  for (const Deadline* deadline = innermost; deadline != nullptr; deadline = deadline->outer_) {
    if (deadline->ticket_.is_cancelled()) throw Interrupted(kCancelled, "the run was cancelled");
    if (coarse_milliseconds() - deadline->start_ > deadline->milliseconds_) {
      throw Interrupted(kDeadline, fmt::format("stopped after {} ms by {}", deadline->milliseconds_, deadline->name_));
    }
  }
}

Deadline::Deadline(int64_t milliseconds, std::string_view name, Canceller::Ticket ticket)
    : start_(coarse_milliseconds()),
      milliseconds_(milliseconds),
      name_(name),
      ticket_(ticket),
      outer_(std::exchange(state.deadline, this)) {}

Deadline::~Deadline() { state.deadline = outer_; }

Uninterruptible::Uninterruptible() : outer_(std::exchange(state.uninterruptible, true)) {}

Uninterruptible::~Uninterruptible() { state.uninterruptible = outer_; }

}  // namespace stretto
