"""The models that a GPU is checked and timed on: their files, their inputs at any batch, and the right answers."""

import fcntl
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

import stretto
from bench.gpu import small_models
from bench.suite import SUITE, Array, Feeds, image_feeds, models_directory, relative_error

TOLERANCES = {"f32": 1e-4, "f16": 2e-2, "bf16": 1e-1}
# A value that lies halfway between two steps may round the other way than on `cpu`, and later layers pass that on.
INT8_TOLERANCE = 1e-1

SMALL: dict[str, tuple[Callable[[], bytes], Callable[[np.random.Generator], Feeds]]] = {
    "small_cnn": (small_models.convolutional, lambda rng: image_feeds(rng, height=32, width=32)),
    "small_transformer": (
        small_models.transformer,
        lambda rng: {"ids": rng.integers(small_models.WORDS, size=(1, 24))},
    ),
    "small_lstm": (small_models.recurrent, lambda rng: {"frames": rng.standard_normal((1, 12, 16), np.float32)}),
}
TIMED = ("resnet50", "mobilenet_v2", "vit_b16", "bert_base")
CHECKED = (*TIMED, "efficientnet_b0", "bilstm")
QUANTIZED = ("small_cnn", "small_transformer", "resnet50", "mobilenet_v2", "bert_base")


def feeds(name: str, batch: int) -> Feeds:
    """Inputs whose rows all differ."""
    rng = np.random.default_rng(batch)
    rows = [(SMALL[name][1] if name in SMALL else SUITE[name].make_feeds)(rng) for _ in range(batch)]
    return {key: np.concatenate([row[key] for row in rows]) for key in rows[0]}


def source(name: str) -> bytes | Path:
    """What `stretto.load` takes. Of the processes that want one file, the first exports it and the others wait."""
    if name in SMALL:
        return SMALL[name][0]()
    path = models_directory() / f"{name}.any-batch.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            # In a process of its own, so that a check must find NVIDIA's libraries without PyTorch's help.
            subprocess.run([sys.executable, "-m", __name__, name, path], check=True)
    return path


def error_against_cpu(name: str, inputs: Mapping[str, Array], outputs: Sequence[Array]) -> float:
    """Judges the first and the last row of a batch, which keeps the cost down."""
    rows = [0, -1]
    expected = stretto.load(source(name), threads=2).run({key: array[rows] for key, array in inputs.items()})
    return max(relative_error(actual[rows], wanted) for actual, wanted in zip(outputs, expected.values(), strict=True))


def export(name: str, path: Path) -> None:
    """The older exporter is faster and needs no onnxscript, but cannot trace every version of transformers."""
    from bench import export

    model, axes = export.build(name), SUITE[name].free_axes or ("batch",)
    try:
        export.export(model, SUITE[name].feeds(), path, "torchscript", axes)
    except Exception as failure:  # the exporter passes on whatever the model's code raises
        print(f"trying the newer exporter, as the older one failed: {failure}", file=sys.stderr)
        export.export(model, SUITE[name].feeds(), path, "dynamo", axes)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
