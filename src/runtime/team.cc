#include "runtime/team.h"

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/system.h"

namespace stretto {
namespace {

// Bridges the serial steps of a run, and the gap to the next run of a busy caller. Waking a sleeper takes about 50 us.
constexpr std::chrono::microseconds kSpinTime{500};
// After this many pauses (some 20 us) a waiter starts to offer its core, in case threads outnumber cores.
constexpr int kPausesBeforeYield = 1000;
// A hand-off, and the cache misses of data that moves between cores, cost a few thousand cycles.
constexpr double kMinCyclesPerTask = 8000;
// A longer one would delay an interrupt.
constexpr double kMaxCyclesPerTask = 5e7;
// Enough pieces to even out a slow core; more would only add hand-offs.
constexpr int64_t kTasksPerThread = 8;

/// Spins until `done()` holds or `give_up()` does, and says which.
template <typename Done, typename GiveUp>
bool spin_until(const Done& done, const GiveUp& give_up) {
  for (int pauses = 0; !done(); ++pauses) {
    if (pauses < kPausesBeforeYield) {
      spin_pause();
    } else if (give_up()) {
      return false;
    } else {
      std::this_thread::yield();
      pauses = kPausesBeforeYield - 32;
    }
  }
  return true;
}

}  // namespace

template <typename Step>
void Team::attempt(const Step& step) noexcept {
  try {
    if (!failed_.load(std::memory_order_relaxed)) step();
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

struct Worker {
  enum class State { kIdle, kOffered, kWorking };

  Team::Share share;
  alignas(kAlignment) std::atomic<State> state{State::kIdle};
  std::atomic<bool> asleep{false};
  Team* team = nullptr;  ///< The borrower; changed under the pool's lock.
  std::mutex mutex;
  std::condition_variable wake;

  void offer() {
    state = State::kOffered;
    if (asleep) {
      const std::lock_guard lock(mutex);
      wake.notify_one();
    }
  }

  /// Takes back an offer that came too late to be of use, or waits for the work to end.
  void finish() {
    State offered = State::kOffered;
    if (state.compare_exchange_strong(offered, State::kIdle)) return;
    spin_until([&] { return state == State::kIdle; },
               [&] {
                 team->attempt(check_interrupt);
                 return false;
               });
  }

  [[noreturn]] void serve() {
    const FastFloatScope fast_floats;
    // The caller's thread watches the deadlines, and a failure there interrupts this one.
    set_interrupt_check({[](void* self) { return static_cast<Worker*>(self)->team->failed_ ? 1 : 0; }, this});
    const auto has_offer = [&] { return state == State::kOffered; };
    while (true) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      if (!spin_until(has_offer, [&] { return std::chrono::steady_clock::now() > deadline; })) {
        std::unique_lock lock(mutex);
        asleep = true;
        // Any wake-up leads back to spinning: even if this offer is gone, the next is on its way.
        if (!has_offer()) wake.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
        asleep = false;
      }
      State offered = State::kOffered;
      if (state.compare_exchange_strong(offered, State::kWorking)) {
        team->work(share);
        state = State::kIdle;
      }
    }
  }
};

namespace {

struct Pool {
  std::mutex mutex;
  std::list<Worker> workers;
  Pool* before_fork = nullptr;  ///< Keeps the abandoned pool reachable, so that it does not count as a leak.
};

/// Never destroyed, since its threads run until the process ends. A forked child has none of them, and starts afresh.
Pool*& pool() {
  static Pool* current = [] {
    on_fork_in_child([] { pool() = new Pool{.before_fork = pool()}; });
    return new Pool;
  }();
  return current;
}

}  // namespace

int64_t Team::useful_tasks(double cycles, int threads) {
  const auto most = static_cast<double>(threads == 1 ? 1 : threads * kTasksPerThread);
  const auto tasks = static_cast<int64_t>(std::clamp(cycles / kMinCyclesPerTask, 1.0, most));
  return tasks < threads ? tasks : tasks / threads * threads;
}

int64_t Team::range_length(int64_t count, int64_t cost) const {
  const double cycles = static_cast<double>(count) * static_cast<double>(cost);
  const auto fewest = static_cast<int64_t>(std::min(cycles / kMaxCyclesPerTask, static_cast<double>(count)));
  return ceil_div(count, std::min(count, std::max(useful_tasks(cycles, threads_), fewest)));
}

Team::~Team() {
  if (members_ == 1) return;
  const std::lock_guard lock(pool()->mutex);
  for (Share* share = share_.sibling; share != &share_; share = share->sibling) share->worker->team = nullptr;
}

void Team::borrow_workers() {
  Pool& shared = *pool();
  const std::lock_guard lock(shared.mutex);
  while (std::ssize(shared.workers) < threads_ - 1) {
    Worker& worker = shared.workers.emplace_back();
    worker.share.worker = &worker;
    try {
      std::thread(&Worker::serve, &worker).detach();
    } catch (const std::system_error&) {
      shared.workers.pop_back();  // The process may have no more threads. The work gets done with fewer.
      break;
    }
  }
  Share* last = &share_;
  for (Worker& worker : shared.workers) {
    if (members_ == threads_) break;
    if (worker.team != nullptr) continue;
    worker.team = this;
    worker.share.thread = members_++;
    last = last->sibling = &worker.share;
  }
  last->sibling = &share_;
}

void Team::run(int64_t tasks, const void* body, Invoke invoke) {
  if (invoke_ == nullptr) borrow_workers();
  body_ = body;
  invoke_ = invoke;
  const int64_t helpers = std::min<int64_t>(members_, tasks) - 1;
  Share* share = &share_;
  for (int64_t member = 0; member < members_; ++member, share = share->sibling) {
    share->next.store(std::min(tasks, tasks * member / (helpers + 1)), std::memory_order_relaxed);
    share->end = std::min(tasks, tasks * (member + 1) / (helpers + 1));
  }
  const auto for_each_helper = [&](void (Worker::*action)()) {
    Share* helper = share_.sibling;
    for (int64_t i = 0; i < helpers; ++i, helper = helper->sibling) (helper->worker->*action)();
  };
  for_each_helper(&Worker::offer);
  work(share_);
  for_each_helper(&Worker::finish);
  if (failed_.load(std::memory_order_relaxed)) {
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void Team::work(Share& own) noexcept {
  attempt([&] {
    Share* share = &own;
    int64_t done = 0;
    for (int member = 0; member < members_; ++member, share = share->sibling) {
      while (share->next.load(std::memory_order_relaxed) < share->end) {
        if (++done % kTasksPerCheck == 0) check_interrupt();
        const int64_t task = share->next.fetch_add(1, std::memory_order_relaxed);
        if (task < share->end) invoke_(body_, task, own.thread);
      }
    }
  });
}

}  // namespace stretto
