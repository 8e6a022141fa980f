"""Models written in ONNX's text form, and a check of what they give on every back end."""

import numpy as np
import onnx

import stretto
from stretto import onnx_backend


def parse(graph: str, opset: int = 21, **weights) -> onnx.ModelProto:
    """`graph` lacks its name, and may be followed by functions of the domain "local"."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header} main {graph}")
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def load(model: str | onnx.ModelProto, **options) -> stretto.Engine:
    return stretto.load((parse(model) if isinstance(model, str) else model).SerializeToString(), **options)


def assert_close(actual: np.ndarray, expected) -> None:
    """Lists take the type of the result; arrays must have it."""
    if not isinstance(expected, np.ndarray):
        expected = np.array(expected, actual.dtype)
    if actual.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def check(model: str | onnx.ModelProto, *cases: tuple[list, list]) -> None:
    """Each case is the inputs and the expected outputs. One engine runs them all."""
    for backend in stretto.backends():
        engine = load(model, backend=backend)
        for inputs, expected in cases:
            feeds = {port.name: np.asarray(x, port.dtype) for port, x in zip(engine.inputs, inputs, strict=True)}
            for actual, wanted in zip(engine.run(feeds).values(), expected, strict=True):
                assert_close(actual, wanted)


def check_node(kind: str, inputs: list, expected, opset: int = 21, **attributes) -> None:
    """Runs one operator with one output. An absent input is None."""
    names = ["" if x is None else f"input{i}" for i, x in enumerate(inputs)]
    node = onnx.helper.make_node(kind, names, ["output"], **attributes)
    for backend in stretto.backends():
        given = [x for x in inputs if x is not None]
        assert_close(onnx_backend.run_node(node, given, opset_version=opset, backend=backend)[0], expected)


def counting(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
