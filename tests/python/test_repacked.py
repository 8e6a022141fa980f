"""A model that was unzipped and zipped again gives the same results."""

import io
import zipfile

import numpy as np
import pytest

import keras_files
import stretto
from keras_files import zipped
from support import FIXTURES, assert_same

APPLE_DOUBLE = b"\0\5\26\7" + bytes(22)


def torchscript():
    with np.load(FIXTURES / "torchscript-smoother.npz") as arrays:
        return (FIXTURES / "torchscript-smoother.pt").read_bytes(), arrays["inputs"][0]


def exported():
    return (FIXTURES / "exported.pt2").read_bytes(), np.float32([[1, -2, 3], [-4, 5, -6]])


def keras():
    return keras_files.fixture("sequences.keras"), keras_files.example("sequences.keras")[0]


def deflated(files):
    return zipped(files, zipfile.ZIP_DEFLATED)


def reordered(files):
    return zipped(dict(reversed(files.items())))


def with_folder_entries(files):
    folders = {name[: end + 1] for name in files for end, letter in enumerate(name) if letter == "/"}
    return zipped(dict.fromkeys(sorted(folders | {"assets/"}), b"") | files)


def in_a_top_folder(files):
    return with_folder_entries({f"my model/{name}": content for name, content in files.items()})


def by_the_finder(files):
    """The litter comes first, and has the real files' names at its ends."""
    files = {f"my model/{name}": content for name, content in files.items()}
    litter = {"__MACOSX/{}/._{}".format(*name.rsplit("/", 1)): APPLE_DOUBLE for name in files}
    return deflated({"__MACOSX/": b"", "my model/.DS_Store": b"\0\0\0\1Bud1"} | litter | files)


@pytest.mark.parametrize("model", [torchscript, exported, keras])
@pytest.mark.parametrize("repack", [deflated, reordered, with_folder_entries, in_a_top_folder, by_the_finder])
def test_results_are_the_originals(model, repack):
    content, x = model()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    original, repacked = stretto.load(content), stretto.load(repack(files))
    feeds = {original.inputs[0].name: x}
    for actual, expected in zip(repacked.run(feeds).values(), original.run(feeds).values(), strict=True):
        assert_same(actual, expected)


def test_unpacked_into_a_folder_that_is_named_with_a_trailing_slash(tmp_path):
    content, x = keras()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(tmp_path)
    assert_same(stretto.load(f"{tmp_path}/")(x), stretto.load(content)(x))
