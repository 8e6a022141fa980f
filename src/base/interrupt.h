// Stops a thread's long work: at its owner's wish, as on Ctrl-C, at another thread's, or at a deadline.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace stretto {

/// It is no Error, so that nothing on the way up takes it for a fault in the model or its inputs.
class Interrupted : public std::exception {
 public:
  enum class Cause { kOwner, kCancelled, kDeadline };

  Interrupted(Cause cause, std::string message) : cause_(cause), message_(std::move(message)) {}

  Cause cause() const { return cause_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  Cause cause_;
  std::string message_;
};

struct InterruptCheck {
  int (*wants_to_stop)(void* user_data) = nullptr;
  void* user_data = nullptr;
};

/// For the calling thread.
void set_interrupt_check(InterruptCheck check);

/// Throws Interrupted if this thread's check says so, or one of its deadlines has passed. It takes some nanoseconds.
void check_interrupt();

/// For a loop whose turns may be far quicker than a check, or far slower.
class InterruptPacer {
 public:
  /// `work` is roughly the cycles of the coming turn.
  void count(int64_t work) {
    work_ += work;
    if (work_ < kWorkPerCheck) return;
    work_ = 0;
    check_interrupt();
  }

 private:
  static constexpr int64_t kWorkPerCheck = 1 << 16;

  int64_t work_ = 0;
};

/// Lets one thread stop the work that others have begun. Work that begins later is not touched.
class Canceller {
 public:
  struct Ticket {
    const Canceller* source;  ///< Null for work that nothing can cancel.
    uint64_t count;

    bool is_cancelled() const { return source != nullptr && source->count_ != count; }
  };

  Ticket ticket() const { return {this, count_}; }
  void cancel() { ++count_; }

 private:
  std::atomic<uint64_t> count_{0};
};

/// Holds for this thread while it lives, as do those around it. Its clock ticks every few milliseconds.
class Deadline {
 public:
  /// `name` tells the user which setting it came from.
  Deadline(int64_t milliseconds, std::string_view name, Canceller::Ticket ticket = {});
  ~Deadline();
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;

 private:
  friend void check_interrupt();

  int64_t start_;
  int64_t milliseconds_;
  std::string_view name_;
  Canceller::Ticket ticket_;
  const Deadline* outer_;
};

/// While it lives, nothing interrupts this thread: for a callback from a library that no exception may cross.
class Uninterruptible {
 public:
  Uninterruptible();
  ~Uninterruptible();
  Uninterruptible(const Uninterruptible&) = delete;
  Uninterruptible& operator=(const Uninterruptible&) = delete;

 private:
  bool outer_;
};

}  // namespace stretto
