"""Draws the suite's speed-ups from a benchmark's JSON as an SVG bar chart."""

import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.sax.saxutils import escape

COLOURS = ("#2a6fb0", "#e08a2e", "#4d9a57", "#9467bd")
LEFT, TOP, PLOT_WIDTH, RIGHT = 130, 58, 460, 50
BAR, GAP = 13, 9

# By model, and then by threads.
Ratios = Mapping[str, Mapping[int, float]]


def text(x: float, y: float, content: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{escape(content)}</text>'


def box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{fill}"/>'


def elements(ratios: Ratios) -> Iterator[str]:
    counts = sorted({threads for bars in ratios.values() for threads in bars})
    colours = {threads: COLOURS[index % len(COLOURS)] for index, threads in enumerate(counts)}
    scale = PLOT_WIDTH / max(1, *(ratio for bars in ratios.values() for ratio in bars.values()))
    group = BAR * len(counts) + GAP
    width, bottom = LEFT + PLOT_WIDTH + RIGHT, TOP + group * len(ratios)

    size = f'width="{width}" height="{bottom + 24}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#222">'
    yield box(0, 0, width, bottom + 24, "white")
    yield text(LEFT, 20, "The fastest peer's time over Stretto's", style=' font-size="14" font-weight="bold"')
    for index, threads in enumerate(counts):
        yield box(LEFT + 100 * index, 32, 11, 11, colours[threads])
        yield text(LEFT + 100 * index + 16, 42, f"{threads} thread{'s' * (threads > 1)}")
    for row, (name, bars) in enumerate(ratios.items()):
        y = TOP + group * row
        yield text(LEFT - 8, y + (group - GAP) / 2 + 4, name, "end")
        for threads, ratio in bars.items():
            top = y + BAR * counts.index(threads)
            yield box(LEFT, top, scale * ratio, BAR - 1, colours[threads])
            yield text(LEFT + scale * ratio + 4, top + BAR - 3, f"{ratio:.2f}x", style=' font-size="11"')
    yield box(LEFT + scale, TOP - 4, 1, bottom - TOP + 2, "#222")
    yield text(LEFT + scale, bottom + 12, "as fast", "middle")
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="what the benchmark saved")
    parser.add_argument("chart", type=Path, help="the file to write")
    arguments = parser.parse_args()
    ratios: dict[str, dict[int, float]] = {}
    for race in json.loads(arguments.results.read_text())["suite"]:
        if race["speedup_over_fastest_peer"]:
            ratios.setdefault(race["name"], {})[race["threads"]] = race["speedup_over_fastest_peer"]
    if not ratios:
        parser.error(f"{arguments.results} has no model of the suite beside a peer")
    arguments.chart.write_text("\n".join(elements(ratios)) + "\n")


if __name__ == "__main__":
    main()
