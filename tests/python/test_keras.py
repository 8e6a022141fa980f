"""Keras files open without Keras: their versions, containers and cuts, and the errors for what cannot run."""

import contextlib
import json
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest

import stretto
from keras_files import edited, example, fixture, members, zipped

RUNNABLE = ["sequences.keras", "images.h5", "cudnn.h5", "theano.h5", "up-sampling.h5", "operator-layer.h5"]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


def assert_runs(model, name="sequences.keras"):
    x, expected = example(name)
    assert_close(stretto.load(model)(x), expected)


@pytest.mark.parametrize("name", RUNNABLE)
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_agrees_with_keras(name, backend):
    x, expected = example(name)
    assert_close(stretto.load(fixture(name), backend=backend)(x), expected)


def test_describes_itself():
    engine = stretto.load(fixture("sequences.keras"))
    assert [(port.name, port.dtype, tuple(port.shape)) for port in (*engine.inputs, *engine.outputs)] == [
        ("tokens", np.int32, ("batch", "tokens_dim1")),
        ("scores", np.float32, ("batch", 2)),
    ]
    assert engine.metadata["format"] == "keras"
    assert engine.metadata["producer"].startswith("Keras 3.")


def test_each_clone_has_its_own_state():
    x, first, second = example("stateful.keras")
    engine = stretto.load(fixture("stateful.keras"))
    assert_close(engine(x), first)
    assert_close(engine.clone()(x), first)
    assert_close(engine(x), second)
    engine.reset()
    assert_close(engine(x), first)


@pytest.mark.usefixtures("workspace")
def test_opens_repacked_and_unpacked():
    assert_runs(zipped({f"model/{name}": content for name, content in members().items()}, zipfile.ZIP_DEFLATED))
    for name, content in members().items():
        Path(name).write_bytes(content)
    assert_runs(".")
    Path("model.weights.h5").unlink()
    with pytest.raises(stretto.Error, match="model.weights.h5"):
        stretto.load("config.json")


def test_hard_sigmoid_has_the_slope_of_the_files_version():
    files = members() | {"metadata.json": b'{"keras_version": "2.15.0"}'}
    features = np.full((1, 3), 0.1, np.float32)
    old, new = (stretto.load(model, inputs=["multiply"])(features) for model in (zipped(files), zipped(members())))
    assert_close((old - 0.5) / np.float32(0.2), (new - 0.5) * 6)


def test_cuts_at_layers():
    model, x = fixture("images.h5"), example("images.h5")[0]
    front, back = stretto.load(model, outputs=["sequential"]), stretto.load(model, inputs=["sequential"])
    assert tuple(back.inputs[0].shape) == ("batch", 3, 3, 2)
    assert_close(back(front(x)), example("images.h5")[1])
    with pytest.raises(stretto.Error, match='no layer "nowhere" to cut at; its inputs are "image"'):
        stretto.load(model, outputs=["nowhere"])
    with pytest.raises(stretto.Error, match='also need "image"'):
        stretto.load(model, inputs=["sequential"], outputs=["image"])


def test_shapes_replace_the_files():
    engine = stretto.load(fixture("images.h5"), shapes={"image": (1, -1, 9, 2)})
    assert engine(np.ones((1, 20, 9, 2), np.float32)).shape == (1, 2)
    with pytest.raises(stretto.Error, match="declares rank 4"):
        stretto.load(fixture("images.h5"), shapes={"image": (1, 2)})


def test_one_error_names_all_that_cannot_run():
    def change(layers):
        layers["embedding"]["class_name"] = "StringLookup"
        layers["norm"]["class_name"] = "Lambda"
        layers["scores"]["module"] = "my_project"

    message = '"embedding".*strings; .*"norm" .Lambda. is Python code; .*"scores".*custom.*SavedModel works'
    with pytest.raises(stretto.UnsupportedError, match=message):
        stretto.load(edited(change))


