"""Lays measurements out as Markdown tables."""

from collections.abc import Sequence

from bench.race import Race
from bench.varying_shapes import LengthCost, MemorySample


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(map(line, [header, rule, *rows]))


def number(value: float | None, unit: str = "") -> str:
    return "-" if value is None else f"{value:.2f}{unit}"


def race_table(races: Sequence[Race]) -> str:
    """Median milliseconds and speed-ups, followed by the reason for each missing time."""
    engines = list(races[0].entries)
    rows = [
        [
            race.name,
            str(race.threads),
            *(number(race.entries[engine].median_ms) for engine in engines),
            number(race.speedup_over_onnxruntime, "x"),
            number(race.speedup_over_fastest_peer, "x"),
        ]
        for race in races
    ]
    problems = {
        f"\n- {race.name}, {engine}: {entry.problem.splitlines()[0]}": None
        for race in races
        for engine, entry in race.entries.items()
        if entry.problem
    }
    header = ["model", "threads", *(f"{engine} ms" for engine in engines), "vs onnxruntime", "vs fastest peer"]
    return table(header, rows) + ("\n" + "".join(problems) if problems else "")


def length_table(costs: Sequence[LengthCost]) -> str:
    rows = [
        [cost.engine, str(cost.threads), *map(number, (cost.new_ms, cost.repeated_ms, cost.new_over_repeated))]
        for cost in costs
    ]
    return table(["minilm", "threads", "new length ms", "repeated ms", "new / repeated"], rows)


def memory_table(samples: Sequence[MemorySample]) -> str:
    header = ["distinct shapes", *(str(sample.shapes_seen) for sample in samples)]
    return table(header, [["resident MiB", *(f"{sample.resident_mib:.0f}" for sample in samples)]])
