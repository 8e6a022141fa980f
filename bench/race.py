"""Times engines against each other on one workload: outputs checked first, then alternating rounds, then medians."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from bench.engines import ENGINES, Runner, Workload
from bench.suite import Array, relative_error

REFERENCE = "onnxruntime"
TOLERANCE = 1e-4
# A peer may spend accuracy and still count. Beyond this it computes something else.
PEER_TOLERANCE = 5e-2
# Longer than any engine's workers spin after a run.
PAUSE_SECONDS = 0.25
ROUND_SECONDS = 0.3
LEAST_CALLS_PER_ROUND = 3


@dataclass
class Entry:
    """One engine's result. It has a median or a problem."""

    error: float | None = None
    open_to_first_result_ms: float | None = None
    round_medians_ms: list[float] = field(default_factory=list)
    median_ms: float | None = None
    problem: str | None = None


@dataclass
class Race:
    """Every engine's result on one workload. A speed-up is a peer's time over Stretto's."""

    name: str
    threads: int
    entries: dict[str, Entry]
    speedup_over_onnxruntime: float | None
    speedup_over_fastest_peer: float | None


def time_call(call: Callable[[], object]) -> float:
    """The milliseconds of one call."""
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def time_round(call: Callable[[], object]) -> float:
    """The median milliseconds of a burst of calls, after one that wakes the workers and refills the caches."""
    time.sleep(PAUSE_SECONDS)
    call()
    times: list[float] = []
    while len(times) < LEAST_CALLS_PER_ROUND or sum(times) < 1000 * ROUND_SECONDS:
        times.append(time_call(call))
    return statistics.median(times)


def take_turns(running: list[tuple[Entry, Callable[[], object]]], rounds: int) -> None:
    """Fills in each entry's times. Another goes first in each round."""
    for _ in range(rounds):
        for entry, call in running:
            entry.round_medians_ms.append(time_round(call))
        running = running[1:] + running[:1]
    for entry, _ in running:
        entry.median_ms = statistics.median(entry.round_medians_ms)


def enter(engine: str, workload: Workload, threads: int, expected: Sequence[Array]) -> tuple[Entry, Runner | None]:
    """Opens the model and checks its outputs. An engine that fails either step has no runner."""
    try:
        open_model = ENGINES[engine](workload, threads)
        start = time.perf_counter()
        run = open_model()
        outputs = run(workload.feeds)
        elapsed_ms = 1000 * (time.perf_counter() - start)
        error = max(relative_error(*pair) for pair in zip(outputs, expected, strict=True))
    except Exception as failure:  # each peer has exception classes of its own
        return Entry(problem=f"failed: {failure}"), None
    if error > (TOLERANCE if engine == "stretto" else PEER_TOLERANCE):
        return Entry(problem=f"output differs from ONNX Runtime's by {error:.1e}"), None
    return Entry(error, elapsed_ms), run


def race(workload: Workload, peers: Sequence[str], threads: int, rounds: int) -> Race:
    """Measures Stretto and the peers in this process."""
    expected = ENGINES[REFERENCE](workload, threads)()(workload.feeds)
    entered = {engine: enter(engine, workload, threads, expected) for engine in ("stretto", *peers)}
    take_turns([(entry, partial(run, workload.feeds)) for entry, run in entered.values() if run], rounds)

    entries = {engine: entry for engine, (entry, _) in entered.items()}

    def speedup(rivals: Sequence[str]) -> float | None:
        times = [entry.median_ms for engine, entry in entries.items() if engine in rivals and entry.median_ms]
        own = entries["stretto"].median_ms
        return min(times) / own if times and own else None

    return Race(workload.name, threads, entries, speedup([REFERENCE]), speedup(peers))
