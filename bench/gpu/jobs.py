"""Runs jobs as processes: all at once while they check and compile, and then one at a time to be timed."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bench.gpu.rows import Row, read_rows

POLL_SECONDS = 0.1
TURN_SECONDS = 40


class Job:
    """A process, whose output goes to a log in `folder`."""

    def __init__(self, title: str, folder: Path) -> None:
        self.title = title
        self.log = folder / f"{re.sub(r'[^A-Za-z0-9_]+', '-', title)}.log"
        self.rows_file = self.log.with_suffix(".rows")
        self._out_of_time = False

    def start(self, command: Sequence[str | Path], variables: Mapping[str, str]) -> None:
        for stale in (self.rows_file, self.log.with_suffix(".ready")):
            stale.unlink(missing_ok=True)
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, env={**os.environ, **variables}, process_group=0
            )

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def is_idle(self) -> bool:
        return self.has_ended() or self.log.with_suffix(".ready").exists()

    def give_turn(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()

    def stop(self) -> None:
        """Ends the process and those that it has started."""
        if not self.has_ended():
            self._out_of_time = True
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def trouble(self) -> str | None:
        """How the process ended, unless it ended well."""
        status = self._process.returncode
        if self._out_of_time:
            return "ran out of time"
        if found := re.search(r"ERROR SUMMARY: [1-9].*", self.log.read_text(errors="replace")):
            return f"compute-sanitizer: {found[0]}"
        return f"ended by signal {-status}" if status < 0 else f"exit status {status}" if status else None

    def rows(self) -> list[Row]:
        trouble = self.trouble()
        return read_rows(self.rows_file) + (
            [Row(self.title, "FAILED", f"{trouble}; see {self.log.name}")] if trouble else []
        )


class SuiteJob(Job):
    """A part of the operator suite, which is a GoogleTest program."""

    def rows(self) -> list[Row]:
        log = self.log.read_text(errors="replace")
        passed = len(re.findall(r"^\[ +OK \]", log, re.MULTILINE))
        failed = sorted(set(re.findall(r"^\[ +FAILED +\] (\S+\.[^\s,]+)", log, re.MULTILINE)))
        trouble = self.trouble() or (None if passed else "no test ran")
        if trouble is None:
            return [Row(self.title, "passed", f"{passed} tests")]
        started = re.findall(r"^\[ RUN +\] (\S+)", log, re.MULTILINE)
        cause = ", ".join(failed) or (f"{trouble}, last in {started[-1]}" if started else trouble)
        return [Row(self.title, "FAILED", f"{passed} tests passed; see {self.log.name}: {cause}")]


def wait_until(condition: Callable[[], bool], deadline: float) -> None:
    while not condition() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def finish(jobs: Sequence[Job], quiet_by: float, deadline: float) -> None:
    """What is still busy at `quiet_by` is stopped, so that those who wait for the device get their turns."""
    wait_until(lambda: all(job.is_idle() for job in jobs), quiet_by)
    for job in jobs:
        if not job.is_idle():
            job.stop()
    for job in jobs:
        if not job.has_ended():
            print(f"timing {job.title}", file=sys.stderr, flush=True)
            job.give_turn()
            wait_until(job.has_ended, min(time.monotonic() + TURN_SECONDS, deadline))
            job.stop()
