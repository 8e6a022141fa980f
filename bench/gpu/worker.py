"""One job, in a process of its own, so that a crash or a broken CUDA context ends nothing else."""

import dataclasses
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from bench.gpu import checks
from bench.gpu.contenders import CONTENDERS, Setting
from bench.gpu.rows import LeftOutError, Row, append_row

WARM_UP_CALLS = 5
TIMING_SECONDS = 1.0
LEAST_CALLS = 10


def attempt(title: str, step: Callable[[], str]) -> Row:
    try:
        return Row(title, "passed", step())
    except LeftOutError as reason:
        return Row(title, "left out", str(reason))
    except Exception as failure:  # each library has exception classes of its own
        traceback.print_exc()
        kind = "" if isinstance(failure, AssertionError) else f"{type(failure).__name__}: "
        return Row(title, "FAILED", f"{kind}{failure}")


def median_milliseconds(call: Callable[[], object]) -> float:
    for _ in range(WARM_UP_CALLS):
        call()
    times: list[float] = []
    end = time.perf_counter() + TIMING_SECONDS
    while (start := time.perf_counter()) < end or len(times) < LEAST_CALLS:
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def time_contender(rows: Path, name: str, setting: Setting) -> Row:
    """Compiles while other jobs run, and then waits on standard input until it has the device to itself."""
    times = []

    def step() -> str:
        # Stretto tunes as it loads, which must wait for the quiet too. Its compiled kernels are on disk by then.
        retune = setting.tune and name == "stretto"
        contender = CONTENDERS[name](dataclasses.replace(setting, tune=False) if retune else setting)
        for _ in range(WARM_UP_CALLS):
            contender.call()
        rows.with_suffix(".ready").touch()
        sys.stdin.read()
        contender = CONTENDERS[name](setting) if retune else contender
        times.append(median_milliseconds(contender.call))
        return contender.conclude()

    row = attempt(f"{setting.model} batch {setting.batch} {name}", step)
    return dataclasses.replace(row, milliseconds=times[0] if times else None)


def main(rows: Path, backend: str, job: list[str]) -> None:
    match job:
        case ["time", contender, model, batch, *tune]:
            append_row(rows, time_contender(rows, contender, Setting(backend, model, int(batch), bool(tune))))
            return
        case ["model", model]:
            steps = checks.model_checks(backend, model)
        case _:
            steps = checks.interface_checks(backend)
    for title, step in steps:
        append_row(rows, attempt(title, step))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
