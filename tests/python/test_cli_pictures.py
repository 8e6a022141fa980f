"""How `stretto run` turns a picture into an input. The expected pixels are Pillow's."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from support import FIXTURES, assert_same, command, identity, run_outputs, save_model

pytestmark = pytest.mark.usefixtures("workspace")

with np.load(FIXTURES / "pictures.npz") as archive:
    EXPECTED = dict(archive)
RGB = EXPECTED["rgb.png"]
GREY = RGB @ [0.299, 0.587, 0.114]


def as_input(name, dtype, sizes, *options):
    return run_outputs(save_model(identity(dtype, sizes)), FIXTURES / name, *options)["y"]


def assert_close(actual, expected):
    np.testing.assert_allclose(
        actual.astype(np.float64), expected.astype(np.float64), rtol=1e-6, atol=1e-6, strict=True
    )


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith((".png", ".jpg"))])
def test_every_kind_of_picture_decodes(name):
    assert_same(as_input(name, "uint8", "h, w, 3"), EXPECTED[name])


def png_chunk(kind, content):
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def test_a_png_is_turned_upright():
    whole = (FIXTURES / "rgb.png").read_bytes()
    turn_clockwise = b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 6, 0, 0)
    Path("turned.png").write_bytes(whole[:33] + png_chunk(b"eXIf", turn_clockwise) + whole[33:])
    assert_same(run_outputs(save_model(identity("uint8", "h, w, 3")), "turned.png")["y"], np.rot90(RGB, -1))


def test_sixteen_bits_keep_their_precision():
    assert_close(as_input("sixteen-bit.png", "float32", "1, h, w"), np.array([[[0, 1, 0x1234, 0xFFFF]]]) / 0xFFFF)


@pytest.mark.parametrize(("width", "height"), [(5, 4), (31, 20)])
def test_resizing_is_antialiased(width, height):
    assert_close(as_input("rgb.png", "float32", f"{height}, {width}, 3"), EXPECTED[f"{width}x{height}"] / 255)


def test_shape_option_sets_the_size():
    assert_close(as_input("rgb.png", "float32", "h, w, 3", "--shape", "x=4x5x3"), EXPECTED["5x4"] / 255)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ("n, 3, h, w", RGB.transpose(2, 0, 1)[None]),
        ("n, h, w, 3", RGB[None]),
        ("2, 9, 14, 3", np.stack([RGB, RGB])),
        ("3, h, w", RGB.transpose(2, 0, 1)),
        ("1, 1, h, w", GREY[None, None]),
        ("1, h, w, 1", GREY[None, ..., None]),
        ("n, 9, 14", GREY[None]),
    ],
)
def test_the_input_decides_the_layout(sizes, expected):
    assert_close(as_input("rgb.png", "float32", sizes), expected / 255)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225",
            (RGB / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ),
        ("--mean 127 --std 128", (RGB - 127.0) / 128),
        ("--bgr --mean 104,117,123", RGB[..., ::-1] - np.array([104, 117, 123])),
        ("--pixel-range 255", RGB),
        ("--pixel-range 1 --mean 0.5 --std 2", (RGB / 255 - 0.5) / 2),
    ],
)
def test_mean_and_deviation_are_in_their_own_unit(options, expected):
    assert_close(as_input("rgb.png", "float32", "h, w, 3", *options.split()), expected)


def test_the_steps_are_reported():
    output = command("run", save_model(identity("float32", "3, 4, 5")), FIXTURES / "rgb.png", "--std", "128", "--bgr")
    assert "(14x9 resized to 5x4, BGR in 0..255, over 128)" in output


@pytest.mark.parametrize(
    ("dtype", "sizes", "options", "status", "cause"),
    [
        ("float32", "h, w, 3", "--mean 127 --std 0.0078", 2, "--pixel-range"),
        ("float32", "h, w, 3", "--mean 1,2", 2, "--mean has 2 values"),
        ("float32", "h, w, 3", "--std 0", 2, "--std must be above 0"),
        ("uint8", "h, w, 3", "--mean 127", 2, "takes pixels as they are"),
        ("float32", "1, 128", "", 1, "not a picture"),
        ("float32", "1, 4, 8, 8", "", 1, "not a picture"),
        ("bool", "h, w, 3", "", 1, "cannot hold pixels"),
    ],
)
def test_what_would_be_nonsense_is_refused(dtype, sizes, options, status, cause):
    model = save_model(identity(dtype, sizes))
    assert cause in command("run", model, FIXTURES / "rgb.png", *options.split(), status=status)


def test_a_resize_whose_size_overflows_is_refused():
    header = png_chunk(b"IHDR", struct.pack(">IIB4x", 1, 2**19, 8))
    pixels = png_chunk(b"IDAT", zlib.compress(bytes(2 * 2**19)))
    Path("tall.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + png_chunk(b"IEND", b""))
    assert "impossible" in command("run", save_model(identity("uint8", f"1, {2**45}, 3")), "tall.png", status=1)


def vast_png():
    whole = (FIXTURES / "rgb.png").read_bytes()
    return whole[:8] + png_chunk(b"IHDR", (500_000).to_bytes(4) * 2 + whole[24:29]) + whole[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param((FIXTURES / "rgb.png").read_bytes()[:200], "cut short", id="cut png"),
        pytest.param((FIXTURES / "rgb.jpg").read_bytes()[:-40], "Premature end", id="cut jpeg"),
        pytest.param((FIXTURES / "cmyk.jpg").read_bytes(), "CMYK", id="cmyk"),
        pytest.param(vast_png(), "500000x500000 pixels", id="vast"),
    ],
)
def test_a_picture_that_cannot_be_read(content, cause):
    Path("picture").write_bytes(content)
    assert cause in command("run", save_model(identity("float32", "h, w, 3")), "picture", status=1)
