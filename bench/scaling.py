"""How Stretto's cost grows with the input and with its callers, and what a call costs by itself."""

import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import stretto
from bench.race import Entry, take_turns, time_round
from bench.suite import Feeds, cached_file, image_feeds, token_feeds

CALLER_SECONDS = 1.0
CALLS_AT_A_TIME = 1000
ONE_OPERATOR = '<ir_version: 8, opset_import: ["" : 18]> one (float[4] x) => (float[4] y) { y = Relu(x) }'


@dataclass
class Figure:
    name: str
    value: float
    unit: str


def images(batch: int = 1, height: int = 224, width: int = 224) -> Feeds:
    """A batch of one picture of noise."""
    feeds = image_feeds(np.random.default_rng(0), height=height, width=width)
    return {name: np.repeat(array, batch, axis=0) for name, array in feeds.items()}


def tokens(batch: int = 1) -> Feeds:
    return token_feeds(np.random.default_rng(0), batch=batch)


def measure_growth(name: str, path: Path, small: Feeds, large: Feeds, rounds: int) -> list[Figure]:
    """The time and the arena for the large input over those for the small one, on one thread."""
    entries, arenas, calls = [Entry(), Entry()], [], []
    for feeds in (small, large):
        engine = stretto.load(path, threads=1)
        arenas.append(engine.profile(feeds, runs=1, as_dict=True)["arena_bytes"])
        calls.append(partial(engine.run, feeds))
    take_turns(list(zip(entries, calls, strict=True)), rounds)
    ratios = [b / a for a, b in zip(entries[0].round_medians_ms, entries[1].round_medians_ms, strict=True)]
    return [
        Figure(f"{name}: time", statistics.median(ratios), "x"),
        Figure(f"{name}: arena", arenas[1] / arenas[0], "x"),
    ]


def measure_callers(name: str, path: Path, feeds: Feeds, rounds: int) -> list[Figure]:
    """The throughput of two callers that share an engine, on one thread each, over that of one caller."""
    engine = stretto.load(path, threads=1)
    engine.run(feeds)

    def calls_per_second(_: int) -> float:
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < CALLER_SECONDS:
            engine.run(feeds)
            count += 1
        return count / elapsed

    with ThreadPoolExecutor(2) as pool:
        ratios = [sum(pool.map(calls_per_second, range(2))) / calls_per_second(0) for _ in range(rounds)]
    return [Figure(f"{name}: two callers' throughput", statistics.median(ratios), "x")]


def measure_call_cost(program: Path, rounds: int) -> list[Figure]:
    """A call on a model of one operator: from C, and from Python beside ONNX Runtime."""
    import onnxruntime

    path = cached_file("one_operator.onnx", lambda draft: onnx.save(onnx.parser.parse_model(ONE_OPERATOR), draft))
    nanoseconds = float(subprocess.run([program, path], check=True, capture_output=True).stdout)
    feeds = {"x": np.zeros(4, np.float32)}
    calls = {
        "Stretto": partial(stretto.load(path).run, feeds),
        "ONNX Runtime": partial(onnxruntime.InferenceSession(path).run, None, feeds),
    }

    def repeat(engine: str) -> None:
        for _ in range(CALLS_AT_A_TIME):
            calls[engine]()

    turns = [{engine: time_round(partial(repeat, engine)) for engine in calls} for _ in range(rounds)]
    microseconds = {
        engine: 1000 * statistics.median(turn[engine] for turn in turns) / CALLS_AT_A_TIME for engine in calls
    }
    return [
        Figure("one operator from C", nanoseconds / 1000, " us"),
        *(Figure(f"one operator from Python, {engine}", value, " us") for engine, value in microseconds.items()),
    ]
