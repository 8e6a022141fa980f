"""Times one network from each of a framework's files, beside its ONNX form and the framework itself."""

import dataclasses
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import stretto
from bench.isolation import in_interpreter
from bench.race import ROUND_SECONDS, TOLERANCE, Entry, time_call, time_turn, wait_for_idle_workers
from bench.suite import SUITE, Array, relative_error

BASELINE = "onnx"
# By framework, its networks and the ONNX file of each. Keras's ResNet50 has its strides where the paper had them.
NETWORKS = {
    "pytorch": {"resnet50": "resnet50", "bert_base": "bert_base"},
    "keras": {"resnet50": "resnet50_v1", "mobilenet_v2": "mobilenet_v2", "bert_base": "bert_base", "bilstm": "bilstm"},
}


@dataclass
class FormatRace:
    """The entries are Stretto's on the ONNX file, then its own on each other file, and last the framework's."""

    name: str
    threads: int
    entries: dict[str, Entry]
    operators: dict[str, dict[str, int]]  # what each file comes to after the passes

    def over_baseline(self, form: str) -> float | None:
        """The median, over all turns, of that file's time over the ONNX file's in the same turn."""
        return self.entries[form].over(self.entries[BASELINE])


@dataclass(frozen=True)
class Subject:
    """A network in its framework."""

    framework: str
    call: Callable[[], Array]
    inputs: Sequence[Array]
    files: Mapping[str, Path]


def _open(path: Path, inputs: Sequence[Array], threads: int) -> stretto.Engine:
    """At fixed sizes, as in the suite."""
    shapes = {port.name: array.shape for port, array in zip(stretto.load(path).inputs, inputs, strict=True)}
    return stretto.load(path, threads=threads, shapes=shapes)


def _alternate(calls: list[tuple[Entry, Callable[[], object]]]) -> None:
    """One round of single calls in turn, so that a drift of the machine falls on all files alike."""
    wait_for_idle_workers()
    end = time.perf_counter() + ROUND_SECONDS * len(calls)
    for turn in itertools.count():
        if turn >= len(calls) and time.perf_counter() > end:
            return
        first = turn % len(calls) if calls else 0
        for entry, call in calls[first:] + calls[:first]:
            entry.turn_medians_ms.append(time_call(call))


def measure(name: str, subject: Subject, onnx_file: Path, threads: int, rounds: int) -> FormatRace:
    """The framework's files must agree with it. The ONNX file may have other weights, and the suite checks those."""
    race = FormatRace(name, threads, {}, {})
    expected = subject.call()
    calls: list[tuple[Entry, Callable[[], object]]] = []
    for form, path in {BASELINE: onnx_file, **subject.files}.items():
        entry = race.entries[form] = Entry()
        inputs = list(SUITE[name].feeds().values()) if form == BASELINE else subject.inputs
        try:
            engine = _open(path, inputs, threads)
            output = engine(*inputs)
        except stretto.Error as failure:
            entry.problem = f"failed: {failure}"
            continue
        entry.error = None if form == BASELINE else relative_error(output, expected)
        if entry.error is not None and entry.error > TOLERANCE:
            entry.problem = f"output differs from {subject.framework}'s by {entry.error:.1e}"
            continue
        race.operators[form] = engine.summary(as_dict=True)["operators"]["cpu"]
        calls.append((entry, partial(engine, *inputs)))
    framework = race.entries[subject.framework] = Entry()
    for _ in range(rounds):
        framework.turn_medians_ms.append(time_turn(subject.call))
        _alternate(calls)
    for entry in race.entries.values():
        entry.median_ms = statistics.median(entry.turn_medians_ms) if entry.turn_medians_ms else None
    return race


def serve(make_subject: Callable[[str, int], Subject]) -> None:
    """The main function of a framework's module, which `race_formats` starts."""
    name, onnx_file, threads, rounds, result = sys.argv[1:]
    race = measure(name, make_subject(name, int(threads)), Path(onnx_file), int(threads), int(rounds))
    Path(result).write_text(json.dumps(dataclasses.asdict(race)))


def race_formats(python: Path, framework: str, name: str, onnx_file: Path, threads: int, rounds: int) -> FormatRace:
    """Measures in a new process of an interpreter that has the framework."""
    fields = in_interpreter(python, f"bench.{framework}_formats", name, onnx_file, threads, rounds)
    return FormatRace(**fields | {"entries": {form: Entry(**entry) for form, entry in fields["entries"].items()}})
