// Lets a thread's owner stop its long work, as on Ctrl-C.
#pragma once

#include <exception>

namespace stretto {

/// It is no Error, so that nothing on the way up takes it for a fault in the model or its inputs.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

struct InterruptCheck {
  int (*wants_to_stop)(void* user_data) = nullptr;
  void* user_data = nullptr;
};

/// For the calling thread.
void set_interrupt_check(InterruptCheck check);

/// Throws Interrupted if this thread has a check, and that says so.
void check_interrupt();

}  // namespace stretto
