"""Models that strain the ONNX exporter, each with inputs of several sizes. Any runtime can be checked on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

import paddle_files
import stretto
from quantized_models import normal
from support import FIXTURES, make_model

Runner = Callable[..., list[np.ndarray]]


@dataclass(frozen=True)
class Case:
    model: bytes | Path
    runs: list[list]  # the inputs of each
    options: dict = field(default_factory=dict)


def exported(engine: stretto.Engine, path: Path) -> onnx.ModelProto:
    engine.export(path)
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


def outputs_of(engine: stretto.Engine, *inputs) -> list[np.ndarray]:
    return list(engine.run({port.name: x for port, x in zip(engine.inputs, inputs, strict=True)}).values())


def check_case(case: Case, path: Path, runtime: Callable[[Path], Runner]) -> None:
    """One exported file gives for all the inputs what the reference back end makes of the model itself."""
    exported(stretto.load(case.model, **case.options), path)
    run = runtime(path)
    reference = stretto.load(case.model, **case.options | {"backend": "reference", "disabled_rules": ["all"]})
    for inputs in case.runs:
        for actual, wanted in zip(run(*inputs), outputs_of(reference, *inputs), strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=2e-5, strict=True)
            else:
                np.testing.assert_array_equal(actual, wanted, strict=True)


def text(graph: str, opset: int = 19, **weights) -> bytes:
    model = make_model(graph, **{name: np.asarray(value) for name, value in weights.items()})
    model.opset_import[0].version = opset
    return model.SerializeToString()


def on_images(nodes: str, batches=(2, 1), **weights) -> Case:
    runs = [[normal(n, n, 4, *sizes)] for n, sizes in zip(batches, ((9, 12), (14, 7)), strict=True)]
    return Case(text(f"(float[n, 4, h, w] x) => (float[] y) {{ {nodes} }}", **weights), runs)


def resize(attributes: str, *scales: float) -> Case:
    return on_images(f'y = Resize <{attributes}> (x, "", scales)', scales=np.float32([1, 1, *scales]))


def on_integers(dtype, nodes: str, *runs: list) -> Case:
    element = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()
    model = text(f"({element}[n] a, {element}[n] b) => ({element}[] y) {{ {nodes} }}")
    return Case(model, [[np.array(x, dtype) for x in run] for run in runs])


def suppression(kind: str, by_region: bool = False, **attributes) -> Case:
    """One of Paddle's, on two images of which the second may have no detection."""
    shapes = {"BBoxes": [-1, 3, 4], "Scores": [-1, 3]} if by_region else {"BBoxes": [-1, -1, 4], "Scores": [-1, 3, -1]}
    variables = [paddle_files.variable(name, shape) for name, shape in shapes.items()]
    inputs = [*shapes, "RoisNum"] if by_region else [*shapes]
    if by_region:
        variables.append(paddle_files.variable("RoisNum", [-1], "int32"))
    outputs = {"Out": "rows", "Index": "indices", "RoisNum" if kind == "matrix_nms" else "NmsRoisNum": "counts"}
    settings = {"score_threshold": 0.3, "nms_top_k": 9, "keep_top_k": 12, "background_label": 1} | attributes
    operation = paddle_files.operation(kind, {name: name for name in inputs}, outputs, **settings)

    def run(count: int, gains: list[float]) -> list[np.ndarray]:
        random = np.random.default_rng(count)
        corners = 40 * random.random((2 * count, 3, 2) if by_region else (2, count, 2), np.float32)
        boxes = np.concatenate([corners, corners + 20 + 20 * random.random(corners.shape, np.float32)], -1)
        scores = random.random((2, 3, count), np.float32) * np.float32(gains)[:, None, None]
        if by_region:
            return [boxes, scores.transpose(0, 2, 1).reshape(-1, 3), np.int32([count, count])]
        return [boxes, scores]

    program = paddle_files.program(inputs, list(outputs.values()), *variables, operation)
    return Case(program, [run(30, [1, 1]), run(5, [1, 0]), run(7, [0, 0])])


def frozen_graph(name: str) -> Case:
    with np.load(FIXTURES / "tensorflow" / "expected.npz") as arrays:
        inputs = [arrays[key] for key in sorted(arrays) if key.startswith(f"{name}_input")]
    return Case(FIXTURES / "tensorflow" / f"{name}.pb", [inputs])


def paddle_detection(**options) -> Case:
    with np.load(FIXTURES / "paddle-detection.npz") as arrays:
        names = ("image", "grid", "deltas", "scores", "sizes")
        runs = [[arrays[f"{case} {name}"] for name in names] for case in ("found", "nothing")]
    return Case(FIXTURES / "paddle-detection.pdmodel", runs, options)


FILTERS = normal(0, 4, 4, 3, 3)
END = np.iinfo(np.int64).max

