"""Runs the operator suite and whole models on a GPU against `cpu`, and then times four models beside PyTorch.

It goes on past failures and ends with a table. On `opencl` it runs small sizes.
"""

import argparse
import dataclasses
import importlib.util
import json
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import stretto
from bench.gpu import models
from bench.gpu.contenders import CONTENDERS, PRECISION
from bench.gpu.jobs import Job, SuiteJob, finish
from bench.gpu.rows import Row
from bench.tables import table

SUITE_PARTS = 8
SMALL_SUITE_PARTS = 32  # of which one runs
FRAMEWORKS = ("torch", "torchvision", "timm", "transformers")
# Of the time allowed, the share for checking and compiling. The rest is for the timings.
BUSY_SHARE = 0.7
LONGEST_DETAIL = 110


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("backend", nargs="?", default="cuda", help="cuda (default) or opencl; cuda:1 picks a device")
    add("--only", choices=("checks", "timings"), help="leave out the other half")
    add("--models", nargs="+", choices=[*models.SMALL, *models.CHECKED], metavar="MODEL", help="leave out the others")
    add(
        "--sanitize",
        nargs="?",
        const="memcheck",
        choices=("memcheck", "racecheck", "initcheck", "synccheck"),
        help="run the checks under this tool of compute-sanitizer (default: memcheck), and time nothing",
    )
    add("--tune", action="store_true", help="let Stretto and PyTorch's cuDNN time their candidate kernels")
    add("--seconds", type=float, default=460, help="the time allowed (default: %(default)s)")
    add(
        "--logs", type=Path, default=Path("gpu-logs"), help="for logs, profiles and results.json (default: %(default)s)"
    )
    add("--operator-suite", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.backend.partition(":")[0] not in ("cuda", "opencl"):
        parser.error(f"expected cuda or opencl, not {arguments.backend}")
    arguments.sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if arguments.sanitize and not arguments.sanitizer:
        parser.error("compute-sanitizer is not installed")
    return arguments


class Session:
    """The jobs of one run, and the rows for what it leaves out."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.checks: list[Job] = []
        self.timings: dict[tuple[str, int, str], Job] = {}
        self.omissions: list[Row] = []
        self.is_cuda = arguments.backend.startswith("cuda")
        missing = [name for name in FRAMEWORKS if importlib.util.find_spec(name) is None]
        reason = f"needs {', '.join(missing)}" if missing else None if self.is_cuda else "only on cuda"
        self.full_size = reason is None
        if reason:
            self.omissions.append(Row("full-size models and PyTorch", "left out", reason))

    @property
    def jobs(self) -> list[Job]:
        return [*self.checks, *self.timings.values()]

    def start_checks(self) -> None:
        arguments = self.arguments
        # Probing for libraries' kernels and refusing bad addresses are calls that fail by design.
        options = ["--error-exitcode=99", "--target-processes=application-only", "--report-api-errors=no"]
        wrapper = [arguments.sanitizer, f"--tool={arguments.sanitize}", *options] if arguments.sanitize else []
        parts = SUITE_PARTS if self.is_cuda else SMALL_SUITE_PARTS
        for part in range(parts if self.is_cuda else 1):
            job = SuiteJob(f"operator suite {part + 1}/{parts}", arguments.logs)
            shard = {"GTEST_TOTAL_SHARDS": str(parts), "GTEST_SHARD_INDEX": str(part)}
            # The suite takes a back end's default device.
            backend = {"STRETTO_TEST_BACKEND": arguments.backend.partition(":")[0]}
            job.start([*wrapper, arguments.operator_suite], backend | shard)
            self.checks.append(job)
        if not self.is_cuda:
            self.omissions.append(Row("the rest of the operator suite", "left out", "only on cuda"))
        for name in self._chosen([*models.SMALL, *(models.CHECKED if self.full_size else ())]):
            self.checks.append(self._start_worker(name, ["model", name], wrapper))
        self.checks.append(self._start_worker("interface", ["interface"], wrapper))

    def start_timings(self) -> None:
        for name in self._chosen(models.TIMED if self.full_size else ["small_cnn"]):
            for batch in (1, 32):
                for contender in CONTENDERS if self.full_size else ["stretto"]:
                    job = ["time", contender, name, str(batch), *(["tune"] if self.arguments.tune else [])]
                    self.timings[name, batch, contender] = self._start_worker(f"{name} batch {batch} {contender}", job)

    def _chosen(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name in (self.arguments.models or names)]

    def _start_worker(self, title: str, words: Sequence[str], wrapper: Sequence[str] = ()) -> Job:
        job = Job(title, self.arguments.logs)
        command = [sys.executable, "-u", "-m", "bench.gpu.worker", str(job.rows_file), self.arguments.backend, *words]
        # Dozens of jobs share the cores.
        job.start([*wrapper, *command], {"OMP_NUM_THREADS": "2", "TORCHINDUCTOR_COMPILE_THREADS": "4"})
        return job


def check_table(rows: Sequence[Row]) -> str:
    """results.json has each detail in full."""
    cells = [[row.title, row.verdict, " ".join(row.detail.split())[:LONGEST_DETAIL]] for row in rows]
    return table(["check", "result", "detail"], cells, left=3)


def timing_table(timings: dict[tuple[str, int, str], Job]) -> str:
    """A ratio is the peer's time over Stretto's: above 1, Stretto is faster."""
    times = {key: next((row.milliseconds for row in job.rows()), None) for key, job in timings.items()}
    own, *peers = CONTENDERS
    cells = []
    for name, batch in dict.fromkeys(key[:2] for key in timings):
        mine, *theirs = (times.get((name, batch, contender)) for contender in CONTENDERS)
        ratios = [f"{other / mine:.2f}x" if mine and other else "-" for other in theirs]
        cells.append([name, str(batch), *(f"{ms:.3f}" if ms else "-" for ms in (mine, *theirs)), *ratios])
    return table([PRECISION, "batch", *(f"{name} ms" for name in (own, *peers)), *(f"vs {p}" for p in peers)], cells)


def main() -> int:
    arguments, start = parse_arguments(), time.monotonic()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    session = Session(arguments)
    try:
        if arguments.only != "timings":
            session.start_checks()
        if arguments.only != "checks" and not arguments.sanitize:
            session.start_timings()
        print(f"{len(session.jobs)} jobs are running; their logs are in {arguments.logs}", file=sys.stderr, flush=True)
        busy_share = BUSY_SHARE if session.timings else 1
        finish(session.jobs, start + arguments.seconds * busy_share, start + arguments.seconds)
    finally:
        for job in session.jobs:
            job.stop()

    rows = [row for job in session.jobs for row in job.rows()] + session.omissions
    (arguments.logs / "results.json").write_text(json.dumps(rows, indent=2, default=dataclasses.asdict) + "\n")
    failures = sum(row.verdict == "FAILED" for row in rows)
    print(f"Stretto {stretto.__version__} on {arguments.backend}; devices: {stretto.devices() or 'none'}")
    print(f"Failures: {failures}, in {time.monotonic() - start:.0f} s\n")
    print(check_table([row for row in rows if row.milliseconds is None or row.verdict != "passed"]))
    if session.timings:
        print(f"\n{timing_table(session.timings)}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
