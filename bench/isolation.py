"""Gives each measurement a fresh process, since engines size their thread pools once and keep freed memory."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _silence_output() -> None:
    """Some peers print from native code, which would land inside the tables."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def isolated(function: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
    """The function's result, computed in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _silence_output) as pool:
        return pool.submit(function, *args, **kwargs).result()
