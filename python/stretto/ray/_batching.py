"""Joins requests that wait at the same time into one run."""

import asyncio
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

import stretto
from stretto._arrays import Array

_DEFAULT_ROWS = 32
_BATCH_NAME = re.compile(r".*batch.*|n|b|bs", re.IGNORECASE)


class Result(NamedTuple):
    outputs: dict[str, Array]
    requests_in_run: int


@dataclass(eq=False)
class _Waiter:
    inputs: Mapping[str, Array]
    rows: int
    key: Hashable  # equal for requests that can be joined
    future: asyncio.Future[Result]


def most_rows(engine: stretto.Engine, given: int | None) -> int:
    """Joining is right only where the rows of the first axis are independent, which no shape can prove.

    So it takes the word of the caller, or of a file whose inputs and outputs all start with a size named as a batch.
    """
    if given is None:
        firsts = {port.shape[0] if port.shape else "" for port in (*engine.inputs, *engine.outputs)}
        return _DEFAULT_ROWS if len(firsts) == 1 and _BATCH_NAME.fullmatch(str(firsts.pop())) else 1
    for port in (*engine.inputs, *engine.outputs) if given > 1 else ():
        if port.shape is not None and (not port.shape or isinstance(port.shape[0], int)):
            raise stretto.InvalidArgumentError(
                f"max_batch_size needs a free first axis everywhere, but there is {port}"
            )
    return given


class Batcher:
    """Runs one batch at a time, oldest request first. No request waits for company, only for the engine."""

    def __init__(self, engine: stretto.Engine, max_rows: int) -> None:
        self._engine = engine
        self._max_rows = max_rows
        self._waiting: list[_Waiter] = []
        self._worker: asyncio.Task[None] | None = None

    async def run(self, inputs: Mapping[str, Array]) -> Result:
        firsts = {array.shape[:1] for array in inputs.values()}
        rows = sum(firsts.pop()) if len(firsts) == 1 else 0
        key = frozenset((name, array.dtype, array.shape[1:]) for name, array in inputs.items()) if rows else object()
        waiter = _Waiter(inputs, rows, key, asyncio.get_running_loop().create_future())
        self._waiting.append(waiter)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await waiter.future

    async def _work(self) -> None:
        while batch := self._take_batch():
            for waiter, outcome in zip(batch, await asyncio.to_thread(self._run_batch, batch), strict=True):
                if waiter.future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    waiter.future.set_exception(outcome)
                else:
                    waiter.future.set_result(outcome)

    def _take_batch(self) -> list[_Waiter]:
        batch: list[_Waiter] = []
        rest, rows = [], 0
        for waiter in self._waiting:
            if waiter.future.cancelled():
                continue
            if not batch or (waiter.key == batch[0].key and rows + waiter.rows <= self._max_rows):
                batch.append(waiter)
                rows += waiter.rows
            else:
                rest.append(waiter)
        self._waiting = rest
        return batch

    def _run_batch(self, batch: Sequence[_Waiter]) -> Sequence[Result | Exception]:
        """Where the joint run will not do, each request runs alone, so that a bad one fails only itself."""
        return (len(batch) > 1 and self._run_joined(batch)) or [self._run_alone(waiter) for waiter in batch]

    def _run_joined(self, batch: Sequence[_Waiter]) -> list[Result]:
        bounds = [0, *accumulate(waiter.rows for waiter in batch)]
        try:
            outputs = self._engine.run(
                {name: np.concatenate([w.inputs[name] for w in batch]) for name in batch[0].inputs}
            )
        except Exception:
            return []
        if any(array.shape[:1] != (bounds[-1],) for array in outputs.values()):
            return []
        return [
            Result({name: array[start:end] for name, array in outputs.items()}, len(batch))
            for start, end in pairwise(bounds)
        ]

    def _run_alone(self, waiter: _Waiter) -> Result | Exception:
        try:
            return Result(self._engine.run(waiter.inputs), 1)
        except Exception as error:  # its own request raises it again
            return error
