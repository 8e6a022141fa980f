"""How Stretto's cost grows with the input and with its callers, and what a call costs by itself."""

import math
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench.engines import Workload, open_stretto
from bench.isolation import isolated
from bench.race import Entry, take_turns
from bench.suite import SUITE, VARIANTS, Feeds, cached_file, exported_file, image_feeds, token_feeds

LARGE_BATCH = 16
CALLER_SECONDS = 1.0
CALLS_AT_A_TIME = 1000
ONE_OPERATOR = '<ir_version: 8, opset_import: ["" : 18]> one (float[4] x) => (float[4] y) { y = Relu(x) }'


@dataclass
class Figure:
    name: str
    value: float
    unit: str


def images(batch: int = 1, height: int = 224, width: int = 224) -> Feeds:
    return image_feeds(np.random.default_rng(0), height=height, width=width, batch=batch)


def tokens(batch: int = 1) -> Feeds:
    return token_feeds(np.random.default_rng(0), batch=batch)


def batch_workloads(exporter: str) -> list[Workload]:
    feeds = {"resnet50_free": images(LARGE_BATCH), "bert_base": tokens(LARGE_BATCH)}
    return [
        Workload(f"{name} x {LARGE_BATCH}", exported_file(name, exporter), each, (SUITE | VARIANTS)[name].free_axes)
        for name, each in feeds.items()
    ]


def measure_growth(name: str, path: Path, small: Feeds, large: Feeds, rounds: int) -> list[Figure]:
    """The time and the arena for the large input over those for the small one, on one thread."""
    entries, arenas, calls = [Entry(), Entry()], [], []
    for feeds in (small, large):
        engine = open_stretto(Workload(name, path, feeds), 1)
        arenas.append(engine.profile(feeds, runs=1, as_dict=True)["arena_bytes"])
        calls.append(partial(engine.run, feeds))
    take_turns(list(zip(entries, calls, strict=True)), rounds)
    return [
        Figure(f"{name}: time", entries[1].over(entries[0]) or math.nan, "x"),
        Figure(f"{name}: arena", arenas[1] / arenas[0], "x"),
    ]


def measure_callers(name: str, path: Path, feeds: Feeds, rounds: int) -> list[Figure]:
    """The throughput of two callers that share an engine, on one thread each, over that of one caller."""
    engine = open_stretto(Workload(name, path, feeds), 1)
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
        "Stretto": partial(open_stretto(Workload("one", path, feeds), 0).run, feeds),
        "ONNX Runtime": partial(onnxruntime.InferenceSession(path).run, None, feeds),
    }

    def repeat(engine: str) -> None:
        for _ in range(CALLS_AT_A_TIME):
            calls[engine]()

    entries = {engine: Entry() for engine in calls}
    take_turns([(entry, partial(repeat, engine)) for engine, entry in entries.items()], rounds)
    microseconds = {engine: 1000 * (entry.median_ms or math.nan) / CALLS_AT_A_TIME for engine, entry in entries.items()}
    return [
        Figure("one operator from C", nanoseconds / 1000, " us"),
        *(Figure(f"one operator from Python, {engine}", value, " us") for engine, value in microseconds.items()),
    ]


def measure_scaling(exporter: str, call_cost: Path, rounds: int) -> list[Figure]:
    resnet, bert = exported_file("resnet50_free", exporter), exported_file("bert_base", exporter)
    return [
        *isolated(measure_growth, "resnet50, ten times the batch", resnet, images(), images(10), rounds),
        *isolated(measure_growth, "resnet50, ten times the pixels", resnet, images(), images(1, 448, 1120), rounds),
        *isolated(measure_growth, "bert_base, ten times the batch", bert, tokens(), tokens(10), rounds),
        *isolated(measure_callers, "resnet50", resnet, images(), rounds),
        *isolated(measure_callers, "bert_base", bert, tokens(), rounds),
        *isolated(measure_call_cost, call_cost, rounds),
    ]
