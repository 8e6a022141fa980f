"""Small models written as text, and ways to run the command and fresh interpreters."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx

import stretto

FIXTURES = Path(__file__).parent / "fixtures"
DEMO = Path(__file__).parents[2] / "examples" / "demo"
COMMAND = os.environ.get("STRETTO_COMMAND") or Path(stretto.__file__).parent / "bin" / "stretto"
# Only ends a hang.
PATIENCE_SECONDS = 300

SUM_AND_DIFFERENCE = """
    (float[n, 2] a, float[n, 2] b) => (float[n, 2] sum, float[n, 2] difference) {
        sum = Add(a, b)
        difference = Sub(a, b)
    }"""

COUNTER = """(int64 steps) => (float y) {
    y = Loop(steps, , zero) <body = body (int64 i, bool on, float v) => (bool more, float w) {
        more = Identity(on)
        w = Add(v, one)
    }>
}"""
COUNTER_CONSTANTS = {"zero": np.float32(0), "one": np.float32(1)}


def make_model(graph: str, **weights: np.ndarray) -> onnx.ModelProto:
    """A model from a graph in ONNX's text form, less its name. Custom operators go in the domain "test"."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18, "test" : 1]> graph {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def model_bytes(graph: str, **weights: np.ndarray) -> bytes:
    return make_model(graph, **weights).SerializeToString()


def save_model(graph: str, **weights: np.ndarray) -> str:
    """Writes model.onnx in the current folder."""
    Path("model.onnx").write_bytes(model_bytes(graph, **weights))
    return "model.onnx"


def identity(dtype, sizes: str) -> str:
    """The graph that returns its input "x" as "y"."""
    element = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()
    tensor = f"{element}[{sizes}]" if sizes else element
    return f"({tensor} x) => ({tensor} y) {{ y = Identity(x) }}"


def assert_same(actual: np.ndarray, expected: np.ndarray) -> None:
    """The same type, shape and values."""
    np.testing.assert_array_equal(actual, expected, strict=True)


@contextlib.contextmanager
def logged(level: str) -> Iterator[list[tuple[str, str]]]:
    """Collects the library's messages, each with its level."""
    messages = []
    stretto.set_log_callback(lambda *message: messages.append(message))
    stretto.set_log_level(level)
    try:
        yield messages
    finally:
        stretto.set_log_level("off")
        stretto.set_log_callback(None)


def command(*arguments, status: int = 0) -> str:
    """Runs `stretto` and checks its exit status. Gives its output, or for a failure its message."""
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == status, result.stderr
    assert not (result.stdout if status else result.stderr)
    return result.stderr if status else result.stdout


def report(*arguments) -> dict:
    return json.loads(command(*arguments, "--json"))


def run_outputs(*arguments) -> dict[str, np.ndarray]:
    """What `stretto run` saves, by way of the current folder."""
    command("run", *arguments, "-o", "outputs.npz")
    with np.load("outputs.npz") as outputs:
        return dict(outputs)


def in_fresh_process(function: Callable[..., None], *arguments) -> None:
    """Calls a test module's function in a new interpreter, where the library has started no threads."""
    script = f"import {function.__module__} as module; module.{function.__name__}(*{arguments!r})"
    folders = [Path(__file__).parent, Path(stretto.__file__).parents[1], Path(__file__).parents[2]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert (result.returncode, result.stderr) == (0, "")
