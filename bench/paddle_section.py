"""Starts the measurements that need Paddle, each in a new process of an interpreter that has it."""

import sys
from collections.abc import Sequence
from pathlib import Path

from bench.isolation import in_interpreter
from bench.race import Entry, Race
from bench.tables import number, problem_list, table


def measure(python: Path, part: str, threads: int, rounds: int) -> list[Race]:
    print(f"timing {part} with {python}, threads: {threads}", file=sys.stderr)
    races = in_interpreter(python, "bench.paddle_race", part, threads, rounds)
    return [Race(**each | {"entries": {name: Entry(**e) for name, e in each["entries"].items()}}) for each in races]


def print_table(races: Sequence[Race], last_column: str, digits: int) -> None:
    if not races:
        return
    header = ["model", "threads", *(f"{engine} ms" for engine in races[0].entries), last_column]
    rows = [
        [
            race.name,
            str(race.threads),
            *(f"{entry.median_ms:.{digits}f}" if entry.median_ms else "-" for entry in race.entries.values()),
            number(race.speedup_over_fastest_peer, "x"),
        ]
        for race in races
    ]
    print(f"\n{table(header, rows)}{problem_list(races)}\n", flush=True)


def run_paddle_section(pythons: Sequence[Path], thread_counts: Sequence[int], rounds: int) -> list[Race]:
    """Prints its tables. There is an interpreter for each version of Paddle."""
    detectors = [
        race
        for threads in thread_counts
        for python in pythons
        for race in measure(python, "detectors", threads, rounds)
    ]
    print_table(detectors, "vs faster paddle", 2)
    post_processing = measure(pythons[0], "post-processing", 1, rounds)
    print_table(post_processing, "vs unfused", 3)
    return detectors + post_processing
