"""The lines of the final table, and the file in which a worker hands them to the process that started it."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Verdict = Literal["passed", "FAILED", "left out"]


@dataclass(frozen=True)
class Row:
    title: str
    verdict: Verdict
    detail: str = ""
    milliseconds: float | None = None


class LeftOutError(Exception):
    """This machine lacks what the step needs."""


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def append_row(path: Path, row: Row) -> None:
    with path.open("a") as file:
        print(json.dumps(dataclasses.asdict(row)), file=file)


def read_rows(path: Path) -> list[Row]:
    return [Row(**json.loads(line)) for line in path.read_text().splitlines()] if path.exists() else []
