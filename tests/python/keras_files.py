"""The Keras files of fixtures/keras.zip, and ways to alter them."""

import io
import json
import zipfile
from collections.abc import Callable

import numpy as np

from support import FIXTURES


def fixture(name: str) -> bytes:
    with zipfile.ZipFile(FIXTURES / "keras.zip") as archive:
        return archive.read(name)


def example(name: str) -> list[np.ndarray]:
    """The input, and then the outputs that Keras gave."""
    with np.load(io.BytesIO(fixture(f"{name}.npz"))) as arrays:
        return list(arrays.values())


def members(name: str = "sequences.keras") -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(fixture(name))) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def zipped(files: dict[str, bytes], compression: int = zipfile.ZIP_STORED) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def edited(change: Callable[[dict[str, dict]], object]) -> bytes:
    """sequences.keras, after `change` has been at the descriptions of its layers, by name."""
    files = members()
    description = json.loads(files["config.json"])
    change({layer["name"]: layer for layer in description["config"]["layers"]})
    return zipped(files | {"config.json": json.dumps(description).encode()})