@pytest.mark.parametrize(
    ("layer", "option", "message"),
    [
        ("scores", {"new_idea": 2}, 'has the option "new_idea"'),
        ("scores", {"activation": "my_function"}, 'activation "my_function" of layer "scores"'),
        ("scores", {"dtype": "int8_from_float32"}, "quantised"),
        ("scores", {"units": 5}, r'layer "scores" .Dense.: its kernel has the shape \[3, 2\]'),
        ("norm", {"axis": 7}, 'layer "norm".*axis'),
        ("tokens", {"dtype": "string"}, 'input "tokens".*"string" is not supported'),
        ("tokens", {"ragged": True}, "ragged"),
    ],
)
def test_options_are_checked(layer, option, message):
    with pytest.raises(stretto.Error, match=message):
        stretto.load(edited(lambda layers: layers[layer]["config"].update(option)))


def first_call(layer: dict) -> dict:
    return layer["inbound_nodes"][0]


@pytest.mark.parametrize(
    ("layer", "argument", "message"),
    [
        ("multi_head_attention", [], "it is given no value"),
        ("get_item", {"class_name": "Mine", "config": {}}, 'a subscript of the class "Mine"'),
    ],
)
def test_arguments_are_checked(layer, argument, message):
    def change(layers):
        first_call(layers[layer])["args"][1] = argument

    with pytest.raises(stretto.Error, match=message):
        stretto.load(edited(change))


def test_a_call_cannot_ask_for_weights_that_its_layer_lacks():
    assert_runs(edited(lambda layers: first_call(layers["multi_head_attention"])["kwargs"].update(use_gate=True)))


def functional(layers: list[dict], outputs: list[str], shape=(1, 3, 2)) -> dict:
    """Its input is "x"."""
    source = {"class_name": "InputLayer", "config": {"name": "x", "batch_shape": shape}, "inbound_nodes": []}
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [[name, 0, 0] for name in outputs]}
    return {"class_name": "Functional", "config": {"name": "model", "layers": [*layers, source], **ends}}


def called(kind: str, config: dict, source: str = "x", **keywords) -> dict:
    tensor = {"class_name": "__keras_tensor__", "config": {"keras_history": [source, 0, 0]}}
    return {"class_name": kind, "config": config, "inbound_nodes": [{"args": [tensor], "kwargs": keywords}]}


def described(model: dict) -> bytes:
    """With the weights of stateful.keras."""
    return zipped(members("stateful.keras") | {"config.json": json.dumps(model).encode()})


def gru(options: dict, **keywords) -> bytes:
    config = json.loads(members("stateful.keras")["config.json"])["config"]["layers"][1]["config"]
    return described(functional([called("GRU", config | options, **keywords)], ["gru"]))


def test_a_call_cannot_make_its_layer_stateful():
    x, first, _ = example("stateful.keras")
    engine = stretto.load(gru({"stateful": False}, stateful=True))
    for _ in range(2):
        assert_close(engine(x), first)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": functional([], [])}, "has no outputs"),
        ({"activation": {"class_name": "Dropout", "config": {"name": "d", "stateful": True}}}, "is stateful"),
        ({"cell": functional([called("Mine", {"name": "unused"})], ["x"])}, "is no recurrent cell"),
    ],
)
def test_parts_are_checked(options, message):
    with pytest.raises(stretto.Error, match=message):
        stretto.load(gru(options))


def test_a_cell_needs_its_states():
    with pytest.raises(stretto.InvalidModelError, match="it is given no states"):
        stretto.load(fixture("cudnn.h5").replace(b'"CuDNNLSTM"', b'"LSTMCell" '))


def test_repeats_cover_their_axis():
    model = functional([called("Repeat", {"name": "y", "repeats": [1, 2], "axis": 1})], ["y"])
    with pytest.raises(stretto.InvalidModelError, match=r"repeats \[1, 2\] do not suit axis 1"):
        stretto.load(described(model))


def test_parts_of_a_split_count_as_inlining():
    layers = [called("Unstack", {"name": "parts"}), called("Negative", {"name": "y"}, "parts")]
    with pytest.raises(stretto.LimitError, match="unfolds to more than"):
        stretto.load(described(functional(layers, ["y"], (300,))), limits={"inlining": 1000})


