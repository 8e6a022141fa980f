// Lets Ctrl-C stop a load or a run, which Python by itself would only notice afterwards.
#pragma once

namespace stretto::python {

// Has the main thread's calls run Python's signal handlers now and then, and stop if one raises.
void watch_signals();

// Makes what a handler has raised the current exception.
void raise_from_handler();

}  // namespace stretto::python
