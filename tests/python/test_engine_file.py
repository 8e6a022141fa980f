"""An engine file gives what its model gave, wherever it is opened, and is never half written or wrongly read."""

import contextlib
import ctypes
import json
import os
import platform
import re
import resource
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import paddle_corpus
import stretto
from bench import paddle_models
from bench.suite import relative_error
from support import (
    COMMAND,
    DEMO,
    FIXTURES,
    SUM_AND_DIFFERENCE,
    assert_same,
    command,
    in_fresh_process,
    logged,
    model_bytes,
    report,
    run_outputs,
)
from test_corpus import CASES, assert_agrees, positional_arrays

pytestmark = pytest.mark.usefixtures("workspace")

SCRIPTS = Path(__file__).parents[1] / "api" / "fixtures"  # make_torchscript.py there shows what each does
VERSION_1 = (FIXTURES / "version-1.stretto").read_bytes()
SIGNAL = np.float32([[[1, 2, -3, 1, 4, 4, 9]], [[0, 5, 2, 1, -1, -1, 9]]])
IMAGE = np.random.default_rng(0).random((2, 3, 32, 32), np.float32)
HEADER_SIZE = 64


def reopened(engine: stretto.Engine, **options) -> stretto.Engine:
    engine.save("model.stretto")
    return stretto.load("model.stretto", **options)


