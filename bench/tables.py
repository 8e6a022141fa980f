"""Lays measurements out as Markdown tables."""

import statistics
from collections.abc import Sequence

from bench import precision
from bench.formats import BASELINE, FormatRace
from bench.race import Race
from bench.scaling import Figure
from bench.startup import Startup
from bench.varying_shapes import LengthCost, MemorySample


def table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = [*map(str.ljust, cells[:left], widths), *map(str.rjust, cells[left:], widths[left:])]
        return f"| {' | '.join(padded)} |"

    rule = ["-" * (width - 1) + ("-" if column < left else ":") for column, width in enumerate(widths)]
    return "\n".join(map(line, [header, rule, *rows]))


def number(value: float | None, unit: str = "") -> str:
    return "-" if value is None else f"{value:.2f}{unit}"


def geometric_mean(values: Sequence[float | None]) -> float | None:
    """None if any is missing."""
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if len(known) == len(values) else None


def problem_list(races: Sequence[Race | FormatRace | precision.PrecisionRace]) -> str:
    problems = {
        f"\n- {race.name}, {engine}: {entry.problem.splitlines()[0]}": None
        for race in races
        for engine, entry in race.entries.items()
        if entry.problem
    }
    return "\n" + "".join(problems) if problems else ""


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
    for threads in dict.fromkeys(race.threads for race in races):
        pairs = [(r.speedup_over_onnxruntime, r.speedup_over_fastest_peer) for r in races if r.threads == threads]
        if len(pairs) > 1:
            means = (number(geometric_mean(column), "x") for column in zip(*pairs, strict=True))
            rows.append(["geometric mean", str(threads), *("" for _ in engines), *means])
    header = ["model", "threads", *(f"{engine} ms" for engine in engines), "vs onnxruntime", "vs fastest peer"]
    return table(header, rows) + problem_list(races)


def format_table(races: Sequence[FormatRace]) -> str:
    """Each file's time, also over the ONNX file's; a star marks one that comes to other operators than that file."""

    def over_baseline(race: FormatRace, form: str) -> str:
        ratio = race.over_baseline(form)
        star = "" if race.operators.get(form) == race.operators.get(BASELINE) else "*"
        return f"{star}{ratio:.2f}" if ratio else "-"

    forms = list(races[0].entries)
    header = ["model", "threads", *(f"{form} ms" for form in forms), *(f"{form} / onnx" for form in forms[1:-1])]
    rows = [
        [
            race.name,
            str(race.threads),
            *(number(entry.median_ms) for entry in race.entries.values()),
            *(over_baseline(race, form) for form in forms[1:-1]),
        ]
        for race in races
    ]
    return table(header, rows) + problem_list(races)


def precision_table(races: Sequence[precision.PrecisionRace]) -> str:
    """Each form's time, and for Stretto's the memory of the weights."""
    rows = [
        [
            race.name,
            label,
            str(race.threads),
            number(entry.median_ms),
            number(race.speedup(label, precision.BASELINE), "x"),
            f"{race.weight_bytes[label] / 1e6:.1f}" if label in race.weight_bytes else "-",
            "-" if entry.error is None else f"{entry.error:.1e}",
        ]
        for race in races
        for label, entry in race.entries.items()
    ]
    header = ["model", "form", "threads", "ms", f"vs {precision.BASELINE}", "weights MB", "RMS error"]
    return table(header, rows, left=2) + problem_list(races)


def int8_table(races: Sequence[precision.PrecisionRace]) -> str:
    """Stretto's int8 against its own f32 and each peer's fastest int8, with the geometric means."""
    rivals = [precision.BASELINE, "onnxruntime int8", "openvino int8"]
    rows = []
    for threads in dict.fromkeys(race.threads for race in races):
        gains = {r.name: [r.speedup(precision.OWN_INT8, x) for x in rivals] for r in races if r.threads == threads}
        gains["geometric mean"] = [geometric_mean(column) for column in zip(*gains.values(), strict=True)]
        rows += [[name, str(threads), *(number(gain, "x") for gain in row)] for name, row in gains.items()]
    return table([precision.OWN_INT8, "threads", *(f"vs {rival}" for rival in rivals)], rows)


def scaling_table(figures: Sequence[Figure]) -> str:
    return table(["scaling", "median"], [[figure.name, number(figure.value, figure.unit)] for figure in figures])


def startup_table(starts: Sequence[Startup]) -> str:
    rows = [[s.name, s.form, *(f"{value:.0f}" for value in (s.milliseconds, s.peak_mib, s.own_mib))] for s in starts]
    return table(["model", "engine", "to the first result ms", "peak MiB", "not shared MiB"], rows, left=2)


def length_table(costs: Sequence[LengthCost]) -> str:
    rows = [
        [cost.engine, str(cost.threads), *map(number, (cost.new_ms, cost.repeated_ms, cost.new_over_repeated))]
        for cost in costs
    ]
    return table(["minilm", "threads", "new length ms", "repeated ms", "new / repeated"], rows)


def memory_table(counted: str, samples: Sequence[MemorySample]) -> str:
    header = [counted, *(str(sample.count) for sample in samples)]
    return table(header, [["resident MiB", *(f"{sample.resident_mib:.0f}" for sample in samples)]])
