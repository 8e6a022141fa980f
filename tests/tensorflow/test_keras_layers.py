"""Keras's layers, other than the recurrent ones and attention, agree with Keras over their options."""

import itertools

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from keras_comparison import (
    check,
    check_layers,
    check_saved,
    in_both_formats,
    in_both_versions,
    integers,
    normal,
    predict,
    randomise,
)

every_rank = pytest.mark.parametrize("rank", [1, 2, 3])


def image(rank: int, data_format: str = "channels_last") -> np.ndarray:
    x = normal(2, *(9, 8, 7)[:rank], 4)
    return x if data_format == "channels_last" else np.moveaxis(x, -1, 1).copy()


@in_both_versions
def test_activations(keras, tmp_path):
    layers = keras.layers
    # Every public function that needs no further argument.
    names = [name for name in dir(keras.activations) if name[0] != "_"]
    names = sorted(set(names) - {"get", "serialize", "deserialize", "threshold"})
    options = itertools.product((0.0, 0.2), (None, 6.0, 1.5), (0.0, 0.7))
    cases = [
        *(layers.Activation(name, name=f"as_{name}") for name in names),
        *(layers.ReLU(negative_slope=slope, max_value=top, threshold=start) for slope, top, start in options),
        *(layers.LeakyReLU(0.1), layers.LeakyReLU(), layers.ELU(0.6), layers.PReLU(), layers.PReLU(shared_axes=[1])),
        *(layers.Softmax(axis) for axis in (-1, 1, [1, 2])),
        layers.Dense(3, activation=layers.LeakyReLU(0.2)),
        layers.Dense(3, activation=layers.PReLU()),
        layers.Activation(keras.ops.gelu if keras is keras3 else tf.nn.gelu),
        *([layers.ThresholdedReLU(0.4), layers.Activation(tf.nn.relu6)] if keras is tf_keras else []),
    ]
    check_layers(keras, tmp_path, cases, 3 * normal(2, 5, 6))


@in_both_versions
def test_dense_layers(keras, tmp_path):
    layers = keras.layers
    cases = [
        layers.Dense(5),
        layers.Dense(5, "tanh", use_bias=False),
        layers.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="de", activation="relu"),
        layers.EinsumDense("abc,cde->abde", (4, 2, 3), bias_axes="b"),
        layers.EinsumDense("...x,xy->...y", 7),
    ]
    if keras is keras3:
        cases += [layers.TernaryDense(5), layers.TernaryDense(5, threshold=0.3)]
        cases.append(layers.SpectralNormalization(layers.Dense(3)))
    check_layers(keras, tmp_path, cases, normal(2, 4, 6))


@in_both_versions
def test_embeddings(keras, tmp_path):
    def build(ids, as_floats):
        outputs = [keras.layers.Embedding(20, 3)(ids), keras.layers.Embedding(20, 3)(as_floats)]
        for options in [{}, {"tie_weights": False, "logit_soft_cap": 0.5}] if keras is keras3 else []:
            layer = keras.layers.ReversibleEmbedding(20, 3, **options)
            outputs.append(layer(layer(ids), reverse=True))
        return outputs

    check(keras, tmp_path, build, integers(20, 2, 5), integers(20, 2, 4).astype(np.float32), free=[1])


def check_in_format(keras, folder, make_layers, rank, data_format):
    """On a CPU, TensorFlow runs many layers channels last only. Their twins of that format give the expected values."""
    models = {}
    for layout in {"channels_last", data_format}:
        x = keras.Input(image(rank, layout).shape[1:])
        models[layout] = keras.Model(x, [layer(x) for layer in make_layers(keras, rank, layout)])
        randomise(models[layout])
    expected = predict(models["channels_last"], [image(rank)])
    if data_format == "channels_first":
        expected = [np.moveaxis(output, -1, 1) for output in expected]
    check_saved(models[data_format], folder, [image(rank, data_format)], expected)