def sealed(content: bytes) -> bytes:
    """With the checksum that the documented format asks for."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    return content[:8] + struct.pack("<Q", xxh3(content[16:], len(content) - 16)) + content[16:]


def assert_runs_as_version_1(engine: stretto.Engine) -> None:
    even, odd = SIGNAL[..., 0:-1:2], SIGNAL[..., 1::2]
    sums = np.concatenate([even + odd, even - odd], axis=1)
    for negate, sign in ((True, -1), (False, 1)):
        y, positive = engine(SIGNAL, negate)
        np.testing.assert_allclose(y, sign * sums / (1 + np.exp(-sums)), rtol=1e-5)
        assert_same(positive, np.array(np.nonzero(sums > 0)))


@pytest.mark.parametrize("options", [{}, {"disabled_rules": ["all"]}, {"backend": "reference"}])
def test_version_1_opens(options):
    engine = stretto.load(FIXTURES / "version-1.stretto", **options)
    assert list(map(str, engine.inputs)) == ["x: float32 [n, 1, length]", "negate: bool []"]
    assert engine.metadata["author"] == "the tests"
    assert_runs_as_version_1(engine)
    assert_runs_as_version_1(reopened(engine))


def test_saving_keeps_the_description_the_layers_and_the_bits():
    for disabled in (None, ["fuse-attention"]):  # With another choice of rules, the passes run again.
        engine = stretto.load(DEMO / "shapes.onnx")
        expected = engine(IMAGE)  # Without a run, saving would pack the weights for other sizes too.
        again = reopened(engine, disabled_rules=disabled)
        assert_same(again(IMAGE), expected)
        assert again.summary() == engine.summary()
        layers = [
            [node["name"] for node in e.profile({"image": IMAGE}, 1, as_dict=True)["nodes"]] for e in (again, engine)
        ]
        assert layers[0] == layers[1]


def test_the_fused_graph_serves_only_the_version_and_options_that_made_it():
    stretto.load(VERSION_1).save("model.stretto")
    content = Path("model.stretto").read_bytes()
    version = stretto.__version__.encode()
    other_version = sealed(content.replace(b"Stretto " + version, b"Stretto " + b"9" * len(version)))
    for model, options, used in (
        (content, {}, True),
        (other_version, {}, False),
        (content, {"backend": "reference"}, False),
    ):
        with logged("info") as messages:
            assert_runs_as_version_1(stretto.load(model, **options))
        assert any("has the fused graph" in text for _, text in messages) == used


@pytest.mark.parametrize("rows", ["2", "n"])
def test_packed_weights_serve_only_the_build_and_instruction_set_that_made_them(rows, monkeypatch):
    weights = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    x = np.ones((2, 64), np.float32)
    graph = f"(float[{rows}, 64] x) => (float[{rows}, 64] y) {{ y = Gemm<transB = 1>(x, w) }}"
    monkeypatch.delenv("STRETTO_ISA", raising=False)
    stretto.load(model_bytes(graph, w=weights)).save("model.stretto")
    # The packed form comes last, so that only an engine which uses it sees this change.
    marked = Path("model.stretto").read_bytes()[:-4] + np.float32(0).tobytes()
    expected = x @ weights.T
    assert (stretto.load(sealed(marked))(x) != expected).sum() == len(x)

    (build,) = re.findall(rb"[0-9a-f]{40}", marked)
    assert_same(stretto.load(sealed(marked.replace(build, b"0" * len(build))))(x), expected)
    if platform.machine() == "x86_64":
        monkeypatch.setenv("STRETTO_ISA", "baseline")
        assert_same(stretto.load(sealed(marked))(x), expected)


def test_a_fused_graph_that_cannot_be_read_is_rebuilt():
    stretto.load(VERSION_1).save("model.stretto")
    with logged("warning") as messages:
        assert_runs_as_version_1(stretto.load(sealed(Path("model.stretto").read_bytes().replace(b"silu\0", b"sulu\0"))))
    assert '"sulu" is unknown' in messages[0][1]


def test_the_precision_is_the_default_when_it_is_opened():
    engine = stretto.load(DEMO / "shapes.onnx", precision="bf16", keep_f32=["matmul"])
    exact = stretto.load(DEMO / "shapes.onnx")(IMAGE)
    assert reopened(engine).summary(as_dict=True)["precision"] == "bf16"
    assert_same(reopened(engine, disabled_rules=["fuse-attention"])(IMAGE), engine(IMAGE))
    assert_same(reopened(engine, precision="f32")(IMAGE), exact)
    assert not np.array_equal(engine(IMAGE), exact)


def test_shapes_fix_free_sizes_but_the_ends_stay():
    engine = stretto.load(VERSION_1, shapes={"x": (2, 1, 7)}, outputs=["y", "positive"])
    assert engine.outputs[0].shape == (2, 2, 3)
    assert_runs_as_version_1(engine)
    for options, cause in (
        ({"shapes": {"x": (2, 3, 7)}}, r"fixed it to \[n, 1, length\]"),
        ({"shapes": {"x": (2, 1)}}, "fixed it"),
        ({"shapes": {"z": (1,)}}, '"z"'),
        ({"outputs": ["y"]}, "keeps the outputs"),
        ({"inputs": ["sums"]}, "keeps the inputs"),
    ):
        with pytest.raises(stretto.InvalidArgumentError, match=cause):
            stretto.load(VERSION_1, **options)


def test_sizes_of_one_name_may_still_differ():
    a, b = np.float32([[1, 2], [3, 4]]), np.float32([[10, 20]])
    assert_same(reopened(stretto.load(model_bytes(SUM_AND_DIFFERENCE)))(a, b)[0], a + b)


def test_a_model_without_ranks_needs_shapes_or_runs():
    engine = stretto.load(SCRIPTS / "twice.pt")
    with pytest.raises(stretto.InvalidArgumentError, match="shapes"):
        engine.save("model.stretto")
    assert not list(Path().iterdir())
    assert reopened(stretto.load(SCRIPTS / "twice.pt", shapes={"x": [None]}))([1, 2, 3]).tolist() == [2, 4, 6]

    engine(np.float32([1]))
    (port,) = reopened(engine).inputs
    assert (port.typed, port.dtype, len(port.shape)) == (True, np.float32, 1)
    engine(np.int64([[1]]))
    both = reopened(engine)
    for x in (np.float32([1, 2]), np.int64([[1, 2], [3, 4]])):
        assert_same(both(x), x + x)
    with pytest.raises(stretto.BadInputError, match="save it again"):
        both(np.float32([[1]]))


def test_what_a_graph_assumed_is_still_checked():
    engine = stretto.load(model_bytes("(float[a, b] x, int64 axis) => (float[a, b] y) { y = CumSum(x, axis) }"))
    x = np.float32([[1, 2], [3, 4]])
    engine(x, 1)
    assert_same(reopened(engine)(x[:1], 1), x[:1].cumsum(1))
    with pytest.raises(stretto.BadInputError, match="holds none for these"):
        reopened(engine)(x, 0)
    engine(x, 0)
    for axis in (0, 1):
        assert_same(reopened(engine)(x, axis), x.cumsum(axis))


def test_variables_start_from_their_initial_values():
    engine = stretto.load(SCRIPTS / "history.pt")
    engine([1.0], [0])
    again = reopened(engine)
    assert again([2.0], [0])[0].tolist() == [0, 2]
    assert again([3.0, 4.0], [0])[0].tolist() == [0, 2, 3, 4]


def test_custom_operators_are_refused():
    same = stretto.Operator(lambda x: x, lambda x: x)
    engine = stretto.load(
        model_bytes("(float[2] x) => (float[2] y) { y = test.Same(x) }"), operators={"test::Same": same}
    )
    with pytest.raises(stretto.UnsupportedError, match='"test::Same" is the caller\'s own code'):
        engine.save("model.stretto")


def test_large_weights_are_stored_once_mapped_and_safe_from_a_later_save():
    table = np.arange(9 << 20, dtype=np.float32)
    engine = reopened(stretto.load(model_bytes("(int64[n] i) => (float[n] y) { y = Gather(table, i) }", table=table)))
    assert table.nbytes < Path("model.stretto").stat().st_size < table.nbytes + 10000
    assert str(Path("model.stretto").resolve()) in Path("/proc/self/maps").read_text()
    assert_runs_as_version_1(reopened(stretto.load(VERSION_1)))
    assert engine([7, -1]).tolist() == [7, table[-1]]

    engine.save("damaged.stretto")
    with Path("damaged.stretto").open("r+b") as file:
        file.seek(-5, os.SEEK_END)
        file.write(b"?")
    with pytest.raises(stretto.InvalidModelError, match="checksum"):
        stretto.load("damaged.stretto")


def resident_bytes(path: str) -> int:
    mapping = Path("/proc/self/smaps").read_text().split(str(Path(path).resolve()))[1]
    return 1024 * int(re.search(r"Rss: +(\d+) kB", mapping)[1])


def test_weights_are_resident_once():
    w, x = np.eye(3000, dtype=np.float32), np.ones((8, 3000), np.float32)
    Path("model.onnx").write_bytes(model_bytes("(float[8, 3000] x) => (float[8, 3000] y) { y = MatMul(x, w) }", w=w))
    engine = stretto.load("model.onnx")
    assert_same(engine(x), x)
    assert resident_bytes("model.onnx") < w.nbytes / 4

    saved = reopened(engine)
    assert_same(saved(x), x)
    assert resident_bytes("model.stretto") < 1.25 * w.nbytes  # of the two forms that it holds


# ---- Damage ----


def test_any_damage_is_reported():
    for place in [*range(8, HEADER_SIZE), *range(HEADER_SIZE, len(VERSION_1), 97), len(VERSION_1) - 1]:
        flipped = bytearray(VERSION_1)
        flipped[place] ^= 4
        for content in (flipped, VERSION_1[:place]):
            with pytest.raises(stretto.InvalidModelError, match="damaged"):
                stretto.load(content)


def test_a_later_version_says_so():
    with pytest.raises(stretto.UnsupportedError, match="version 2"):
        stretto.load(sealed(VERSION_1[:24] + struct.pack("<Q", 2) + VERSION_1[32:]))
    for old, new in ((b"conv\0", b"konv\0"), (b"groups\0", b"troops\0"), (b"sigmoid\0", b"sigmund\0")):
        with pytest.raises(stretto.UnsupportedError, match=f'"{new[:-1].decode()}" is unknown.*later version'):
            stretto.load(sealed(VERSION_1.replace(old, new)), disabled_rules=["all"])


def test_a_wrong_index_under_a_right_checksum_is_only_an_error():
    (index_size,) = struct.unpack_from("<Q", VERSION_1, 32)
    random = np.random.default_rng(0)
    for attempt in range(1500):
        content = bytearray(VERSION_1)
        content[HEADER_SIZE + random.integers(index_size)] = random.choice([0, 1, 2, 3, 8, 127, 255])
        with contextlib.suppress(stretto.Error):
            stretto.load(sealed(bytes(content)), threads=1, disabled_rules=["fuse-silu"][: attempt % 2])(SIGNAL, True)


# ---- Writing ----


def test_a_full_disk_leaves_the_old_file():
    Path("model.stretto").write_bytes(VERSION_1)
    engine = stretto.load(DEMO / "shapes.onnx")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(stretto.LimitError, match="model.stretto: cannot write"):
            engine.save("model.stretto")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in Path().iterdir()] == [VERSION_1]


def test_cli_killed_while_it_writes_leaves_the_old_file():
    Path("model.stretto").write_bytes(VERSION_1)
    # The system ends a process that writes past its limit.
    limited = ["sh", "-c", 'ulimit -c 0 && ulimit -f 10 && exec "$@"', "sh"]
    result = subprocess.run([*limited, COMMAND, "build", DEMO / "shapes.onnx", "-o", "model.stretto"], check=False)
    assert result.returncode == -signal.SIGXFSZ
    assert Path("model.stretto").read_bytes() == VERSION_1


def test_saving_follows_links_keeps_permissions_and_spares_what_is_no_file():
    engine = stretto.load(VERSION_1)
    Path("é private").touch(0o600)
    Path("link").symlink_to("é private")
    engine.save("link")
    assert Path("link").is_symlink()
    assert Path("é private").stat().st_mode & 0o777 == 0o600
    assert_runs_as_version_1(stretto.load("é private"))

    os.mkfifo("pipe")
    for path, cause in (
        ("pipe", "not a regular file"),
        (".", "a folder"),
        ("absent/x", "No such"),
        ("", "empty"),
        (3, "path"),
    ):
        with pytest.raises(stretto.InvalidArgumentError, match=cause):
            engine.save(path)


def test_cli_builds_from_shapes_or_an_example():
    np.save("x.npy", np.int64([1, 2]))
    assert "shapes" in command("build", SCRIPTS / "twice.pt", "-o", "twice.stretto", status=1)
    assert "--output" in command("build", SCRIPTS / "twice.pt", status=2)
    assert "No such" in command("build", DEMO / "shapes.onnx", "-o", "absent/x.stretto", status=1)
    for given, dtype in ((["x.npy"], np.int64), (["--shape", "x=?"], np.float32)):
        written = report("build", SCRIPTS / "twice.pt", *given, "-o", "twice.stretto")
        assert written == {"file": "twice.stretto", "bytes": Path("twice.stretto").stat().st_size}
        np.save("x.npy", np.array([3, 4, 5], dtype))
        (doubled,) = run_outputs("twice.stretto", "x.npy").values()
        assert_same(doubled, np.array([6, 8, 10], dtype))
        np.save("x.npy", np.int64([1, 2]))


# ---- The corpus ----


def as_tuple(outputs) -> tuple:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def check_saved_cases(corpus: str) -> None:
    for number, name in enumerate(CASES):
        folder = Path(corpus, name)
        outputs = stretto.load(f"{number}.stretto")(*positional_arrays(folder / "inputs.npz"))
        assert_agrees(as_tuple(outputs), folder, json.loads((folder / "case.json").read_text()))


def test_corpus_cases_give_the_same_outputs_also_on_another_instruction_set(corpus, monkeypatch):
    for number, name in enumerate(CASES):
        case = json.loads((corpus / name / "case.json").read_text())
        engine = stretto.load(corpus / name / case["model"], **case.get("options", {}))
        inputs = positional_arrays(corpus / name / "inputs.npz")
        expected = as_tuple(engine(*inputs))
        engine.save(f"{number}.stretto")
        for options in ({}, {"dump_directory": "dumps"}) if number % 8 == 0 else ({},):
            for actual, wanted in zip(
                as_tuple(stretto.load(f"{number}.stretto", **options)(*inputs)), expected, strict=True
            ):
                np.testing.assert_array_equal(actual, wanted, name, strict=True)
    monkeypatch.setenv("STRETTO_ISA", "baseline")
    in_fresh_process(check_saved_cases, str(corpus))


@pytest.mark.parametrize("name", paddle_models.MODELS)
def test_paddle_cases_give_the_same_outputs_also_on_another_instruction_set(corpus, workspace, name, monkeypatch):
    program, params = paddle_corpus.files(name, corpus / "paddle" / name, workspace)
    image = paddle_models.MODELS[name].image(corpus / "photos/astronaut.png", paddle_corpus.SIZES[name][0])
    (port,) = stretto.load(program, params=params).inputs
    # A file keeps to the declared sizes, which some of these have although Paddle does not check them.
    engine = stretto.load(program, params=params, shapes={port.name: [-1, 3, -1, -1]})
    expected = as_tuple(engine(image))
    for options in ({}, {"disabled_rules": ["fuse-embedding-bag"]}):
        for actual, wanted in zip(as_tuple(reopened(engine, **options)(image)), expected, strict=True):
            assert_same(actual, wanted)
    monkeypatch.setenv("STRETTO_ISA", "baseline")
    for actual, wanted in zip(as_tuple(stretto.load("model.stretto")(image)), expected, strict=True):
        assert relative_error(actual, wanted) <= 1e-4