CASES = {
    "nearest half a pixel on, at ties": Case(
        text(
            """(float[1, 1, h, 1] x, int64[4] sizes) => (float[] y) {
                y = Resize <nearest_mode = "floor", coordinate_transformation_mode = "tf_half_pixel_for_nn">
                    (x, none, none, sizes)
            }""",
            opset=11,
            none=np.float32([]),
        ),
        [[normal(0, 1, 1, old, 1), np.int64([1, 1, new, 1])] for old, new in ((100, 30), (26, 7), (600, 20), (3, 6))],
    ),
    "same padding": on_images('y = Conv <auto_pad = "SAME_LOWER", strides = [2, 2]> (x, k)', k=FILTERS),
    "same padding with gaps": on_images(
        'y = Conv <auto_pad = "SAME_UPPER", strides = [2, 4], dilations = [2, 1]> (x, k)', k=FILTERS
    ),
    "same max pool": on_images('y = MaxPool <auto_pad = "SAME_UPPER", kernel_shape = [2, 3], strides = [3, 2]> (x)'),
    "same average": on_images('y = AveragePool <auto_pad = "SAME_UPPER", kernel_shape = [2, 3], strides = [3, 2]> (x)'),
    "average rounded up": on_images(
        "y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1, "
        "count_include_pad = 1> (x)"
    ),
    "transposed convolution": on_images(
        "y = ConvTranspose <strides = [2, 3], pads = [1, 0, 0, 1], output_padding = [1, 2]> (x, k, b)",
        k=FILTERS,
        b=normal(1, 4),
    ),
    "transposed convolution to a size": on_images(
        "y = ConvTranspose <strides = [2, 2], output_shape = [16, 15]> (x, k, b)", k=FILTERS, b=normal(1, 4)
    ),
    "channel shuffle": on_images(
        """c = Conv(x, k)
        sizes = Shape <start = 2> (c)
        apart = Concat <axis = 0> (groups, sizes)
        grouped = Reshape(c, apart)
        swapped = Transpose <perm = [0, 2, 1, 3, 4]> (grouped)
        together = Shape(c)
        shuffled = Reshape(swapped, together)
        y = Conv(shuffled, k)""",
        k=FILTERS / 4,
        groups=[0, 2, 2],
    ),
    "group norm": on_images(
        """c = Conv(x, k)
        grouped = Reshape(c, groups)
        normal = InstanceNormalization(grouped, ones, zeros)
        sizes = Shape(c)
        y = Reshape(normal, sizes)""",
        k=FILTERS,
        groups=[0, 2, -1],
        ones=np.float32([1, 1]),
        zeros=np.float32([0, 0]),
    ),
    "an empty batch": on_images(
        "moved = Transpose <perm = [0, 2, 3, 1]> (x)  y = Flatten <axis = 2> (moved)", batches=(2, 0)
    ),
    "slices": on_images(
        "y = Slice(x, starts, ends, axes, steps)",
        starts=[-1, 8, 2],
        ends=[-END, 9, -1],
        axes=[1, 2, 3],
        steps=[-1, -2, 3],
    ),
    "resize by whole scales": resize('mode = "linear"', 2, 3),
    "resize by halves": resize('mode = "cubic"', 0.5, 1.5),
    "resize to the nearest": resize('nearest_mode = "round_prefer_ceil"', 0.7, 1.3),
    "resize smoothly": resize('mode = "cubic", exclude_outside = 1', 0.7, 1.3),
    "resize with antialiasing": resize('mode = "linear", antialias = 1', 0.3, 0.6),
    "resize along every axis": on_images('y = Resize <mode = "linear"> (x, "", "", sizes)', sizes=[3, 5, 4, 8]),
    "nothing at any size": on_images("y, i = TopK(x, none)", none=[0]),
    "no copies": on_images("y = Tile(x, repeats)", repeats=[2, 1, 3, 0]),
    "narrow integers": on_integers(np.int8, "s = Mul(a, b)  t = Mod(s, b)  y = Max(t, a)", [[100, -7], [3, -2]]),
    "large remainders": on_integers(np.int64, "y = Mod <fmod = 1> (a, b)", [[2**60 + 1, -7], [2, 4]]),
    "shifts": on_integers(np.uint8, 'y = BitShift <direction = "LEFT"> (a, b)', [[1, 3, 255], [7, 7, 200]]),
    "the maximum of nothing": on_integers(np.int8, "y = ReduceMax(a)", [[-5, -9], [0, 0]], [[], []]),
    "positions": Case(
        text("(float[n, 3] x) => (int64[] y) { y = NonZero(x) }"), [[np.eye(3, dtype="f")], [np.zeros((2, 3), "f")]]
    ),
    "a name for sizes that differ": Case(
        text("(float[n] a, float[n] b) => (int64[] y) { both = Concat <axis = 0> (a, b)  y = Shape(both) }"),
        [[normal(0, 2), normal(0, 2)], [normal(0, 2), normal(0, 5)]],
    ),
    "a loop that may not run": Case(
        text(
            """(int64 count, float[n] x) => (float[] last, float[] all) {
                last, all = Loop(count, "", x) <body = b (int64 i, bool c, float[] v) => (c, next, item) {
                    next = Add(v, x)
                    item = Neg(v)
                }>
            }"""
        ),
        [[np.array(3), normal(0, 2)], [np.array(0), normal(0, 4)]],
    ),
    "sequences of several lengths": Case(
        text(
            """(float[t, n, 3] x, int32[n] lengths, float[2, n, 2] h0) => (float[] y, float[] h) {
                y, h = GRU <hidden_size = 2, direction = "bidirectional"> (x, w, r, "", lengths, h0)
            }""",
            w=normal(1, 2, 6, 3),
            r=normal(2, 2, 6, 2),
        ),
        [[normal(3, 4, 3, 3), np.int32([4, 0, 2]), normal(4, 2, 3, 2)]],
    ),
    "greedy suppression": suppression("multiclass_nms3", nms_threshold=0.4, normalized=False),
    "suppression without limits": suppression("multiclass_nms3", nms_threshold=0.4, nms_top_k=-1, keep_top_k=-1),
    "suppression by region": suppression("multiclass_nms3", by_region=True, nms_threshold=0.4),
    "matrix suppression": suppression("matrix_nms", post_threshold=0.2, use_gaussian=True),
    "Paddle's detection": paddle_detection(),
    "Paddle's detection as written": paddle_detection(disabled_rules=["all"]),
    **{f"TensorFlow's {name}": frozen_graph(name) for name in ("vision", "detection", "lstm_frames", "ragged_frames")},
}