def convolutions(keras, rank, data_format):
    def make(kind, *arguments, **options):
        return getattr(keras.layers, kind.format(rank))(*arguments, data_format=data_format, **options)

    cases = [make("Conv{}D", 3, (3, 1, 2)[:rank], strides=(1, 2, 3)[:rank], use_bias=False, activation="relu")]
    for padding, size, (strides, dilation) in itertools.product(("valid", "same"), (2, 3), ((1, 1), (2, 1), (1, 2))):
        options = {"padding": padding, "strides": strides, "dilation_rate": dilation}
        cases.append(make("Conv{}D", 3, size, **options))
        if rank < 3:
            cases.append(make("DepthwiseConv{}D", size, depth_multiplier=size - 1, **options))
            cases.append(make("SeparableConv{}D", 3, size, depth_multiplier=size - 1, **options))
    for padding, size, strides in itertools.product(("valid", "same"), (1, 3, 4), (1, 2, 3)):
        cases.append(make("Conv{}DTranspose", 3, size, strides=strides, padding=padding))
    for padding, size, extra in (("valid", 3, 0), ("valid", 3, 1), ("same", 3, 0), ("same", 3, 1), ("same", 4, 1)):
        cases.append(make("Conv{}DTranspose", 2, size, strides=2, padding=padding, output_padding=extra))
    cases.append(make("Conv{}D", 6, 3, groups=2))
    if rank == 1:
        cases.append(make("Conv{}D", 3, 3, padding="causal", dilation_rate=2))
    if keras is tf_keras and rank == 2:
        cases += [make("Conv{}DTranspose", 2, 3, dilation_rate=2, padding=padding) for padding in ("valid", "same")]
    return cases


@in_both_versions
@in_both_formats
@every_rank
def test_convolutions(keras, data_format, rank, tmp_path):
    check_in_format(keras, tmp_path, convolutions, rank, data_format)


@in_both_versions
def test_images_of_any_size(keras, tmp_path):
    layers = keras.layers
    cases = [
        *(layers.Conv2D(3, 3, 2, "same"), layers.Conv2DTranspose(3, 3, 2, "same"), layers.MaxPooling2D(3, 2, "same")),
        *(layers.UpSampling2D(interpolation="bilinear"), layers.Cropping2D(1), layers.ZeroPadding2D(1)),
        *(layers.Reshape((-1, 4)), layers.Resizing(5, 6, crop_to_aspect_ratio=True), layers.CenterCrop(4, 5)),
    ]
    check_layers(keras, tmp_path, cases, image(2), free=[1, 2])


@in_both_formats
@pytest.mark.parametrize("rank", [1, 2])
def test_locally_connected_layers(data_format, rank, tmp_path):
    kind = getattr(tf_keras.layers, f"LocallyConnected{rank}D")
    options = [(1, "valid"), (2, "valid"), (2, "same"), (3, "valid"), (3, "same")]
    cases = [
        kind(3, (3, 2)[:rank], (2, 1)[:rank], padding, data_format, "tanh", implementation=implementation)
        for implementation, padding in options
    ]
    check_layers(tf_keras, tmp_path, cases, image(rank, data_format))


def pools(keras, rank, data_format):
    def make(kind, *arguments, **options):
        return getattr(keras.layers, f"{kind}Pooling{rank}D")(*arguments, data_format=data_format, **options)

    cases = []
    for kind in ("Max", "Average"):
        options = itertools.product((2, (3, 2, 1)[:rank]), (None, 1, 2), ("valid", "same"))
        cases += [make(kind, *option) for option in options]
        cases += [make(f"Global{kind}", keepdims=keeps) for keeps in (False, True)]
        cases += [make(f"Adaptive{kind}", size) for size in (1, (4, 3, 2)[:rank]) if keras is keras3]
    return cases


@in_both_versions
@in_both_formats
@every_rank
def test_pooling(keras, data_format, rank, tmp_path):
    check_in_format(keras, tmp_path, pools, rank, data_format)


@in_both_versions
@in_both_formats
@every_rank
def test_padding_cropping_and_up_sampling(keras, data_format, rank, tmp_path):
    layout = {"data_format": data_format} if rank > 1 else {}
    margins = [1, (2, 1, 0)[: max(rank, 2)], *([((1, 2), (0, 3), (2, 0))[:rank]] if rank > 1 else [])]
    cases = [
        *(getattr(keras.layers, f"ZeroPadding{rank}D")(margin, **layout) for margin in margins),
        *(getattr(keras.layers, f"Cropping{rank}D")(margin, **layout) for margin in margins),
        getattr(keras.layers, f"UpSampling{rank}D")((3, 2, 1)[:rank] if rank > 1 else 3, **layout),
        keras.layers.Flatten(data_format),
    ]
    for method in ("bilinear", "bicubic", "lanczos3", "lanczos5") if rank == 2 else ():
        cases.append(keras.layers.UpSampling2D((2, 3), data_format, method))
    check_layers(keras, tmp_path, cases, image(rank, data_format))


