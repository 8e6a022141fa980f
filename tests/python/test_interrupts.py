"""Long work shows progress on a terminal, and Ctrl-C stops it."""

import os
import pty
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import stretto
from support import (
    COMMAND,
    COUNTER,
    COUNTER_CONSTANTS,
    PATIENCE_SECONDS,
    assert_same,
    in_fresh_process,
    model_bytes,
    save_model,
)

pytestmark = pytest.mark.usefixtures("workspace")

FOR_EVER = np.int64(2**62)


@pytest.mark.parametrize(
    ("subcommand", "activity"), [("run", "running"), ("bench", "measuring"), ("verify", "verifying")]
)
def test_the_command_shows_progress_until_it_is_interrupted(subcommand, activity):
    np.save("steps.npy", FOR_EVER)
    ours, terminal = pty.openpty()
    arguments = [COMMAND, subcommand, save_model(COUNTER, **COUNTER_CONSTANTS), "steps.npy"]
    environment = os.environ | {"TERM": "xterm", "STRETTO_LOG": ""}
    # A shell has its background jobs ignore the signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(arguments, stderr=terminal, env=environment)
    signal.signal(signal.SIGINT, previous)
    os.close(terminal)
    watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
    watchdog.start()
    try:
        shown = b""
        while f"\r{activity}: 1 s".encode() not in shown:
            shown += os.read(ours, 100)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    finally:
        watchdog.cancel()
        process.kill()
        os.close(ours)


def check_python_is_interrupted():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setswitchinterval(1e6)  # so that the other thread only goes on once the work has begun
    engine = stretto.load(model_bytes(COUNTER, **COUNTER_CONSTANTS))
    for work in (lambda: engine(FOR_EVER), lambda: engine.profile({"steps": 0}, runs=2**31 - 1)):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            work()
        assert_same(engine(3), np.float32(3))

    signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    with pytest.raises(ZeroDivisionError):
        engine(FOR_EVER)


def test_python_gets_what_a_signals_handler_raises_and_the_engine_lives_on():
    in_fresh_process(check_python_is_interrupted)
