"""Whole networks, saved in every form by both versions of Keras, and kept between runs with Keras's outputs.

Run as a script, it fills the cache: for the architectures named, or for all.
"""

import contextlib
import importlib
import importlib.metadata
import io
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench import keras_networks
from bench.suite import models_directory

LIBRARIES = ("keras", "tf_keras")
FORMS = ("model.keras", "model.h5", "saved_model", "frozen.pb")
BATCHES = (1, 3)
WORDS = 1000


@dataclass(frozen=True)
class Architecture:
    """The inputs' names are in alphabetical order, which is the only one that all forms agree on."""

    build: Callable
    make_inputs: Callable[[np.random.Generator, int], list[np.ndarray]]


def application(name: str, side: int = 64, brightest: float = 1) -> Architecture:
    return Architecture(
        lambda keras: getattr(keras.applications, name)(weights=None, input_shape=(side, side, 3)),
        lambda rng, batch: [pictures(rng, batch, side) * np.float32(brightest)],
    )


def pictures(rng, batch, side):
    """Noise over a colour of each picture's own, so that they still differ once they are pooled."""
    return (rng.random((batch, side, side, 3), np.float32) + rng.random((batch, 1, 1, 3), np.float32)) / 2


def sentences(rng, batch):
    length = 9 + 4 * batch
    mask = np.arange(length) < rng.integers(4, length, (batch, 1))
    return [mask.astype(np.int32), rng.integers(WORDS, size=(batch, length), dtype=np.int32)]


def frames(rng, batch):
    return [rng.standard_normal((batch, 5 + 2 * batch, 24), np.float32)]


def records(rng, batch, *shapes):
    ids = [rng.integers(WORDS, size=(batch, *shape), dtype=np.int32) for shape in shapes]
    return [rng.standard_normal((batch, 13), np.float32), *ids]


def perceptron(keras, x, *widths):
    for width in widths:
        x = keras.layers.Dense(width, activation="relu")(x)
    return x


def summing(ops):
    return getattr(ops, "reduce_sum", None) or ops.sum


def deep_fm(keras):
    layers, ops = keras.layers, keras_networks.operators(keras)
    total = summing(ops)
    dense, sparse = keras.Input((13,), name="counts"), keras.Input((26,), dtype="int32", name="sparse")
    first_order = total(layers.Embedding(WORDS, 1)(sparse), axis=1) + layers.Dense(1)(dense)
    factors = layers.Embedding(WORDS, 8)(sparse)
    pairs = ops.square(total(factors, axis=1)) - total(ops.square(factors), axis=1)
    second_order = 0.05 * total(pairs, axis=1, keepdims=True)
    deep = perceptron(keras, layers.Concatenate()([layers.Flatten()(factors), dense]), 64, 32)
    logit = layers.Add()([first_order, second_order, layers.Dense(1)(deep)])
    return keras.Model([dense, sparse], layers.Activation("sigmoid")(logit))


def dlrm(keras):
    layers, ops = keras.layers, keras_networks.operators(keras)
    dense = keras.Input((13,), name="counts")
    bags = [keras.Input((5,), dtype="int32", name=f"sparse_{i}") for i in range(4)]
    bottom = perceptron(keras, dense, 64, 16)
    features = ops.stack([bottom, *(summing(ops)(layers.Embedding(WORDS, 16)(bag), axis=1) for bag in bags)], axis=1)
    products = layers.Flatten()(layers.Dot(axes=2)([features, features]))
    below_diagonal = [5 * row + column for row in range(5) for column in range(row)]
    interactions = (getattr(ops, "gather", None) or ops.take)(products, below_diagonal, axis=1)
    top = perceptron(keras, layers.Concatenate()([bottom, interactions]), 64, 32)
    return keras.Model([dense, *bags], layers.Dense(1, activation="sigmoid")(top))


ARCHITECTURES = {
    "bert": Architecture(partial(keras_networks.bert_encoder, width=64, depth=3, heads=4, words=WORDS), sentences),
    "bilstm": Architecture(partial(keras_networks.bidirectional, kind="LSTM", width=24), frames),
    "bigru": Architecture(partial(keras_networks.bidirectional, kind="GRU", width=24), frames),
    "birnn": Architecture(partial(keras_networks.bidirectional, kind="SimpleRNN", width=24), frames),
    "deep_fm": Architecture(deep_fm, lambda rng, batch: records(rng, batch, (26,))),
    "dlrm": Architecture(dlrm, lambda rng, batch: records(rng, batch, *[(5,)] * 4)),
    "mobilenet_v2": application("MobileNetV2"),
    "resnet50": application("ResNet50"),
    "efficientnet_b0": application("EfficientNetB0", brightest=255),
    "vgg19": application("VGG19", side=32, brightest=50),
    "inception_v3": application("InceptionV3", side=107),
    "densenet121": application("DenseNet121"),
    "nasnet_mobile": application("NASNetMobile"),
    "resnet152_v2": application("ResNet152V2"),
    "inception_resnet_v2": application("InceptionResNetV2", side=107),
}


def call(model, inputs):
    return model(list(inputs) if len(inputs) > 1 else inputs[0], training=False)


def freeze(model, path: Path) -> None:
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    specs = [tf.TensorSpec(tensor.shape, tensor.dtype, tensor.name) for tensor in model.inputs]
    function = tf.function(lambda *inputs: call(model, inputs), autograph=False).get_concrete_function(*specs)
    path.write_bytes(convert_variables_to_constants_v2(function).graph.as_graph_def().SerializeToString())


def export(library: str, name: str, folder: Path) -> None:
    keras, architecture, rng = importlib.import_module(library), ARCHITECTURES[name], np.random.default_rng(0)
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    model = architecture.build(keras)
    keras_networks.seed_weights(model)
    keras_networks.settle_batch_norms(keras, model, architecture.make_inputs(rng, 12)[0])
    for batch in BATCHES:
        inputs = architecture.make_inputs(rng, batch)
        np.savez(folder / f"batch-{batch}.npz", *inputs, output=call(model, inputs).numpy())
    model.save(folder / "model.keras")
    model.save(folder / "model.h5")
    # Keras 2's own way traces every layer apart, which takes minutes in a large network.
    if library == "tf_keras" and len(model.layers) < 100:
        model.save(folder / "saved_model", save_format="tf")
    else:
        with contextlib.redirect_stdout(io.StringIO()):
            model.export(folder / "saved_model")
    freeze(model, folder / "frozen.pb")


def exported(library: str, name: str) -> Path:
    """The folder that holds each of FORMS, and batch-N.npz with the inputs in order and Keras's `output`."""
    folder = models_directory() / "keras" / f"{library}-{importlib.metadata.version(library)}" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            export(library, name, draft)
            draft.rename(folder)
    return folder


def example(folder: Path, batch: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Inputs, and what Keras made of them."""
    with np.load(folder / f"batch-{batch}.npz") as arrays:
        return [arrays[f"arr_{i}"] for i in range(len(arrays) - 1)], arrays["output"]


if __name__ == "__main__":
    for wanted in sys.argv[1:] or ARCHITECTURES:
        for version in LIBRARIES:
            print(exported(version, wanted), flush=True)
