"""The models of the benchmark suite: their names, their inputs and where their files are kept."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]

EXPORTERS = ("dynamo", "torchscript")
VOCABULARY_SIZE = 30522


def image_feeds(
    rng: np.random.Generator, name: str = "image", height: int = 224, width: int = 224, batch: int = 1
) -> Feeds:
    """Normalised pictures of noise."""
    return {name: rng.standard_normal((batch, 3, height, width), dtype=np.float32)}


def token_feeds(rng: np.random.Generator, length: int = 128, batch: int = 1) -> Feeds:
    """Random tokens, none of them masked."""
    return {
        "input_ids": rng.integers(VOCABULARY_SIZE, size=(batch, length), dtype=np.int64),
        "attention_mask": np.ones((batch, length), dtype=np.int64),
    }


def frame_feeds(rng: np.random.Generator) -> Feeds:
    """A sequence of 100 feature vectors."""
    return {"frames": rng.standard_normal((1, 100, 256), dtype=np.float32)}


@dataclass(frozen=True)
class Model:
    """One entry of the suite. It is exported from PyTorch unless `corpus_file` names a trained file."""

    name: str
    make_feeds: Callable[[np.random.Generator], Feeds]
    free_axes: tuple[str, ...] = ()  # the leading axes of every input, where they may vary; "" for one that may not
    corpus_file: str | None = None

    def feeds(self, seed: int = 0) -> Feeds:
        """The inputs that every engine is given."""
        return self.make_feeds(np.random.default_rng(seed))


SUITE = {
    model.name: model
    for model in (
        Model("resnet18", image_feeds),
        Model("resnet50", image_feeds),
        Model("mobilenet_v2", image_feeds),
        Model("efficientnet_b0", image_feeds),
        Model("vit_b16", image_feeds),
        Model("bert_base", token_feeds, free_axes=("batch", "sequence")),
        Model("minilm", token_feeds, free_axes=("batch", "sequence")),
        Model("bilstm", frame_feeds),
        Model(
            "ultraface",
            partial(image_feeds, name="input", height=240, width=320),
            corpus_file="onnx/ultraface/version-RFB-320.onnx",
        ),
    )
}
EXPORTED = [name for name, model in SUITE.items() if model.corpus_file is None]
# No kernel or rule has been tuned on these. Once one is, replace it.
FURTHER = {
    model.name: model
    for model in (
        Model("dla34", image_feeds),
        Model("res2net50", image_feeds),
        Model("fbnet_c", image_feeds),
        Model("pit_xs", image_feeds),
        Model("edgenext_xs", partial(image_feeds, height=256, width=256)),
    )
}
# Exported like the suite's. The first is a baseline of the formats section.
VARIANTS = {
    "resnet50_v1": SUITE["resnet50"],
    "resnet50_free": Model("resnet50_free", image_feeds, free_axes=("batch", "", "height", "width")),
} | FURTHER


def models_directory() -> Path:
    """Where exported models are kept between runs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stretto" / "models"


def cached_file(name: str, write: Callable[[Path], object]) -> Path:
    """A file or folder there, which `write` makes if it is missing. One that is there is whole."""
    path = models_directory() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(Path(folder, name))
            Path(folder, name).replace(path)
    return path


def exported_path(name: str, exporter: str = "dynamo") -> Path:
    """The file that `exporter` writes for a model."""
    return models_directory() / (f"{name}.onnx" if exporter == "dynamo" else f"{name}.{exporter}.onnx")


def exported_file(name: str, exporter: str = "dynamo") -> Path:
    """The same file, exported first if it is missing."""
    path = exported_path(name, exporter)
    if not path.exists():
        # In a process of its own, since PyTorch's threads and memory would disturb this one.
        command = [sys.executable, "-m", "bench.export", "--models", name, "--exporters", exporter]
        subprocess.run(command, check=True, cwd=Path(__file__).parent.parent, stdout=sys.stderr)
    return path


def corpus_path(relative: str) -> Path | None:
    """A file of the corpus that STRETTO_CORPUS names, or None where it is absent."""
    corpus = os.environ.get("STRETTO_CORPUS")
    path = Path(corpus, relative) if corpus else None
    return path if path and path.exists() else None


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference over the largest expected magnitude. Integers and shapes must match exactly."""
    if actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind != "f" or expected.size == 0:
        return 0.0 if np.array_equal(actual, expected) else math.inf
    error = np.abs(actual.astype(np.float64) - expected).max() / max(float(np.abs(expected).max()), sys.float_info.min)
    return math.inf if math.isnan(error) else float(error)
