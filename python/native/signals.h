// Lets Ctrl-C or a flag stop a load or a run, which Python by itself would only notice afterwards.
#pragma once

#include <atomic>

namespace stretto::python {

// Has the main thread's calls run Python's signal handlers now and then, and stop if one raises.
void watch_signals();

// Makes what a handler has raised on this thread the current exception. False if none has raised.
bool raise_from_handler();

struct StopFlag {
  std::atomic<bool> is_set = false;
};

// While it lives, this thread's calls stop once any thread has set the flag.
class StopScope {
 public:
  explicit StopScope(const StopFlag& flag);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

 private:
  const StopFlag* outer_;
};

}  // namespace stretto::python
