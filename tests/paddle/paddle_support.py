"""Runs a Python function in Paddle, and the program that Paddle saves for it in Stretto."""

import collections
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle.base.layer_helper import LayerHelper

import stretto
from bench.paddle_inference import LEGACY, SUFFIX, Predictor, static_mode
from bench.suite import corpus_path, relative_error

needs_paddle_2 = pytest.mark.skipif(not LEGACY, reason="only Paddle 2 runs this")
needs_paddle_3 = pytest.mark.skipif(LEGACY, reason="only Paddle 3 runs this")

random = np.random.default_rng(0)
_scratch = tempfile.TemporaryDirectory()


def normal(*shape: int) -> np.ndarray:
    return random.normal(0, 1, shape).astype(np.float32)


def uniform(*shape: int, low: float = 0, high: float = 1) -> np.ndarray:
    return random.uniform(low, high, shape).astype(np.float32)


def integers(high: int, *shape: int, low: int = 0, dtype=np.int64) -> np.ndarray:
    return np.asarray(random.integers(low, high, shape), dtype)


def options(**choices) -> list[dict]:
    """Every combination."""
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def corpus(relative: str) -> Path:
    return corpus_path(relative) or pytest.skip("STRETTO_CORPUS does not name the corpus folder")


def new_prefix() -> Path:
    return Path(tempfile.mkdtemp(dir=_scratch.name), "model")


def assert_agrees(actual, expected, tolerance: float = 1e-5) -> None:
    for index, (ours, theirs) in enumerate(zip(actual, map(np.asarray, expected), strict=True)):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), f"output {index}"
        finite = np.isfinite(theirs)
        np.testing.assert_array_equal(ours[~finite], theirs[~finite], f"output {index}")
        assert relative_error(ours[finite], theirs[finite]) <= tolerance, (f"output {index}", ours, theirs)


def assert_same_detections(actual: np.ndarray, expected: np.ndarray) -> None:
    """Column by column, so that pixel coordinates cannot hide wrong scores."""
    assert actual.shape == expected.shape
    assert_agrees(actual.T, expected.T, 1e-4)


def operators(engine: stretto.Engine) -> collections.Counter:
    """How many nodes of each kind there are after the passes."""
    return sum(map(collections.Counter, engine.summary(as_dict=True)["operators"].values()), collections.Counter())


# ---- Static graphs ----


@dataclass
class Ragged:
    """An input with a LoD."""

    rows: np.ndarray
    lod: list[int]


def parameter(array: np.ndarray):
    initializer = paddle.nn.initializer.Assign(array)
    return paddle.static.create_parameter(array.shape, array.dtype.name, default_initializer=initializer)


def legacy_op(kind: str, inputs: dict, outputs: str = "Out", dtype=None, **attributes):
    """An operator that Paddle's Python interface lacks. Gives a variable for each of `outputs`, or the only one."""
    helper = LayerHelper(kind)
    results = {slot: helper.create_variable_for_type_inference(dtype or "float32") for slot in outputs.split()}
    helper.append_op(type=kind, inputs=inputs, outputs=results, attrs=attributes)
    return list(results.values()) if len(results) > 1 else results[outputs]


def _declare(name: str, value):
    if isinstance(value, Ragged):
        return paddle.static.data(name, [-1, *value.rows.shape[1:]], value.rows.dtype.name, lod_level=1)
    return paddle.static.data(name, value.shape, value.dtype.name)


def _to_paddle(value):
    if not isinstance(value, Ragged):
        return value
    return paddle.base.create_lod_tensor(value.rows, [np.diff(value.lod).tolist()], paddle.CPUPlace())


def export_static(function, feeds: dict) -> tuple[Path, list]:
    """The saved program's prefix, and the tensors that Paddle computes."""
    with static_mode(), paddle.static.scope_guard(paddle.static.Scope()):
        inputs, prefix = [_declare(*pair) for pair in feeds.items()], new_prefix()
        outputs = paddle.utils.flatten(function(*inputs))
        # Paddle 3 saves an output such as x + 1 without its last step.
        outputs = outputs if LEGACY else list(map(paddle.assign, outputs))
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(paddle.static.default_startup_program())
        paddle.static.save_inference_model(str(prefix), inputs, outputs, executor)
        given = {name: _to_paddle(value) for name, value in feeds.items()}
        return prefix, executor.run(paddle.static.default_main_program(), given, outputs, return_numpy=False)


def compare(function, *values, tolerance: float = 1e-5) -> stretto.Engine:
    """Once at fixed sizes, and once with every size free."""
    feeds = {f"x{i}": value for i, value in enumerate(values)}
    prefix, expected = export_static(function, feeds)
    arrays = {name: getattr(value, "rows", value) for name, value in feeds.items()}
    arrays |= {f"{name}.lod": np.array(value.lod) for name, value in feeds.items() if isinstance(value, Ragged)}
    fixed = stretto.load(prefix, threads=1, lod_outputs=True)
    free = {port.name: [-1] * len(port.shape) for port in fixed.inputs}
    for engine in (fixed, stretto.load(prefix, threads=1, lod_outputs=True, shapes=free)):
        results = engine.run({port.name: arrays[port.name] for port in engine.inputs})
        names = [port.name for port in engine.outputs[: len(expected)]]
        assert_agrees([results[name] for name in names], map(np.array, expected), tolerance)
        for name, tensor in zip(names, expected, strict=True):
            assert [list(results.get(f"{name}.lod", []))] == (tensor.lod() or [[]]), f"the LoD of {name}"
    return fixed


# ---- Layers and functions with Python control flow ----


def export(layer, *specs) -> Path:
    """By paddle.jit.save. Each spec is a shape, with None for a free size, or a shape and a type."""
    prefix = new_prefix()
    specs = [spec if isinstance(spec, tuple) else (spec, "float32") for spec in specs]
    inputs = [paddle.static.InputSpec(*spec, name=f"x{i}") for i, spec in enumerate(specs)]
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=inputs, full_graph=True), str(prefix))
    return prefix


def predictor(prefix: Path) -> Predictor:
    return Predictor(prefix.with_suffix(SUFFIX), prefix.with_suffix(".pdiparams"))


def compare_saved(prefix: Path, *calls, tolerance: float = 1e-4) -> stretto.Engine:
    """Against Paddle Inference, for each list of inputs."""
    engine, reference = stretto.load(prefix, threads=1), predictor(prefix)
    for arrays in calls:
        feeds = {f"x{i}": array for i, array in enumerate(arrays)}
        assert_agrees(engine.run(feeds).values(), reference(feeds), tolerance)
    return engine