@pytest.mark.parametrize(("kind", "reduce"), [("Max", np.max), ("Average", np.mean)])
@pytest.mark.parametrize("count", [1, 3, 4, 8])
def test_adaptive_pooling(kind, reduce, count):
    layer = called(f"Adaptive{kind}Pooling1D", {"name": "y", "output_size": count, "trainable": True})
    x = np.random.default_rng(0).standard_normal((1, 6, 2), np.float32)
    bins = [reduce(x[:, i * 6 // count : -(-(i + 1) * 6 // count)], 1) for i in range(count)]
    assert_close(stretto.load(described(functional([layer], ["y"], x.shape)))(x), np.stack(bins, 1))


def test_shared_layers_cannot_nest_without_end():
    def sequential(index, layers):
        return {
            "class_name": "Sequential",
            "shared_object_id": index,
            "config": {"name": f"m{index}", "layers": layers},
        }

    first = {"class_name": "Activation", "config": {"name": "first", "activation": "relu"}}
    chain = [sequential(0, [first]), *(sequential(i, [sequential(i - 1, [])]) for i in range(1, 100))]
    with pytest.raises(stretto.Error, match="layers nest more than"):
        stretto.load(zipped(members() | {"config.json": json.dumps(sequential(100, chain)).encode()}))


def test_a_cycle_is_an_error():
    def change(layers):
        layers["norm"]["inbound_nodes"][0]["args"][0]["config"]["keras_history"][0] = "scores"

    with pytest.raises(stretto.Error, match="depends on itself"):
        stretto.load(edited(change))


@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"config.json": b"{"}, "not valid JSON"),
        ({"config.json": b"[" * 100_000}, "nested more than"),
        ({"metadata.json": b'{"keras_version": "1.2.2"}'}, 'Keras "1.2.2"'),
        ({"model.weights.h5": b"nothing"}, "not in HDF5 format"),
        ({"model.weights.h5": members("stateful.keras")["model.weights.h5"]}, "the file lacks its embeddings"),
    ],
)
def test_damaged_archives(replaced, message):
    with pytest.raises(stretto.Error, match=message):
        stretto.load(zipped(members() | replaced))


def test_files_without_a_model_are_named():
    with pytest.raises(stretto.Error, match="weights-only"):
        stretto.load(members()["model.weights.h5"])
    with pytest.raises(stretto.Error, match="HDF5 file, but it holds no Keras model"):
        stretto.load(fixture("no-model.h5"))
    with pytest.raises(stretto.Error, match="cut short"):
        stretto.load(fixture("sequences.keras")[:-200])


def places(nest):
    """Each (container, key) in nested lists and dictionaries."""
    for key in nest if isinstance(nest, dict) else range(len(nest)):
        yield nest, key
        if isinstance(nest[key], dict | list):
            yield from places(nest[key])


def test_no_description_ends_the_process():
    rng, x = random.Random(0), example("sequences.keras")[0]
    values = [None, True, -1, 0, 3, 2**62, 0.5, "", "LSTM", "norm", [], [0], [-5, 9], [[1]], {}]

    def change(layers):
        nest, key = rng.choice([place for place in places(list(layers.values())) if "initializer" not in str(place[1])])
        nest[key] = rng.choice(values)

    for _ in range(150):
        with contextlib.suppress(stretto.Error):
            stretto.load(edited(change), threads=1)(x)


# ---- Public files ----


def test_corpus_file_that_keras_2_wrote_on_windows_runs(corpus):
    engine = stretto.load(corpus / "odd/keras-2.15.keras")
    scores = engine(np.random.default_rng(0).standard_normal((2, 42), np.float32))
    assert_close(scores.sum(1), np.ones(2, np.float32))
    assert not np.allclose(*scores)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("custom-layer.keras", "MDN.*custom code.*SavedModel works"),
        ("lambda-layer.h5", 'layer "lambda" .Lambda. is Python code.*SavedModel works'),
        ("unreadable-by-h5py.h5", "HDF5 file is damaged"),
    ],
)
def test_corpus_files_that_cannot_run(corpus, name, message):
    with pytest.raises(stretto.Error, match=message):
        stretto.load(corpus / "odd" / name)
