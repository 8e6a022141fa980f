"""A network of the suite in Keras under tf.function, as a .keras file and as a SavedModel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bench import keras_networks
from bench.formats import Subject, serve
from bench.suite import SUITE, Array, cached_file

NETWORKS: dict[str, Callable[[], Any]] = {
    "resnet50": lambda: keras.applications.ResNet50(weights=None, classifier_activation=None),
    "mobilenet_v2": lambda: keras.applications.MobileNetV2(weights=None, classifier_activation=None),
    "bert_base": lambda: keras_networks.bert_encoder(keras),
    "bilstm": lambda: keras_networks.bidirectional(keras),
}


def make_inputs(name: str, seed: int = 0) -> list[Array]:
    """The suite's, in the order of their names, with channels last and integers of 32 bits."""
    arrays = [array for _, array in sorted(SUITE[name].feeds(seed).items())]
    arrays = [array.transpose(0, 2, 3, 1) if array.ndim == 4 else array for array in arrays]
    return [np.ascontiguousarray(array, np.int32 if array.dtype.kind == "i" else None) for array in arrays]


def save_seeded(name: str, path: Path) -> None:
    model = NETWORKS[name]()
    keras_networks.seed_weights(model)
    keras_networks.settle_batch_norms(
        keras, model, np.concatenate([make_inputs(name, seed)[0] for seed in range(1, 5)])
    )
    model.save(path)


def make_subject(name: str, threads: int) -> Subject:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    # Each of these threads may run an operator of its own, beside the others'.
    tf.config.threading.set_inter_op_parallelism_threads(1)
    saved = cached_file(f"{name}.keras", lambda path: save_seeded(name, path))
    model, inputs = keras.saving.load_model(saved), make_inputs(name)
    files = {
        "keras": saved,
        "savedmodel": cached_file(f"{name}.savedmodel", lambda path: model.export(path, verbose=False)),
    }
    tensors = [tf.constant(array) for array in inputs]
    function = tf.function(lambda *xs: model(list(xs) if len(xs) > 1 else xs[0], training=False))
    concrete = function.get_concrete_function(*tensors)
    return Subject("tensorflow", lambda: np.asarray(concrete(*tensors)), inputs, files)


if __name__ == "__main__":
    serve(make_subject)
