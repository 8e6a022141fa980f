// Parallel loops, on worker threads that the whole process shares.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>

#include "base/interrupt.h"
#include "base/ints.h"
#include "base/memory.h"

namespace stretto {

struct Worker;

/// The threads of one run. It borrows idle workers at its first parallel loop and keeps them to its end. Where they are
/// busy it makes do with fewer, so how work is cut into tasks must not depend on how many it got.
class Team {
 public:
  /// `threads` includes the caller's.
  explicit Team(int threads) : threads_(threads) {}
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int threads() const { return threads_; }

  /// Calls `body(task, thread)` for every task below `tasks`; `thread` is below `threads()`, and indexes scratch
  /// memory. Each thread starts on its own run of consecutive tasks, so the same rows stay on the same core from layer
  /// to layer, and then helps the others. An exception, or an interrupt, reaches the caller once all have stopped.
  /// Loops do not nest.
  template <typename Body>
  void for_each(int64_t tasks, const Body& body) {
    if (tasks <= 1 || threads_ == 1) {
      for (int64_t task = 0; task < tasks; ++task) {
        if (task % kTasksPerCheck == kTasksPerCheck - 1) check_interrupt();
        body(task, 0);
      }
      return;
    }
    run(tasks, &body,
        [](const void* self, int64_t task, int thread) { (*static_cast<const Body*>(self))(task, thread); });
  }

  /// Calls `body(begin, end, thread)` for pieces of [0, count). `cost` is roughly the cycles that one item takes; small
  /// loops stay on the calling thread.
  template <typename Body>
  void for_ranges(int64_t count, int64_t cost, const Body& body) {
    if (count == 0) return;
    const int64_t step = range_length(count, cost);
    for_each(ceil_div(count, step),
             [&](int64_t task, int thread) { body(task * step, std::min(count, (task + 1) * step), thread); });
  }

  /// How many tasks are worth making of this many cycles of work.
  static int64_t useful_tasks(double cycles, int threads);

 private:
  friend struct Worker;
  using Invoke = void (*)(const void* body, int64_t task, int thread);

  /// One thread's run of tasks. The shares of a team form a ring.
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
    int thread = 0;
    Share* sibling = this;
    Worker* worker = nullptr;
  };

  /// Some tasks take no longer than a few checks for an interrupt.
  static constexpr int64_t kTasksPerCheck = 8;

  int64_t range_length(int64_t count, int64_t cost) const;
  void run(int64_t tasks, const void* body, Invoke invoke);
  void borrow_workers();
  void work(Share& own) noexcept;
  /// Keeps the loop's first failure for the caller, and does nothing after it.
  template <typename Step>
  void attempt(const Step& step) noexcept;

  Share share_;
  int threads_;
  int members_ = 1;
  const void* body_ = nullptr;
  Invoke invoke_ = nullptr;
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
};

}  // namespace stretto
