"""Gives each measurement a fresh process, since engines size their thread pools once and keep freed memory."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _silence_output() -> None:
    """Some peers print from native code, which would land inside the tables."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def isolated(function: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
    """The function's result, computed in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _silence_output) as pool:
        return pool.submit(function, *args, **kwargs).result()


def in_interpreter(python: Path, module: str, *arguments: object) -> Any:
    """Runs a module in another environment, and gives the JSON that it writes to the file named by its last word."""
    with tempfile.NamedTemporaryFile() as result:
        words = [str(word) for word in (python.absolute(), "-m", module, *arguments, result.name)]
        subprocess.run(words, check=True, cwd=Path(__file__).parent.parent, stdout=sys.stderr)
        return json.load(result)
