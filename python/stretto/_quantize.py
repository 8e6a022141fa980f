"""Calibrates a model on batches of inputs, and gives an int8 engine."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

from stretto import _native
from stretto._devices import Value
from stretto._engine import Engine, Inputs
from stretto._errors import BadInputError, InvalidArgumentError
from stretto._load import load

Progress: TypeAlias = Callable[[str, int, int], object]


def quantize(
    path: str | os.PathLike[str] | bytes | bytearray | memoryview,
    batches: Iterable[Inputs],
    method: Literal["minmax", "percentile", "entropy"] = "minmax",
    *,
    percentile: float | None = None,
    max_error: float | None = None,
    save_ranges: str | os.PathLike[str] | None = None,
    progress: Progress | bool = True,
    **options: Any,
) -> Engine:
    """An int8 engine of a float model. Its `quantization_report()` tells what that cost in accuracy.

    Args:
        path: The model's file or folder, or its bytes.
        batches: Typical inputs, each a dict as for `Engine.run`. They are read once, so a generator will do.
        method: How the range of each value is chosen.
        percentile: For that method, the share of a value's magnitudes that its range covers; 99.99 by default.
        max_error: The most harmful layers stay in float, until no output differs from float32's by more than this
            fraction of its largest magnitude.
        save_ranges: A file that receives the ranges, with which `load(path, ranges=...)` makes the same engine.
        progress: Whether to show it on standard error, or a function of the stage, the steps done and their total,
            which is 0 until it is known.
        options: Those of `stretto.load`. With `ranges` or `weights`, the batches only measure the error.

    Raises:
        BadInputError: The data is empty, misshapen or constant, or holds a NaN.
    """
    calibration = _native.Calibration()
    for name, value, expected in (
        ("method", method, "a str"),
        ("percentile", percentile, "a number"),
        ("max_error", max_error, "a number"),
    ):
        try:
            setattr(calibration, name, value)
        except TypeError:
            raise InvalidArgumentError(f"{name} must be {expected}, not {value!r}") from None
    if save_ranges is not None:
        calibration.save_ranges(os.fsencode(save_ranges))
    if isinstance(batches, Mapping | str) or not (isinstance(batches, Iterable) or hasattr(batches, "__getitem__")):
        raise InvalidArgumentError(f"batches must yield a dict for each batch, but is a {type(batches).__name__}")

    # The model is still float, and int8 is what it is about to become.
    source = load(path, **(options | {"precision": None} if options.get("precision") == "int8" else options))
    numbered = enumerate(batches, 1)

    def next_batch() -> tuple[list[str], list[Value]] | None:
        for number, batch in numbered:
            return _to_native(source, number, batch)
        return None

    report = progress if callable(progress) else _show if progress else _ignore
    quantized = _native.quantize(source._native, next_batch, calibration, report)
    return Engine(quantized, source._adapters, source._settings, source._warned)


def _to_native(engine: Engine, number: int, batch: Inputs) -> tuple[list[str], list[Value]]:
    try:
        if not isinstance(batch, Mapping):
            raise BadInputError(f"expected a dict from input names to arrays, got {type(batch).__name__}")
        return engine._by_name(batch)
    except BadInputError as error:
        raise BadInputError(f"calibration batch {number}: {error}") from error.__cause__


def _ignore(stage: str, done: int, total: int) -> None:
    """Being called at all lets Python notice an interrupt."""


def _show(stage: str, done: int, total: int) -> None:
    """A terminal's line is rewritten at each step. A log gets one whenever the count has doubled."""
    line = f"{stage}: {done} of {total}" if total else f"{stage}: {done}"
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"\r{line}", end="\n" if done == total else "", file=sys.stderr, flush=True)
    elif done == total or done.bit_count() == 1:
        print(line, file=sys.stderr, flush=True)
