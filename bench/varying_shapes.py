"""What it costs, in time and memory, to give a text model a new input shape on every call."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.engines import ENGINES, Runner, Workload
from bench.race import time_call, wait_for_idle_workers
from bench.suite import token_feeds

LENGTHS = range(8, 128, 2)
LONGEST_SEQUENCE = 512


@dataclass
class LengthCost:
    """The mean time of a call at a length that the engine has not seen, and of the next call at that length."""

    engine: str
    threads: int
    new_ms: float
    repeated_ms: float
    new_over_repeated: float


@dataclass
class MemorySample:
    count: int
    resident_mib: float


def open_warm(engine: str, path: Path, threads: int) -> Runner:
    """A fresh engine that has prepared its weights on one length outside LENGTHS."""
    feeds = token_feeds(np.random.default_rng(0), LENGTHS.stop)
    run = ENGINES[engine](Workload(path.stem, path, feeds), threads)()
    wait_for_idle_workers()
    run(feeds)
    return run


def measure_lengths(path: Path, engines: Sequence[str], threads: int, rounds: int) -> list[LengthCost]:
    """Each engine's median over rounds, in which the engines alternate."""
    rng = np.random.default_rng(0)
    means: dict[str, list[tuple[float, float]]] = {engine: [] for engine in engines}
    for _ in range(rounds):
        all_feeds = [token_feeds(rng, length) for length in rng.permutation(LENGTHS).tolist()]
        for engine in engines:
            run = open_warm(engine, path, threads)
            calls = [partial(run, feeds) for feeds in all_feeds]
            new, repeated = np.mean([(time_call(call), time_call(call)) for call in calls], axis=0)
            means[engine].append((float(new), float(repeated)))
    return [
        LengthCost(
            engine,
            threads,
            statistics.median(new for new, _ in pairs),
            statistics.median(repeated for _, repeated in pairs),
            statistics.median(new / repeated for new, repeated in pairs),
        )
        for engine, pairs in means.items()
    ]


def resident_mib() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure_memory(path: Path, threads: int, count: int) -> list[MemorySample]:
    """Stretto's resident memory at each tenth of the `count` smallest (batch, length) shapes, in random order."""
    rng = np.random.default_rng(0)
    shapes = [(batch, length) for batch in range(1, count + 1) for length in range(1, LONGEST_SEQUENCE + 1)]
    shapes = rng.permutation(sorted(shapes, key=lambda shape: shape[0] * shape[1])[:count]).tolist()
    run = open_warm("stretto", path, threads)
    samples = [MemorySample(0, resident_mib())]
    for seen, (batch, length) in enumerate(shapes, 1):
        run(token_feeds(rng, length, batch))
        if seen % max(count // 10, 1) == 0:
            samples.append(MemorySample(seen, resident_mib()))
    return samples
