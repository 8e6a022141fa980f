"""Whole models on a device against `cpu`, and the ways of handing an engine a device's memory and streams."""

import importlib.util
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import stretto
from bench.gpu import models
from bench.gpu.rows import LeftOutError, expect
from bench.suite import relative_error

# A new shape is launched directly, then recorded, then replayed.
RUNS_OF_A_SHAPE = 3

Checks = Iterator[tuple[str, Callable[[], str]]]


def model_checks(backend: str, name: str) -> Checks:
    for precision in models.TOLERANCES:
        yield f"{name} {precision}", partial(check_model, backend, name, precision)
    if name in models.QUANTIZED:
        yield f"{name} int8", partial(check_int8, backend, name)


def interface_checks(backend: str) -> Checks:
    for title, check in (("device arrays", check_arrays), ("threads", check_threads), ("torch tensors", check_torch)):
        yield title, partial(check, backend)


def check_model(backend: str, name: str, precision: str) -> str:
    engine = stretto.load(models.source(name), backend=backend, precision=precision, threads=2)
    errors = []
    for batch in (1, 3):
        feeds = models.feeds(name, batch)
        first, *later = [list(engine.run(feeds).values()) for _ in range(RUNS_OF_A_SHAPE)]
        errors.append(models.error_against_cpu(name, feeds, first))
        expect(errors[-1] <= models.TOLERANCES[precision], f"batch {batch} differs from cpu by {errors[-1]:.1e}")
        expect(all(np.array_equal(first[0], other[0]) for other in later), f"batch {batch} differs from run to run")

    summary = engine.summary(as_dict=True)
    elsewhere = {on: counts for on, counts in summary["operators"].items() if on in ("cpu", "reference")}
    expect(not elsewhere, f"agrees, but leaves nodes on the host: {elsewhere}")
    return f"error {max(errors):.1e}" + "".join(f"; {warning}" for warning in summary["warnings"])


def check_int8(backend: str, name: str) -> str:
    """Against `cpu` with the same ranges. The operator suite holds the integer sums to be exact."""
    source, feeds = models.source(name), models.feeds(name, 3)
    with tempfile.TemporaryDirectory() as folder:
        ranges = Path(folder) / "ranges"
        on_cpu = stretto.quantize(source, [feeds], save_ranges=ranges, progress=False, threads=2)
        engine = stretto.load(source, backend=backend, ranges=ranges, threads=2)
    expected = on_cpu.run(feeds).values()
    runs = [engine.run(feeds).values() for _ in range(RUNS_OF_A_SHAPE)]
    error = max(relative_error(*pair) for outputs in runs for pair in zip(outputs, expected, strict=True))
    expect(error <= models.INT8_TOLERANCE, f"differs from cpu by {error:.1e}")

    counts = engine.summary(as_dict=True)["operators"].get(backend.partition(":")[0], {})
    products = sum(counts.get(kind, 0) for kind in ("quantized_conv", "quantized_matmul"))
    expect(products > 0, f"agrees, but multiplies no integers on the device: {counts}")
    return f"error {error:.1e}; {products} integer products"


def small_engine(backend: str) -> tuple[stretto.Engine, list[np.ndarray], list[np.ndarray]]:
    """An engine, inputs of several sizes, and its outputs for them from the host's memory."""
    engine = stretto.load(models.source("small_cnn"), backend=backend, threads=1)
    images = [models.feeds("small_cnn", batch)["image"] for batch in (1, 2, 3, 4)]
    return engine, images, [engine(image) for image in images]


def check_arrays(backend: str) -> str:
    engine, images, expected = small_engine(backend)
    # Every array stays alive, so that a replay which reused an earlier one's address would show.
    inputs = [engine.to_device(image * scale) for scale in (0, 2, 1) for image in images]
    outputs = [engine(array) for array in inputs]
    expect(all(map(np.array_equal, [x.numpy() for x in outputs[-len(images) :]], expected)), "the outputs differ")
    expect(not any(map(np.array_equal, [x.numpy() for x in outputs], expected)), "an earlier output was overwritten")
    return f"on {outputs[0].device}"


def check_threads(backend: str) -> str:
    engine, images, expected = small_engine(backend)

    def agrees(index: int) -> bool:
        runner = engine.clone() if index % 2 else engine
        return all(np.array_equal(runner(images[index]), expected[index]) for _ in range(10))

    with ThreadPoolExecutor(len(images)) as pool:
        expect(all(pool.map(agrees, range(len(images)))), "a thread's results differ from the serial ones")
    return f"{len(images)} at once, two of them on clones"


def check_torch(backend: str) -> str:
    if not backend.startswith("cuda") or importlib.util.find_spec("torch") is None:
        raise LeftOutError("needs cuda and PyTorch")
    import torch

    engine, images, expected = small_engine(backend)
    stream = torch.cuda.Stream(engine.device)
    for address in (None, stream.cuda_stream, 0):
        engine.stream = address
        for image, wanted in zip(images * RUNS_OF_A_SHAPE, expected * RUNS_OF_A_SHAPE, strict=True):
            with torch.cuda.stream(stream):
                halved = torch.from_numpy(image / 2).to(engine.device)
                tensor = torch.zeros_like(halved)
                torch.cuda._sleep(1_000_000)  # so that the input is written only after the engine is called
                tensor.copy_(halved * 2)
                actual = torch.from_dlpack(engine(tensor)).cpu().numpy()
            expect(np.array_equal(actual, wanted), f"the outputs differ with engine.stream = {address}")
    return "through DLPack, in the engine's, the caller's and the default stream"
