#include "signals.h"

#include <nanobind/nanobind.h>
#include <stretto/stretto.h>

#include <cstdint>
#include <ctime>
#include <optional>

namespace stretto::python {
namespace {

namespace nb = nanobind;

// Taking the interpreter lock from a busy thread costs 5 ms.
constexpr int64_t kMillisecondsBetweenLooks = 200;

// Only the main thread touches these.
int64_t last_look = 0;
std::optional<nb::python_error> raised;

// It is read before every kernel, and this clock takes a few nanoseconds.
int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (int64_t{now.tv_sec} * 1000) + (now.tv_nsec / 1'000'000);
}

int handler_has_raised(void* /*user_data*/) noexcept {
  const int64_t now = coarse_milliseconds();
  if (now - last_look < kMillisecondsBetweenLooks) return 0;
  last_look = now;
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() == 0) return 0;
  raised.emplace();
  return 1;
}

}  // namespace

void watch_signals() {
  const auto install = [](void*) {
    stretto_set_interrupt_check(handler_has_raised, nullptr);
    return 0;
  };
  Py_AddPendingCall(install, nullptr);  // which the main thread makes, whichever imports the package
}

void raise_from_handler() {
  if (!raised) return PyErr_SetNone(PyExc_KeyboardInterrupt);
  raised->restore();
  raised.reset();
}

}  // namespace stretto::python
