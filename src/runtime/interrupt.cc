#include "runtime/interrupt.h"

namespace stretto {
namespace {

thread_local InterruptCheck the_check;

}  // namespace

void set_interrupt_check(InterruptCheck check) { the_check = check; }

void check_interrupt() {
  const auto [wants_to_stop, user_data] = the_check;
  if (wants_to_stop != nullptr && wants_to_stop(user_data) != 0) throw Interrupted();
}

}  // namespace stretto
