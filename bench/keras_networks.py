"""Networks that Keras does not ship, and seeded weights. `keras` is the module `keras` or `tf_keras`."""

import importlib
import math
from typing import Any

import numpy as np

from bench.suite import VOCABULARY_SIZE


def operators(keras: Any) -> Any:
    """The module whose functions become layers: `keras.ops`, or TensorFlow itself for Keras 2."""
    return getattr(keras, "ops", None) or importlib.import_module("tensorflow")


def bert_encoder(keras: Any, width: int = 768, depth: int = 12, heads: int = 12, words: int = VOCABULARY_SIZE) -> Any:
    """Gives the last hidden state for `attention_mask` and `input_ids`, which are int32 of any length."""
    layers, ops = keras.layers, operators(keras)
    mask = keras.Input((None,), dtype="int32", name="attention_mask")
    ids = keras.Input((None,), dtype="int32", name="input_ids")
    positions = ops.cumsum(ops.ones_like(ids), axis=1) - 1
    x = layers.Add()([layers.Embedding(words, width)(ids), layers.Embedding(512, width)(positions)])
    x = layers.LayerNormalization(epsilon=1e-12)(x)
    allowed = ops.cast(mask[:, None, :], "bool")
    for _ in range(depth):
        attended = layers.MultiHeadAttention(heads, width // heads)(x, x, attention_mask=allowed)
        x = layers.LayerNormalization(epsilon=1e-12)(layers.Add()([x, attended]))
        mixed = layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(x))
        x = layers.LayerNormalization(epsilon=1e-12)(layers.Add()([x, mixed]))
    return keras.Model([mask, ids], x)


def bidirectional(keras: Any, kind: str = "LSTM", width: int = 256, depth: int = 2) -> Any:
    """Stacked bidirectional layers of one kind over `frames`, a sequence of any length."""
    x = frames = keras.Input((None, width), name="frames")
    for _ in range(depth):
        x = keras.layers.Bidirectional(getattr(keras.layers, kind)(width, return_sequences=True))(x)
    return keras.Model(frames, x)


def random_weight(rng: np.random.Generator, role: str, shape: tuple[int, ...], fan_in: int) -> Any:
    """Values that keep a signal's size from layer to layer, with no bias at 0 and no scale at 1."""
    noise = rng.standard_normal(shape, dtype=np.float32)
    if role == "gamma":
        return 1 + 0.1 * noise
    if role == "beta":
        # Most units stay on, or a deep network would be chaotic and magnify rounding errors.
        return 0.5 + 0.1 * noise
    if role == "bias":
        return 0.1 * noise
    if role == "embeddings":
        return 0.3 * noise
    return noise * np.float32(math.sqrt((0.5 if role == "recurrent_kernel" else 1.5) / fan_in))


def seed_weights(model: Any, seed: int = 0) -> None:
    """Replaces every trainable weight."""
    rng = np.random.default_rng(seed)
    for weight in model.trainable_weights:
        path, shape = getattr(weight, "path", weight.name).removesuffix(":0"), tuple(weight.shape)
        # A projection into heads sums over its first axis alone.
        into_heads = path.endswith(("query/kernel", "key/kernel", "value/kernel"))
        fan_in = shape[0] if into_heads else math.prod(shape[:-1])
        weight.assign(random_weight(rng, path.rpartition("/")[2], shape, fan_in))


def settle_batch_norms(keras: Any, model: Any, inputs: Any) -> None:
    """Gives each batch norm the statistics of its input, without which a random network's signal dies or explodes."""
    momenta = {layer: layer.momentum for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)}
    for norm in momenta:
        norm.momentum = 0.0
    if momenta:
        model(inputs, training=True)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