@in_both_versions
def test_reshaping(keras, tmp_path):
    layers = keras.layers

    def build(x):
        repeated = layers.RepeatVector(3)(layers.Flatten()(x))
        return [layers.Reshape((2, -1, 3))(x), layers.Permute((3, 1, 2))(x), layers.Identity()(x), repeated]

    check(keras, tmp_path, build, image(2))


@in_both_versions
def test_normalization(keras, tmp_path):
    layers = keras.layers
    affine = [{}, {"center": False}, {"scale": False}, {"center": False, "scale": False, "epsilon": 0.1}]
    cases = [
        *(layers.BatchNormalization(axis, **options) for axis in (-1, 1) for options in affine),
        *(layers.LayerNormalization(axis, **options) for axis in (-1, 1, [1, 3], [2, 3]) for options in affine),
        *(layers.GroupNormalization(groups, **options) for groups in (1, 2, -1) for options in affine),
        layers.GroupNormalization(3, axis=1),
        layers.BatchNormalization(renorm=True),
        *(layers.UnitNormalization(axis) for axis in (-1, [1, 2])),
        *(layers.Normalization(axis) for axis in (-1, None, (1, 3))),
        layers.Normalization(mean=[1.0, 2, 3, 4], variance=[1.0, 0.5, 2, 3]),
        layers.Normalization(mean=1.0, variance=3.0, invert=True),
        *(layers.Rescaling(0.3, -1), layers.Rescaling([1.0, 2, 3, 4])),
    ]
    if keras is keras3:
        cases += [layers.RMSNormalization(), layers.RMSNormalization([2, 3])]
        cases.append(layers.LayerNormalization(rms_scaling=True))
    else:
        cases.append(layers.BatchNormalization([1, 3]))
    check_layers(keras, tmp_path, cases, image(2))


@in_both_versions
def test_batch_norm_that_is_told_to_train_uses_the_batch(keras, tmp_path):
    check(keras, tmp_path, lambda x: keras.layers.BatchNormalization()(x, training=True), image(2))


@in_both_versions
def test_merging(keras, tmp_path):
    layers = keras.layers

    def build(x, y, row):
        kinds = (layers.Add, layers.Multiply, layers.Average, layers.Maximum, layers.Minimum)
        return [
            *(kind()(inputs) for kind in kinds for inputs in ([x, y, x], [x, row])),
            layers.Subtract()([x, y]),
            *(layers.Concatenate(axis)([x, y]) for axis in (-1, 1)),
            *(layers.Dot(axes, normalize=True)([x, y]) for axes in (-1, 1)),
            *(layers.Dot(1)([row, row]), layers.Dot((2, 1))([x, row]), layers.Dot((1, 2))([row, y])),
        ]

    check(keras, tmp_path, build, normal(2, 3, 4), normal(2, 3, 4)[::-1].copy(), normal(2, 4))


@in_both_versions
def test_training_only_layers_change_nothing(keras, tmp_path):
    layers = keras.layers
    with_factor = ["Contrast", "Rotation", "Zoom"]
    if keras is not keras3:
        with_factor += ["Brightness", "Height", "Width"]
    cases = [
        *(kind(0.5) for kind in (layers.Dropout, layers.SpatialDropout2D, layers.AlphaDropout)),
        *(layers.GaussianDropout(0.5), layers.GaussianNoise(0.5), layers.ActivityRegularization(0.1)),
        *(getattr(layers, f"Random{name}")(0.3) for name in with_factor),
        *(layers.RandomFlip(), layers.RandomTranslation(0.2, 0.2)),
    ]
    check_layers(keras, tmp_path, cases, abs(normal(2, 9, 8, 3)))


def test_newer_augmentations_change_nothing(tmp_path):
    with_factor = [
        "Brightness",
        "ColorDegeneration",
        "Erasing",
        "Grayscale",
        "Hue",
        "Invert",
        "Saturation",
        "Sharpness",
    ]
    plain = "AugMix CutMix MixUp RandAugment RandomColorJitter RandomGaussianBlur RandomPerspective"
    cases = [getattr(keras3.layers, f"Random{name}")(0.3) for name in with_factor]
    cases += [getattr(keras3.layers, name)() for name in [*plain.split(), "RandomShear", "Solarization"]]
    # Keras itself fails to write RandomBrightness as .h5.
    check_layers(keras3, tmp_path, cases, abs(normal(2, 9, 8, 3)), forms=["keras"])


