"""The HDF5 library runs in a process of its own, and whatever happens there reaches the user as an error."""

import contextlib
import os
import random
import re
import shutil
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import stretto
from keras_files import example, fixture
from support import command, in_fresh_process

READER = "stretto-hdf5-reader"
STORED_ARRAY, END = 2, 5


def assert_runs(name: str = "images.h5") -> None:
    x, expected = example(name)
    np.testing.assert_allclose(stretto.load(fixture(name), threads=1)(x), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["compressed.h5", "big-endian.h5", "cycle.h5"])
def test_reads_whatever_the_file_holds_itself(name):
    assert_runs(name)


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "another file") for name in ("external-link.h5", "external-storage.h5", "virtual.h5")),
        ("plugin.h5", "filter"),
        ("huge.h5", "impossible size"),
    ],
)
def test_opens_no_other_file(name, message):
    Path("cycle.h5").write_bytes(fixture("cycle.h5"))  # The file that they refer to.
    with pytest.raises(stretto.Error, match=message):
        stretto.load(fixture(name))


def test_a_file_that_is_cut_short():
    for size in (8, 100, 3000):
        with pytest.raises(stretto.Error, match="HDF5 file is damaged"):
            stretto.load(fixture("images.h5")[:size])


def test_no_damage_ends_the_process():
    rng, original = random.Random(0), fixture("compressed.h5")
    in_use = [i for i, byte in enumerate(original) if byte and i >= 8]
    for _ in range(100):
        damaged = bytearray(original)
        for place in rng.sample(in_use, 3):
            damaged[place] = rng.randrange(256)
        with contextlib.suppress(stretto.Error):
            stretto.load(bytes(damaged), threads=1)


def test_threads_load_at_once():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_runs, ["images.h5", "sequences.keras"] * 4))


def load_in_an_unhelpful_host() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.close(0)
    os.close(1)
    assert_runs()


def test_a_host_may_ignore_its_children_and_close_its_streams():
    in_fresh_process(load_in_an_unhelpful_host)


@pytest.fixture
def reader(workspace, monkeypatch) -> Path:
    """Where the command, which now uses a copy of the library, looks for the reader."""
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    shutil.copy(next(path for path in mapped if Path(path).name.startswith("libstretto.so")), "libstretto.so.0")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(workspace))
    Path("model.h5").write_bytes(fixture("images.h5"))
    return workspace / READER


def numbers(*values: int) -> bytes:
    return struct.pack(f"{len(values)}Q", *values)


def test_a_missing_reader(reader):
    assert "Keras files need the HDF5 reader" in command("run", "model.h5", status=1)


@pytest.mark.parametrize(
    ("script", "answer", "message"),
    [
        ("ulimit -c 0; kill -SEGV $$", b"", "crashed"),
        ("exit 0", b"", "without an answer"),
        ("cat answer", b"nonsense", "did not finish"),
        ("cat answer", numbers(STORED_ARRAY, 1 << 62), "did not finish"),
        ("cat answer", numbers(STORED_ARRAY, 0, 99, 0, 0, END), "did not finish"),
        ("cat answer", numbers(STORED_ARRAY, 0, 0, 1, 4, 1 << 40, END), "past the end"),
        ("cat answer", numbers(STORED_ARRAY, 0, 0, 2, 1 << 40, 1 << 40, 0, END), "too large|overflow"),
    ],
)
def test_a_reader_that_goes_wrong(reader, script, answer, message):
    Path("answer").write_bytes(answer)
    reader.write_text(f"#!/bin/sh\n{script}\n")
    reader.chmod(0o755)
    assert re.search(message, command("run", "model.h5", status=1))
