"""How Keras models are put together: nesting, sharing, freezing, policies, cuts, and what cannot be run."""

import keras as keras3
import numpy as np
import pytest
import tf_keras

import stretto
from keras_comparison import FORMS, check, check_model, disagreements, in_both_versions, normal, predict, randomise

X = normal(2, 4)


def block(keras, name):
    layers = keras.layers
    inside = [layers.Dense(4), layers.BatchNormalization(), layers.Dense(4, "tanh"), layers.BatchNormalization()]
    return keras.Sequential([keras.Input((4,)), *inside], name=name)


def functional(keras, function, count=1):
    inputs = [keras.Input((4,)) for _ in range(count)]
    return keras.Model(inputs, function(*inputs))


@in_both_versions
def test_a_sequential_that_was_built_by_its_first_batch_takes_any(keras, tmp_path):
    model = keras.Sequential([keras.layers.Dense(3), keras.layers.BatchNormalization()])
    model(normal(7, 4))
    check_model(model, tmp_path, X)


@in_both_versions
def test_nested_and_shared(keras, tmp_path):
    def build(x, y):
        dense, inner = keras.layers.Dense(4), block(keras, "inner")
        pair = functional(keras, lambda a, b: [inner(a) + b, keras.layers.Dense(4)(b)], 2)
        sharing = keras.Sequential([keras.Input((4,)), dense])
        first, second = pair([dense(x), y])
        again = keras.layers.Dense(2)(dense(sharing(first)))
        return [first, *pair([second, x]), again, dense(y), sharing(y), block(keras, "other")(x)]

    check(keras, tmp_path, build, X, X[::-1].copy())


@in_both_versions
def test_a_nested_model_adds_a_last_axis_to_meet_its_input(keras, tmp_path):
    def build(x):
        column = keras.Input((4, 1))
        return [keras.Model(column, keras.layers.Dense(3)(column))(x)]

    check(keras, tmp_path, build, X)


@in_both_versions
def test_freezing_reorders_the_weights_in_a_file(keras, tmp_path):
    def build(x):
        whole, part, deep = block(keras, "whole"), block(keras, "part"), block(keras, "deep")
        whole.trainable = deep.trainable = False
        part.layers[0].trainable = part.layers[3].trainable = False
        outer = functional(keras, lambda a: keras.layers.Dense(4)(deep(a)))
        return [whole(x), part(x), outer(x)]

    check(keras, tmp_path, build, X)


@in_both_versions
def test_dictionaries_name_the_ends(keras, tmp_path):
    inputs = {name: keras.Input((4,), name=name) for name in ("second", "first")}
    outputs = {"z": keras.layers.Dense(2)(inputs["first"]), "a": keras.layers.Dense(3)(inputs["second"])}
    model, feeds = keras.Model(inputs, outputs), {"first": X, "second": 2 * X}
    for form in FORMS:
        model.save(tmp_path / f"model.{form}")
        results = stretto.load(tmp_path / f"model.{form}").run(feeds)
        assert list(results) == ["a", "z"]
        for name, expected in model(feeds).items():
            np.testing.assert_allclose(results[name], expected, atol=1e-6)


@in_both_versions
@pytest.mark.parametrize(("policy", "tolerance"), [("mixed_float16", 1e-2), ("float16", 1e-2), ("float64", 1e-6)])
def test_dtype_policies(keras, policy, tolerance, tmp_path):
    layers = keras.layers

    def build(x, ids):
        hidden = layers.LayerNormalization(dtype=policy)(layers.Dense(4, "relu", dtype=policy)(x))
        normalised = layers.BatchNormalization(dtype=policy)(hidden)
        return [normalised, layers.Dense(2)(normalised), layers.Embedding(3000, 2, dtype=policy)(ids)]

    check(keras, tmp_path, build, X, np.array([[2049], [2999]], np.float32), tolerance=tolerance)


def test_weights_in_bfloat16(tmp_path):
    def build(x):
        return keras3.layers.Dense(2)(keras3.layers.Dense(4, dtype="bfloat16")(x))

    check(keras3, tmp_path, build, X, forms=["keras"], tolerance=2e-2)


def test_an_unzipped_model(tmp_path):
    model = block(keras3, "block")
    randomise(model)
    model.save(tmp_path / "folder", zipped=False)
    assert disagreements(stretto.load(tmp_path / "folder"), [X], predict(model, [X])) == {}


def test_the_layers_of_convnext(tmp_path):
    from keras.src.applications.convnext import LayerScale, StochasticDepth

    check(keras3, tmp_path, lambda x: StochasticDepth(0.2)(LayerScale(1e-6, 4)(x)), X)


@in_both_versions
@pytest.mark.parametrize("form", FORMS)
def test_python_code_is_refused_but_can_be_cut_away(keras, form, tmp_path):
    class Doubler(keras.layers.Layer):
        def call(self, x):
            return 2 * x

    def halve(x):
        return x / 2

    layers, path = keras.layers, tmp_path / f"model.{form}"
    code = [layers.Lambda(halve, name="code"), Doubler(name="own"), layers.Activation(halve, name="odd")]
    model = keras.Sequential([keras.Input((4,)), layers.Dense(4, name="head"), *code, layers.Dense(2, name="tail")])
    model.save(path)
    with pytest.raises(stretto.UnsupportedError, match='"code".*"own".*"halve".*"odd".*SavedModel works'):
        stretto.load(path)
    for name, cut in (("head", {"outputs": ["head"]}), ("tail", {"inputs": ["odd"]})):
        np.testing.assert_allclose(stretto.load(path, **cut)(X), model.get_layer(name)(X), atol=1e-6)


@in_both_versions
def test_a_subclassed_model_is_refused(keras, tmp_path):
    class Net(keras.Model):
        def call(self, x):
            return x

    model = Net()
    model(X)
    model.save(tmp_path / "model.keras")
    with pytest.raises(stretto.UnsupportedError, match='custom class "Net".*SavedModel works'):
        stretto.load(tmp_path / "model.keras")


@in_both_versions
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda layers, x: layers.Hashing(3)(x), "Hashing.*works on strings"),
        (lambda layers, x: layers.Dropout(0.5)(x, training=True), "Dropout.*training=True"),
    ],
)
def test_layers_that_cannot_run_are_named(keras, make, message, tmp_path):
    x = keras.Input((4,), dtype="int32" if "Hashing" in message else "float32")
    keras.Model(x, make(keras.layers, x)).save(tmp_path / "model.keras")
    with pytest.raises(stretto.UnsupportedError, match=message):
        stretto.load(tmp_path / "model.keras")


@pytest.mark.parametrize(("keras", "name"), [(keras3, "model.weights.h5"), (tf_keras, "weights.h5")])
def test_weights_alone_are_named_as_such(keras, name, tmp_path):
    block(keras, "block").save_weights(tmp_path / name)
    with pytest.raises(stretto.Error, match="weights-only"):
        stretto.load(tmp_path / name)
