"""Saves a model in both of Keras's formats, and checks that Stretto computes from each what Keras does."""

from pathlib import Path

import keras as keras3
import numpy as np
import pytest
import tf_keras

import stretto
from bench.suite import relative_error

TOLERANCE = 2e-5
FORMS = ("keras", "h5")

in_both_versions = pytest.mark.parametrize("keras", [keras3, tf_keras], ids=["keras3", "tf_keras"])
in_both_formats = pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def integers(limit: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(limit, size=shape, dtype=np.int32)


def randomise(model) -> None:
    """No weight keeps its initial value, so none can be mistaken for another."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if not hasattr(weight, "name") or None in weight.shape:  # tf-keras lists a lookup's tables here
            continue
        role = weight.name.removesuffix(":0").rpartition("/")[2]
        values = 0.4 * rng.standard_normal(tuple(weight.shape))
        if role != "count":
            weight.assign((0.5 + abs(values) if "variance" in role else values).astype(np.float32))
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()


def predict(model, arrays) -> list[np.ndarray]:
    outputs = model(list(arrays) if len(arrays) > 1 else arrays[0], training=False)
    return [np.asarray(output) for output in keras3.tree.flatten(outputs)]


def disagreements(engine, arrays, expected, tolerance: float = TOLERANCE) -> dict[str, str]:
    """What is wrong with each output that is."""
    results = engine.run({port.name: array for port, array in zip(engine.inputs, arrays, strict=True)})
    return {
        name: f"{actual.dtype}{actual.shape} for {wanted.dtype}{wanted.shape}, off by {relative_error(actual, wanted)}"
        for (name, actual), wanted in zip(results.items(), expected, strict=True)
        if actual.dtype != wanted.dtype or relative_error(actual, wanted) > tolerance
    }


def check_saved(model, folder: Path, arrays, expected, forms=FORMS, tolerance: float = TOLERANCE) -> None:
    assert all(np.isfinite(output).all() for output in expected)
    # What it takes to look into a failure without Keras.
    np.savez(folder / "example.npz", *arrays, **{f"output_{i}": output for i, output in enumerate(expected)})
    for form in forms:
        model.save(folder / f"model.{form}")
    for form in forms:
        assert disagreements(stretto.load(folder / f"model.{form}"), arrays, expected, tolerance) == {}, form


def check_model(model, folder: Path, *arrays, **options) -> None:
    randomise(model)
    check_saved(model, folder, arrays, predict(model, arrays), **options)


def check(keras, folder: Path, build, *arrays, free=(), **options) -> None:
    """`build` makes a list of outputs from symbolic inputs like the arrays. The batch and the axes `free` are free."""
    shapes = [[None if axis in free else size for axis, size in enumerate(array.shape)][1:] for array in arrays]
    inputs = [keras.Input(shape, dtype=array.dtype.name) for shape, array in zip(shapes, arrays, strict=True)]
    model = keras.Model(inputs if len(inputs) > 1 else inputs[0], keras3.tree.flatten(build(*inputs)))
    check_model(model, folder, *arrays, **options)


def check_layers(keras, folder: Path, layers, array, **options) -> None:
    """Each of the layers on the same input."""
    check(keras, folder, lambda x: [layer(x) for layer in layers], array, **options)
