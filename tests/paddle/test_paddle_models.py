"""Whole networks, built and exported with Paddle, agree with Paddle Inference at two sizes."""

import numpy as np
import paddle
import pytest

import architectures
import stretto
from architectures import seeded
from paddle_support import (
    assert_agrees,
    assert_same_detections,
    compare_saved,
    export,
    integers,
    needs_paddle_2,
    normal,
    operators,
    predictor,
    uniform,
)

IMAGE = [None, 3, None, None]


def assert_depends_on_input(engine: stretto.Engine, *shape: int) -> None:
    first, second = engine(normal(*shape)), engine(normal(*shape))
    assert np.abs(first - second).max() > 1e-2 * np.abs(first).max()


@pytest.mark.parametrize("name", ["yolov3", "ppyolo", "picodet"])
def test_detectors(name):
    network = architectures.PicoDet() if name == "picodet" else architectures.Yolo(name == "ppyolo")
    prefix = export(seeded(network), IMAGE, *[[None, 2]] * (1 if name == "picodet" else 2))
    engine, reference = stretto.load(prefix, threads=1), predictor(prefix)
    for batch, height, width in [(1, 64, 64), (2, 96, 128)]:
        arrays = [normal(batch, 3, height, width), np.float32([[height, width]] * batch), uniform(batch, 2, low=0.4)]
        arrays = arrays[::2] if name == "picodet" else arrays
        feeds = {f"x{i}": array for i, array in enumerate(arrays)}
        (rows, counts), (expected_rows, expected_counts) = engine.run(feeds).values(), reference(feeds)
        assert len(np.unique(expected_rows[:, 1])) >= 10
        assert_agrees([counts], [expected_counts])
        assert_same_detections(rows, expected_rows)


@pytest.mark.parametrize(("name", "sizes"), [("Segmenter", [(64, 96), (32, 160)]), ("Crnn", [(16, 40), (16, 101)])])
def test_networks_on_images(name, sizes):
    prefix = export(seeded(getattr(architectures, name)()), [None, 3, 16 if name == "Crnn" else None, None])
    engine = compare_saved(prefix, [normal(1, 3, *sizes[0])], [normal(2, 3, *sizes[1])])
    assert_depends_on_input(engine, 1, 3, *sizes[0])


def test_table_reader():
    network = seeded(architectures.TableReader())
    engine = stretto.load(export(network, IMAGE), threads=1)
    for image in [normal(1, 3, 16, 24), 4 * normal(1, 3, 8, 8), 4 * normal(3, 3, 20, 12)]:
        assert_agrees([engine(image)], [network(paddle.to_tensor(image)).numpy()], 1e-4)
    assert operators(engine)["loop"] == 1


def test_ernie():
    prefix = export(seeded(architectures.Ernie()), ([None, None], "int64"), ([None, None], "int64"))
    engine = compare_saved(prefix, *([integers(50, *shape), integers(2, *shape)] for shape in [(1, 9), (3, 31)]))
    assert operators(engine)["attention"] == 2


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "shufflenet_v2_x0_25", "squeezenet1_1"])
def test_classifiers(name):
    network = seeded(getattr(paddle.vision.models, name)(num_classes=10), 2.2 if "mobilenet" in name else 1.5)
    is_fixed = "shufflenet" in name  # Its code takes the image's sides as numbers.
    prefix = export(network, [None, 3, 64, 64] if is_fixed else IMAGE)
    second = normal(2, 3, 64, 64) if is_fixed else normal(2, 3, 75, 50)
    assert_depends_on_input(compare_saved(prefix, [normal(1, 3, 64, 64)], [second]), 1, 3, 64, 64)


class Averager(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("average", paddle.zeros([3]))

    def forward(self, x):
        paddle.assign(self.average * 0.5 + x, self.average)
        return self.average * 2


@needs_paddle_2
def test_a_buffer_that_a_run_assigns_is_state():
    """Paddle 3 leaves the assignment out of the program that it saves."""
    network = Averager()
    engine = stretto.load(export(Averager(), [3]))
    for x in normal(3, 3):
        assert_agrees([engine(x)], [network(paddle.to_tensor(x)).numpy()])
