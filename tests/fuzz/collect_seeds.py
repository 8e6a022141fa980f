"""A pytest plugin that keeps the small models which the tests load, with their first inputs, as seeds for the fuzzers.

STRETTO_FUZZ_SEEDS names the folder, which gets one folder for each target. bundle.h describes a seed.
"""

import contextlib
import hashlib
import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import stretto

LARGEST = 40_000
Bundle = dict[str, bytes]


def keep(target: str, bundle: Bundle) -> None:
    seed = b"".join(f"\n==> {name} <==\n".encode() + content for name, content in bundle.items())
    if len(seed) <= LARGEST:
        # The inputs are no part of the name, so a seed with them replaces the one without.
        name = hashlib.sha1(b"".join(content for name, content in bundle.items() if name != "example.npz")).hexdigest()
        folder = Path(os.environ["STRETTO_FUZZ_SEEDS"], target)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(seed)


def read(source) -> bytes:
    """What is too large comes out empty."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source) if len(source) <= LARGEST else b""
    return Path(source).read_bytes() if Path(source).is_file() and Path(source).stat().st_size <= LARGEST else b""


def seeds_of(source, options: dict, kind: str) -> Iterator[tuple[str, Bundle]]:
    if kind == "paddle" and isinstance(source, str | os.PathLike) and not Path(source).is_file():
        files = Path(source).iterdir() if Path(source).is_dir() else Path(source).parent.glob(f"{Path(source).name}.*")
        source = next((file for file in files if file.suffix in (".json", ".pdmodel")), source)
    content = read(source)
    if options.get("ranges") and content:
        yield "ranges", {"model": content, "ranges": read(options["ranges"])}
    elif content.startswith(b"\x89STRETTO"):
        yield "engine_file", {"model": content}
    elif content.startswith(b"PK") and zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}
        yield "zip", {"model": content}
        has_code = any(name.endswith(".py") for name in members)
        for target in ["keras"] if "config.json" in members else ["pickle", "torchscript"] if has_code else ["pt2"]:
            yield target, members
    elif kind == "paddle" and content:
        params = options.get("params") or (b"" if isinstance(source, bytes) else Path(source).with_suffix(".pdiparams"))
        target, program = ("paddle_json", "m.json") if content.startswith(b"{") else ("paddle_legacy", "m.pdmodel")
        yield target, {program: content, "m.pdiparams": read(params)}
    elif kind in ("onnx", "graphdef") and content:
        yield kind, {"model": content}
    elif isinstance(source, str | os.PathLike) and Path(source, "saved_model.pb").exists():
        files = {str(file.relative_to(source)): read(file) for file in Path(source).rglob("*") if file.is_file()}
        if all(files.values()):
            yield from (("saved_model", files), ("checkpoint", files))


def as_npz(arrays: list) -> bytes:
    file = io.BytesIO()
    np.savez(file, *arrays)
    return file.getvalue()


def pytest_configure():
    real_load, real_run = stretto.load, stretto.Engine._run

    def load(source, *arguments, **options):
        engine = real_load(source, *arguments, **options)
        with contextlib.suppress(zipfile.BadZipFile, NotImplementedError, RuntimeError):  # damage that Stretto allows
            engine.seeds = list(seeds_of(source, options, engine.metadata.get("format", "")))
            for seed in engine.seeds:
                keep(*seed)
        return engine

    def run(engine, names, values, timeout):
        results = real_run(engine, names, values, timeout)
        in_order = names is None or names == [port.name for port in engine.inputs]
        seeds = vars(engine).pop("seeds", [])
        if seeds and in_order and all(isinstance(value, tuple) and value[1].nbytes < LARGEST for value in values):
            for target, bundle in seeds:
                keep(target, bundle | {"example.npz": as_npz([array for _, array in values])})
        return results

    stretto.load, stretto.Engine._run = load, run
    for array in (np.arange(6, dtype=">i4").reshape(2, 3).T, np.ones((2, 0)), np.float16(1), np.ones(3, bool)):
        file = io.BytesIO()
        np.save(file, array)
        keep("arrays", {"array": file.getvalue()})
        keep("arrays", {"array": as_npz([array, array])})
    keep("arrays", {"array": b"\x08\x02\x10\x01\x4a\x08" + bytes(8)})  # ONNX's tensor of two floats
