"""Times engines against each other on one workload: outputs checked first, then alternating turns, then medians."""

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
LONGEST_PAUSE_SECONDS = 0.25
# Another thread's time is only counted at the kernel's ticks, and this spans one.
GLANCE_SECONDS = 0.011
# A shared machine's speed changes within a second, so the turns that are compared must lie close together.
TURN_SECONDS = 0.05
# A round gives each engine this long, and at least two turns.
ROUND_SECONDS = 0.3
LEAST_TURNS_PER_ROUND = 2


@dataclass
class Entry:
    """One engine's result. It has a median or a problem."""

    error: float | None = None
    open_to_first_result_ms: float | None = None
    turn_medians_ms: list[float] = field(default_factory=list)
    median_ms: float | None = None
    problem: str | None = None

    def over(self, other: "Entry") -> float | None:
        """This time over the other's: the median of that ratio in each pair of turns."""
        if not self.turn_medians_ms or not other.turn_medians_ms:
            return None
        return statistics.median(a / b for a, b in zip(self.turn_medians_ms, other.turn_medians_ms, strict=True))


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


def wait_for_idle_workers() -> None:
    """Sleeps until no thread of this process spins."""
    deadline = time.perf_counter() + LONGEST_PAUSE_SECONDS
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(GLANCE_SECONDS)
        if time.process_time() - before < GLANCE_SECONDS / 10:
            return


def time_turn(call: Callable[[], object]) -> float:
    """The median milliseconds of a burst of calls. The first warms up, and counts only if it fills the turn."""
    wait_for_idle_workers()
    times = [time_call(call)]
    while sum(times) < 1000 * TURN_SECONDS:
        times.append(time_call(call))
    return statistics.median(times[1:] or times)


def take_turns(running: list[tuple[Entry, Callable[[], object]]], rounds: int) -> None:
    """Fills in each entry's times. The order rotates."""
    turns, end = 0, time.perf_counter() + rounds * ROUND_SECONDS * len(running)
    while turns < rounds * LEAST_TURNS_PER_ROUND or time.perf_counter() < end:
        for entry, call in running:
            entry.turn_medians_ms.append(time_turn(call))
        running = running[1:] + running[:1]
        turns += 1
    for entry, _ in running:
        entry.median_ms = statistics.median(entry.turn_medians_ms)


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
        return min(
            filter(None, (entries[name].over(entries["stretto"]) for name in rivals if name in entries)), default=None
        )

    return Race(workload.name, threads, entries, speedup([REFERENCE]), speedup(peers))
