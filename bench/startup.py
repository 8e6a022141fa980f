"""The time and memory from opening a file to the first result, from ONNX and from an engine file."""

import statistics
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from bench.engines import ENGINES, Workload, open_stretto
from bench.isolation import isolated
from bench.race import REFERENCE

MODELS = ("resnet50", "bert_base")


@dataclass
class Startup:
    """`own_mib` is what stays resident and is no file's page, and so what each further process would add."""

    name: str
    form: str
    milliseconds: float
    peak_mib: float
    own_mib: float


def memory_mib() -> dict[str, float]:
    lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) / 1024 for words in lines if words[-1] == "kB"}


def start_once(engine: str, workload: Workload, threads: int) -> tuple[float, float, float]:
    open_model = ENGINES[engine](workload, threads)
    before, start = memory_mib(), time.perf_counter()
    run = open_model()
    run(workload.feeds)
    elapsed, after = time.perf_counter() - start, memory_mib()
    return 1000 * elapsed, after["VmHWM"] - before["VmRSS"], after["RssAnon"] - before["RssAnon"]


def save_engine(workload: Workload, path: Path) -> None:
    open_stretto(workload, 1).save(path)


def measure_startup(workload: Workload, threads: int, rounds: int) -> list[Startup]:
    """Medians over fresh processes, which take turns. The files are in the system's cache."""
    with tempfile.TemporaryDirectory(dir=workload.path.parent) as folder:
        saved = replace(workload, path=Path(folder, "model.stretto"))
        isolated(save_engine, workload, saved.path)
        forms = {
            REFERENCE: (REFERENCE, workload),
            "stretto, from onnx": ("stretto", workload),
            "stretto, from an engine file": ("stretto", saved),
        }
        turns = [{form: isolated(start_once, *how, threads) for form, how in forms.items()} for _ in range(rounds)]
    return [
        Startup(workload.name, form, *map(statistics.median, zip(*(turn[form] for turn in turns), strict=True)))
        for form in forms
    ]
