"""Opens a model in Stretto or a peer, each at its best settings for latency, and in f32 unless quantised."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from bench.mnn_conversion import convert_for_mnn
from bench.suite import Array, Feeds

if TYPE_CHECKING:
    import stretto

# From NumPy inputs to NumPy outputs, in the model's order.
Runner = Callable[[Feeds], list[Array]]


@dataclass(frozen=True)
class Workload:
    """A model and the inputs to run it on. An engine may specialise `fixed_axes` to the sizes of those inputs."""

    name: str
    path: Path
    feeds: Feeds
    fixed_axes: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # for Stretto's load

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.feeds.items()} if self.fixed_axes else {}


def open_stretto(workload: Workload, threads: int) -> "stretto.Engine":
    import stretto

    return stretto.load(workload.path, threads=threads, shapes=workload.shapes(), **workload.options)


def runner_of(engine: "stretto.Engine") -> Runner:
    return lambda feeds: list(engine.run(feeds).values())


# Each function below does what is not timed (imports, conversion), and returns the one that opens the model.
Opener = Callable[[], Runner]


def prepare_stretto(workload: Workload, threads: int) -> Opener:
    importlib.import_module("stretto")
    return lambda: runner_of(open_stretto(workload, threads))


def prepare_onnxruntime(workload: Workload, threads: int) -> Opener:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors alone
    for name, size in zip(workload.fixed_axes, next(iter(workload.feeds.values())).shape, strict=False):
        if name:
            options.add_free_dimension_override_by_name(name, size)

    def open_model() -> Runner:
        session = onnxruntime.InferenceSession(workload.path, options, providers=["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)

    return open_model


def prepare_openvino(workload: Workload, threads: int) -> Opener:
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    # Left alone it takes one thread of each core, and so fewer than it is given where they are siblings. Pinning
    # would outlast its calls and confine the other engines.
    settings |= {"ENABLE_HYPER_THREADING": True, "ENABLE_CPU_PINNING": False}

    def open_model() -> Runner:
        model = core.read_model(workload.path)
        if shapes := workload.shapes():
            model.reshape({name: list(shape) for name, shape in shapes.items()})
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda feeds: list(request.infer(feeds, share_inputs=True, share_outputs=True).values())

    return open_model


def prepare_mnn(workload: Workload, threads: int) -> Opener:
    import MNN as mnn

    path = str(convert_for_mnn(workload.path))
    outputs = [output.name for output in onnx.load(workload.path).graph.output]

    def to_variable(array: Array) -> object:
        is_float = array.dtype.kind == "f"  # MNN's integers have 32 bits
        values, dtype = (array, mnn.expr.float) if is_float else (array.astype(np.int32), mnn.expr.int)
        return mnn.expr.const(values, list(array.shape), mnn.expr.NCHW, dtype)

    def open_model() -> Runner:
        runtime = mnn.nn.create_runtime_manager(({"backend": "CPU", "precision": "high", "numThread": threads},))
        module = mnn.nn.load_module_from_file(
            path, list(workload.feeds), outputs, runtime_manager=runtime, shape_mutable=False
        )

        def run(feeds: Feeds) -> list[Array]:
            results = module.forward([to_variable(array) for array in feeds.values()])
            plain = [mnn.expr.convert(result, mnn.expr.NCHW) for result in results]
            return [np.array(result.read()) for result in plain]

        return run

    return open_model


ENGINES = {
    "stretto": prepare_stretto,
    "onnxruntime": prepare_onnxruntime,
    "openvino": prepare_openvino,
    "mnn": prepare_mnn,
}
PEERS = [name for name in ENGINES if name != "stretto"]
