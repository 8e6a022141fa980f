"""Runs the Python examples that need only Pillow. CTest, tests/frameworks and tests/ray run the others."""

import runpy
import sys

import numpy as np
import pytest
from PIL import Image

import stretto
from support import DEMO

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name: str, *arguments) -> list[list[str]]:
        """The words of each line that it prints."""
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(DEMO.parent / name), run_name="__main__")
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    return run


def assert_sees_the_star(example, model) -> None:
    (share, label), _, _ = example("classify.py", model, DEMO / "star.png", DEMO / "labels.txt")
    assert (label, float(share.removesuffix("%")) > 90) == ("star", True)


def test_classify(example):
    assert_sees_the_star(example, DEMO / "shapes.onnx")


def test_detect(example, corpus):
    photo = corpus / "photos" / "astronaut.png"
    ((_, *corners),) = example("detect.py", corpus / "onnx/ultraface/version-RFB-320.onnx", photo, "boxes.png")
    face = np.array([0.3508, 0.1201, 0.5233, 0.3395]) * 512  # where ONNX Runtime finds it
    np.testing.assert_allclose(np.int64(corners), face, atol=4)
    rows, columns = (np.asarray(Image.open("boxes.png")) != np.asarray(Image.open(photo))).any(axis=2).nonzero()
    np.testing.assert_allclose([columns.min(), rows.min(), columns.max(), rows.max()], face, atol=4)


def test_quantize(example):
    pictures = [f"{angle}.png" for angle in (90, 180, 270)]
    for name in pictures:
        Image.open(DEMO / "star.png").rotate(int(name.removesuffix(".png"))).save(name)
    example("quantize.py", DEMO / "shapes.onnx", "int8.stretto", *pictures)
    assert "quantized_conv" in stretto.load("int8.stretto").summary()
    assert_sees_the_star(example, "int8.stretto")