@in_both_versions
def test_resizing_and_cropping(keras, tmp_path):
    layers = keras.layers
    methods = ["nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"]
    methods += ["area", "gaussian", "mitchellcubic"] if keras is tf_keras else []
    cases = [
        *(layers.Resizing(*size, method) for method in methods for size in ((5, 4), (13, 11))),
        *(layers.Resizing(*size, crop_to_aspect_ratio=True) for size in ((3, 7), (7, 3))),
        *(layers.CenterCrop(*size) for size in ((4, 5), (12, 6))),
    ]
    if keras is keras3:
        cases += [layers.Resizing(4, 3, method, antialias=True) for method in methods]
        cases += [layers.Resizing(*size, pad_to_aspect_ratio=True, fill_value=2.0) for size in ((3, 7), (7, 3))]
        cases.append(layers.Resizing(5, 6, data_format="channels_first"))
        cases.append(layers.Pipeline([layers.Rescaling(2.0), layers.CenterCrop(3, 3)]))
    else:
        cases.append(layers.RandomCrop(4, 6))
    check_layers(keras, tmp_path, cases, image(2))


def test_contrast(tmp_path):
    layers = keras3.layers
    cases = [
        layers.AutoContrast(),
        layers.AutoContrast((0, 300)),
        layers.ContrastLimitedAdaptiveHistogramEqualization(tile_grid_size=(3, 4)),
        layers.ContrastLimitedAdaptiveHistogramEqualization(clip_limit=0, tile_grid_size=(2, 2)),
    ]
    check_layers(keras3, tmp_path, cases, integers(200, 2, 17, 14, 3).astype(np.float32))


@in_both_versions
def test_categories(keras, tmp_path):
    layers, words = keras.layers, [7, 2, 11, 5, 3]

    def build(ids, column, x):
        adapted = [layers.IntegerLookup(), layers.IntegerLookup(mask_token=0, output_mode="tf_idf")]
        for layer in adapted:
            layer.adapt(np.array([[5, 7, 3], [2, 7, 1]]))
        return [
            *(layers.CategoryEncoding(12, mode)(ids) for mode in ("multi_hot", "count")),
            layers.CategoryEncoding(12, "count")(ids, count_weights=x),
            layers.CategoryEncoding(12, "one_hot")(column),
            *(layers.Discretization([-1.0, 0, 0.5], output_mode=mode)(x) for mode in ("int", "count")),
            *(layers.IntegerLookup(vocabulary=words, num_oov_indices=count)(ids) for count in (1, 3)),
            *(layers.IntegerLookup(vocabulary=words, mask_token=4, invert=invert)(ids) for invert in (False, True)),
            layers.IntegerLookup(vocabulary=words, mask_token=4, output_mode="multi_hot")(ids),
            layers.IntegerLookup(vocabulary=list(range(11, -1, -1)), num_oov_indices=0)(ids),
            *(layer(ids) for layer in adapted),
        ]

    check(keras, tmp_path, build, integers(12, 3, 8), integers(12, 3, 1), normal(3, 8), forms=["keras"])


def test_mel_spectrograms(tmp_path):
    options = [{}, {"sequence_length": 21, "window": "hamming", "power_to_db": False, "mag_exp": 1.0}]
    cases = [keras3.layers.MelSpectrogram(32, 8, num_mel_bins=6, **option) for option in options]
    check_layers(keras3, tmp_path, cases, normal(2, 100), tolerance=1e-4)


@in_both_formats
def test_short_time_fourier_transforms(data_format, tmp_path):
    modes = ("log", "magnitude", "psd", "real", "imag", "angle", "stft")
    options = [*({"mode": mode} for mode in modes), {"expand_dims": True}, {"padding": "same", "frame_step": 3}]
    cases = [
        keras3.layers.STFTSpectrogram(frame_length=4, window=None, data_format=data_format, **option)
        for option in options
    ]
    check_layers(keras3, tmp_path, cases, image(1, data_format))
