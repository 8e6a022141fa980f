#include "signals.h"

#include <nanobind/nanobind.h>
#include <stretto/stretto.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <utility>

namespace stretto::python {
namespace {

namespace nb = nanobind;

// Taking the interpreter lock from a busy thread costs 5 ms.
constexpr int64_t kMillisecondsBetweenLooks = 200;

thread_local bool is_main_thread = false;
thread_local const StopFlag* watched_flag = nullptr;

// Only the main thread touches these.
int64_t last_look = 0;
std::optional<nb::python_error> raised;

// It is read before every kernel, and this clock takes a few nanoseconds.
int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (int64_t{now.tv_sec} * 1000) + (now.tv_nsec / 1'000'000);
}

bool handler_has_raised() {
  const int64_t now = coarse_milliseconds();
  if (now - last_look < kMillisecondsBetweenLooks) return false;
  last_look = now;
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() == 0) return false;
  raised.emplace();
  return true;
}

int wants_to_stop(void* /*user_data*/) noexcept {
  return (watched_flag != nullptr && watched_flag->is_set) || (is_main_thread && handler_has_raised()) ? 1 : 0;
}

}  // namespace

void watch_signals() {
  const auto install = [](void*) {
    is_main_thread = true;
    stretto_set_interrupt_check(wants_to_stop, nullptr);
    return 0;
  };
  Py_AddPendingCall(install, nullptr);  // which the main thread makes, whichever imports the package
}

bool raise_from_handler() {
  if (!is_main_thread || !raised) return false;
  raised->restore();
  raised.reset();
  return true;
}

StopScope::StopScope(const StopFlag& flag) : outer_(std::exchange(watched_flag, &flag)) {
  stretto_set_interrupt_check(wants_to_stop, nullptr);
}

StopScope::~StopScope() { watched_flag = outer_; }

}  // namespace stretto::python
