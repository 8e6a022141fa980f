"""Runs the benchmark's sections, prints their tables and saves everything as JSON."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench import precision, startup
from bench.decoder import decoder_file
from bench.engines import PEERS, Workload
from bench.formats import NETWORKS, FormatRace, race_formats
from bench.isolation import isolated
from bench.large_models import measure_large_models
from bench.machine import describe_machine, measure_fma_peak
from bench.nms import nms_workload
from bench.paddle_section import run_paddle_section
from bench.race import REFERENCE, Race, race
from bench.rapidocr import race_rapidocr
from bench.scaling import batch_workloads, measure_scaling
from bench.soak import measure_soak
from bench.suite import EXPORTERS, FURTHER, SUITE, corpus_path, exported_file
from bench.tables import (
    format_table,
    int8_table,
    length_table,
    memory_table,
    precision_table,
    race_table,
    scaling_table,
    startup_table,
)
from bench.varying_shapes import measure_lengths, measure_memory

SECTIONS = (
    "suite",
    "further",
    "batches",
    "scaling",
    "startup",
    "formats",
    "paddle",
    "precision",
    "nms",
    "rapidocr",
    "lengths",
    "memory",
    "large",
    "soak",
)
MODELS = [*SUITE, "gpt2"]
BUILD = Path(__file__).resolve().parent.parent / "build"
# By framework, the section that needs an interpreter with it.
INTERPRETERS = {"tensorflow": "formats", "paddle2": "paddle", "paddle3": "paddle"}


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, not {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=SECTIONS, help="what to measure")
    add("--models", nargs="+", choices=MODELS, default=MODELS, metavar="MODEL", help="of the suite, or gpt2")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="engines to time beside Stretto")
    add("--threads", nargs="+", type=count, default=[1, 2], help="thread counts")
    add("--rounds", type=count, default=7, help="each gives every engine two turns or more, and about 0.3 s")
    add("--exporter", choices=EXPORTERS, default="dynamo", help="which of PyTorch's exporters wrote the files")
    add("--shapes", type=count, default=2000, help="distinct shapes in the memory section")
    add("--programs", type=Path, default=BUILD / "bench", help="the folder of the benchmark's compiled programs")
    for name in INTERPRETERS:
        add(f"--{name}-python", type=Path, default=BUILD / f"{name}-venv/bin/python", help=f"one that has {name}")
    add("--json", type=Path, default=BUILD / "bench.json", help="where to save the results")
    arguments = parser.parse_args()
    if not arguments.programs.exists():
        parser.error(f"{arguments.programs} does not exist; `make bench` builds it")
    for name, section in INTERPRETERS.items():
        python = getattr(arguments, f"{name}_python")
        if section in arguments.sections and not python.exists():
            parser.error(f"{python} does not exist; `make bench` installs it")
    return arguments


def suite_workloads(names: Sequence[str], exporter: str) -> list[Workload]:
    known, workloads = SUITE | FURTHER, []
    for model in (known[name] for name in names if name in known):
        path = corpus_path(model.corpus_file) if model.corpus_file else exported_file(model.name, exporter)
        if path is None:
            print(f"{model.name} is left out: STRETTO_CORPUS names no folder with {model.corpus_file}", file=sys.stderr)
        else:
            workloads.append(Workload(model.name, path, model.feeds(), model.free_axes))
    return workloads


def run_races(workloads: Sequence[Workload], peers: Sequence[str], arguments: argparse.Namespace) -> list[Race]:
    races = []
    for threads in arguments.threads:
        for workload in workloads:
            print(f"timing {workload.name}, threads: {threads}", file=sys.stderr)
            races.append(isolated(race, workload, peers, threads, arguments.rounds))
    if races:
        print(f"\n{race_table(races)}\n", flush=True)
    return races


def run_format_races(framework: str, python: Path, arguments: argparse.Namespace) -> list[FormatRace]:
    races = []
    for threads in arguments.threads:
        for name, baseline in NETWORKS[framework].items():
            if name in arguments.models:
                print(f"timing {name} from {framework}, threads: {threads}", file=sys.stderr)
                onnx_file = exported_file(baseline, arguments.exporter)
                races.append(race_formats(python.absolute(), framework, name, onnx_file, threads, arguments.rounds))
    if races:
        print(f"\n{format_table(races)}\n", flush=True)
    return races


def run_precision_races(arguments: argparse.Namespace) -> list[precision.PrecisionRace]:
    races = []
    for workload in suite_workloads(
        [name for name in arguments.models if name in precision.MODELS], arguments.exporter
    ):
        print(f"quantising and timing {workload.name}", file=sys.stderr)
        contenders = precision.model_contenders(workload, arguments.peers)
        races += [isolated(precision.race_model, workload, contenders, n, arguments.rounds) for n in arguments.threads]
    gains = f"{int8_table(races)}\n" if races else ""
    if "gpt2" in arguments.models:
        print("timing gpt2", file=sys.stderr)
        races += [isolated(precision.race_decoder, decoder_file(), n, arguments.rounds) for n in arguments.threads]
    if races:
        print(f"\n{precision_table(races)}\n\n{gains}", flush=True)
    return races


def main() -> int:
    arguments = parse_arguments()
    sections, rounds = arguments.sections, arguments.rounds
    reference = [peer for peer in arguments.peers if peer == REFERENCE]
    workloads = suite_workloads(arguments.models, arguments.exporter) if "suite" in sections else []

    machine = describe_machine(arguments.peers)
    peaks = {
        threads: measure_fma_peak(arguments.programs / "stretto_fma_peak", threads) for threads in arguments.threads
    }
    print(", ".join(f"{key}: {value}" for key, value in machine.items()))
    print("FMA peak in GFLOP/s, by threads:", ", ".join(f"{threads}: {peak:.0f}" for threads, peak in peaks.items()))
    print("\"vs\" is that peer's time over Stretto's: above 1, Stretto is faster.", flush=True)
    report: dict[str, Any] = {"machine": machine, "fma_peak_gflops": peaks, "exporter": arguments.exporter}

    report["suite"] = run_races(workloads, arguments.peers, arguments)
    further = suite_workloads(list(FURTHER), arguments.exporter) if "further" in sections else []
    report["further"] = run_races(further, arguments.peers, arguments)
    batches = batch_workloads(arguments.exporter) if "batches" in sections else []
    report["batches"] = run_races(batches, arguments.peers, arguments)
    if "scaling" in sections:
        report["scaling"] = measure_scaling(arguments.exporter, arguments.programs / "stretto_call_cost", rounds)
        print(f"\n{scaling_table(report['scaling'])}\n", flush=True)
    if "startup" in sections:
        opened, threads = suite_workloads(startup.MODELS, arguments.exporter), max(arguments.threads)
        report["startup"] = [start for each in opened for start in startup.measure_startup(each, threads, rounds)]
        print(f"\n{startup_table(report['startup'])}\n", flush=True)
    pythons = {"pytorch": Path(sys.executable), "keras": arguments.tensorflow_python} if "formats" in sections else {}
    report["formats"] = [result for pair in pythons.items() for result in run_format_races(*pair, arguments)]
    paddles = [arguments.paddle2_python, arguments.paddle3_python]
    report["paddle"] = run_paddle_section(paddles, arguments.threads, rounds) if "paddle" in sections else []
    report["precision"] = run_precision_races(arguments) if "precision" in sections else []
    report["nms"] = run_races([nms_workload()] if "nms" in sections else [], reference, arguments)
    readers = arguments.threads if "rapidocr" in sections else []
    report["rapidocr"] = [isolated(race_rapidocr, threads, rounds) for threads in readers]
    if readers:
        print(f"\n{race_table(report['rapidocr'])}\n", flush=True)
    if "lengths" in sections:
        path, engines = exported_file("minilm", arguments.exporter), ["stretto", *reference]
        costs = [isolated(measure_lengths, path, engines, threads, rounds) for threads in arguments.threads]
        report["lengths"] = [cost for per_engine in costs for cost in per_engine]
        print(f"\n{length_table(report['lengths'])}\n", flush=True)
    if "memory" in sections:
        path = exported_file("minilm", arguments.exporter)
        report["memory"] = isolated(measure_memory, path, max(arguments.threads), arguments.shapes)
        print(f"\n{memory_table('distinct shapes', report['memory'])}\n", flush=True)
    if "large" in sections:
        report["large"] = measure_large_models()
        print(f"\n{startup_table(report['large'])}\n", flush=True)
    if "soak" in sections:
        report["soak"] = isolated(measure_soak)
        print(f"\n{memory_table('runs', report['soak'])}\n")

    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.json.write_text(json.dumps(report, indent=2, default=dataclasses.asdict) + "\n")
    print(f"saved {arguments.json}")
    own = [
        result.entries["stretto"]
        for part in ("suite", "further", "batches", "paddle", "nms", "rapidocr")
        for result in report[part]
    ]
    own += [entry for result in report["formats"] for entry in result.entries.values()]
    own += [entry for result in report["precision"] for form, entry in result.entries.items() if "stretto" in form]
    return 1 if any(entry.problem for entry in own) else 0


if __name__ == "__main__":
    sys.exit(main())
