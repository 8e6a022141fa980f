"""Files of ranges, TensorRT's caches, rounded weights, and `stretto quantize`."""

import json
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import stretto
from quantized_models import CONVOLUTIONAL, IDENTITY, LOPSIDED, PICTURE, batches, error, expected, normal, one_layer
from support import COMMAND, DEMO, assert_same, command, model_bytes, report

pytestmark = pytest.mark.usefixtures("workspace")


def written(text: str | bytes) -> Path:
    Path("ranges").write_bytes(text.encode() if isinstance(text, str) else text)
    return Path("ranges")


def ranges_file(**sections) -> Path:
    return written(json.dumps({"format": "stretto-ranges", "version": 1} | sections))


def rounded(x: np.ndarray, low: float, high: float) -> np.ndarray:
    """As ONNX's QuantizeLinear and DequantizeLinear do it."""
    step = np.float32(high - low) / np.float32(255)
    zero = np.round(-low / step)
    return (np.clip(np.round(x / step) + zero, 0, 255) - zero) * step


def test_saved_ranges_and_engine_files_give_the_same_engine():
    engine = stretto.quantize(CONVOLUTIONAL, batches(*PICTURE), "entropy", save_ranges="ranges.json", progress=False)
    engine.save("model.stretto")
    x = normal(0, *PICTURE)
    assert_same(stretto.load(CONVOLUTIONAL, precision="int8", ranges="ranges.json")(x), engine(x))
    assert_same(stretto.load("model.stretto")(x), engine(x))
    assert_same(stretto.load("model.stretto", disabled_rules=["fuse-silu"])(x), engine(x))  # its graph is fused anew
    assert {"x", "rectified", "spread", "joined"} <= set(json.loads(Path("ranges.json").read_text())["ranges"])


def test_a_float_engine_file_is_calibrated_like_its_model():
    stretto.load(CONVOLUTIONAL).save("float.stretto")
    x = normal(0, *PICTURE)
    assert_same(*(stretto.quantize(m, batches(*PICTURE), progress=False)(x) for m in ("float.stretto", CONVOLUTIONAL)))


def test_a_range_can_be_edited():
    x = normal(0, 8, 32)
    actual = stretto.load(IDENTITY, ranges=ranges_file(ranges={"x": [-0.5, 1.5]}))(x)
    np.testing.assert_allclose(actual, rounded(x, -0.5, 1.5), atol=1e-6)


def test_an_editor_may_add_comments_carriage_returns_and_a_byte_order_mark():
    text = ranges_file(ranges={"x": [-0.5, 1.5]}).read_text()
    x = normal(0, 8, 32)
    actual = stretto.load(IDENTITY, ranges=written(f"\ufeff// by hand\r\n{text} /* the end */\r\n"))(x)
    np.testing.assert_allclose(actual, rounded(x, -0.5, 1.5), atol=1e-6)


def test_a_misspelt_float_layer_gives_a_warning():
    with pytest.warns(RuntimeWarning, match='keep 1 layer in float that the model does not have: "Layer"'):
        stretto.load(IDENTITY, ranges=ranges_file(ranges={"x": [0, 1]}, float_layers=["Layer"]))


def test_int8_refuses_a_float_model_without_ranges():
    with pytest.raises(stretto.InvalidArgumentError, match="int8 needs ranges, .* calibrate it with stretto.quantize"):
        stretto.load(IDENTITY, precision="int8")


def tensorrt_cache(extents: dict[str, float], mark: str = "", end: str = "\n") -> Path:
    lines = [f"{name}: {struct.pack('>f', extent / 127).hex()}" for name, extent in extents.items()]
    return written(mark + end.join(["TRT-8601-EntropyCalibration2", *lines, ""]))


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r"), ("\r\n", "\r\n \r\n")])
def test_tensorrts_cache_is_read(mark, end):
    extents = {"(Unnamed Layer* 1) [Constant]_output": 3, "x": 2, "scope/y:0": 5, "mask": np.inf}
    cache = tensorrt_cache(extents, mark, end)
    x = normal(0, 8, 32)
    actual = stretto.load(IDENTITY, precision="int8", ranges=cache)(x)
    assert np.abs(x).max() > 2.5
    assert np.abs(actual - x.clip(-2, 2)).max() < 2 / 127


def test_a_symmetric_range_wastes_no_steps_after_a_relu():
    model = model_bytes(
        "(float[n, 32] x) => (float[n, 32] y) { h = Relu(x) y = MatMul(h, w) }", w=np.eye(32, dtype=np.float32)
    )
    x = normal(0, 8, 32)
    assert np.abs(stretto.load(model, ranges=tensorrt_cache({"h": 4}))(x) - x.clip(0, 4)).max() <= 2.001 / 255


def test_a_layer_without_a_range_stays_float_and_says_so():
    with pytest.warns(RuntimeWarning, match='1 layer without a range for the input will run in float: "third"'):
        engine = stretto.load(LOPSIDED, ranges=tensorrt_cache({"x": 4, "hidden": 5}))
    x = normal(0, 8, 32)
    assert 1e-4 < error(engine(x), expected(LOPSIDED, {"x": x})) < 0.05


def test_given_ranges_can_be_guarded():
    cache = tensorrt_cache({"x": 4, "hidden": 5, "lopsided": 4000})
    engine = stretto.quantize(LOPSIDED, batches(16, 32), ranges=cache, max_error=0.05, progress=False)
    assert [layer["precision"] for layer in engine.quantization_report(as_dict=True)["layers"]] == [
        "int8",
        "int8",
        "float",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "ranges: the file is empty"),
        (IDENTITY, "ranges: it is neither a file of ranges"),
        ('{"format": "stretto-ranges",\n "version": 1,', "not valid JSON: parse error at line 2"),
        ('{"x": [0, 1]}', 'lacks "format"'),
        ("/* ranges */ [0, 1]", 'lacks "format"'),
        ('{"ranges": {"x": [0, 1], "x": [0, 2]}}', 'it has two entries for "x"'),
        ('{"float_layers": ["layer"], "ranges": {}, "float_layers": []}', 'two entries for "float_layers"'),
        ('{"format": "stretto-ranges"}', '"version" must be 1 or more'),
        ({"version": 2}, "it has version 2, and this release reads up to 1"),
        ({"range": {}}, '"range" is not a section'),
        ({"ranges": [0, 1]}, '"ranges" must map names'),
        ({"ranges": {"x": [1, 0]}}, r'the range of "x" must be \[low, high\]'),
        ({"ranges": {"x": [0, "1"]}}, "a list of finite numbers"),
        ({"ranges": {"x": [0, 1e39]}}, "a list of finite numbers"),
        ({"float_layers": "layer"}, "a list of layers' names"),
        ({"channel_peaks": {"layer": [-1]}}, "a negative magnitude"),
        ({"ranges": {"image": [0, 1]}}, 'for another model: no layer\'s input has one, not even "x"'),
        ({"ranges": {"x": [0, 1]}, "channel_means": {"layer": [0, 0]}}, "2 input channels, but it has 32"),
        ("TRT-8601-MinMaxCalibration\n", "holds no scales"),
        ("TRT-8601-MinMaxCalibration\nx: 3c010a14\ny: 3c01", "line 3 is not a name, a colon and a scale"),
        ("TRT-8601-MinMaxCalibration\r\n\r\nx: 3c01\r\n", "line 3 is not"),
        ("TRT-8601-MinMaxCalibration\nx: 0.007874", "line 2 is not"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_ranges_are_refused(content, message):
    with pytest.raises((stretto.InvalidArgumentError, stretto.UnsupportedError), match=message):
        stretto.load(IDENTITY, ranges=ranges_file(**content) if isinstance(content, dict) else written(content))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"ranges": "missing.json"}, "missing.json"), ({"weights": "int2"}, 'weights must be one of "int8", "int4"')],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(stretto.InvalidArgumentError, match=message):
        stretto.load(IDENTITY, **options)
    with pytest.raises(stretto.InvalidArgumentError, match="either ranges or a type for the weights"):
        stretto.load(IDENTITY, weights="int8", ranges=ranges_file(ranges={"x": [0, 1]}))


def effective_weights(weights: np.ndarray, width: str) -> np.ndarray:
    return stretto.load(one_layer(weights), weights=width)(np.eye(len(weights), dtype=np.float32))


@pytest.mark.parametrize(("width", "depth"), [("int8", 96), ("int4", 40)])
def test_int8_weights_are_the_nearest_of_255_steps(width, depth):
    # A depth that is no multiple of the block leaves int4 at int8.
    weights = normal(0, depth, 7) * np.float32([1e-3, 1, 1e3, 0, 1, 1, 1e-42])
    steps = np.abs(weights).max(axis=0) / 127
    differences = np.abs(effective_weights(weights, width) - weights)
    assert (differences <= 0.501 * steps + 1e-38).all()
    assert (differences[:, 1] > 0.4 * steps[1]).any()


def test_int4_weights_have_16_steps_in_each_block():
    weights = normal(0, 96, 5) * np.float32([1, 100, 0.01]).repeat(32)[:, None]
    blocks = [x.T.reshape(-1, 32) for x in (effective_weights(weights, "int4"), weights)]
    for actual, exact in zip(*blocks, strict=True):
        assert len(np.unique(actual)) <= 16
        assert np.linalg.norm(actual - exact) < 0.13 * np.linalg.norm(exact)


def test_rounding_no_weights_at_all_gives_a_warning():
    model = model_bytes("(float[n, 3, 8] x) => (float[n, 4, 8] y) { y = Conv(x, w) }", w=normal(0, 4, 3, 1))
    with pytest.warns(RuntimeWarning, match="the model stays float"):
        stretto.load(model, weights="int8")


def test_a_table_and_its_tied_layer_share_their_int8_weights():
    model = model_bytes(
        """(int64[n] x) => (float[n, 512] y) {
            rows = Gather(table, x)
            y = Gemm <transB = 1> (rows, table)
        }""",
        table=normal(0, 512, 64),
    )
    engine = stretto.load(model, weights="int8")
    engine.save("model.stretto")
    x = np.int64([0, 7, -1])
    assert 1e-4 < error(engine(x), expected(model, {"x": x})) < 0.01
    assert engine.summary(as_dict=True)["parameters"] < 1.1 * 512 * 64
    assert_same(stretto.load("model.stretto")(x), engine(x))


@pytest.fixture
def folder() -> Path:
    Path("model.onnx").write_bytes(CONVOLUTIONAL)
    Path("data/more").mkdir(parents=True)
    for index, batch in enumerate(batches(*PICTURE)):
        np.save(f"data/{index}.npy", batch["x"]) if index < 4 else np.savez(f"data/more/{index}.npz", **batch)
    Path("data/labels.txt").write_text("cat")
    return Path("data")


def test_the_command_makes_what_python_does(folder):
    result = report("quantize", "model.onnx", "--data", folder, "-o", "x.stretto", "--method", "percentile")
    engine = stretto.quantize(CONVOLUTIONAL, batches(*PICTURE), "percentile", progress=False)
    assert result.items() >= engine.quantization_report(as_dict=True).items()
    x = normal(0, *PICTURE)
    assert_same(stretto.load("x.stretto")(x), engine(x))


def test_the_command_shows_progress_and_the_report(folder):
    arguments = ["quantize", "model.onnx", "--data", folder, "--save-ranges", "ranges.json", "--max-error", "0.5"]
    result = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=True)
    assert "reading batches: 4 of 8\nreading batches: 8 of 8\nmeasuring" in result.stderr
    assert "stem (conv)" in result.stdout
    assert "within the limit of 0.5" in result.stdout
    assert "quantized_conv" in command("inspect", "model.onnx", "--ranges", "ranges.json")


def test_the_command_reads_pictures_and_onnx_test_data():
    Path("pictures").mkdir()
    Path("pictures/STAR.PNG").symlink_to(DEMO / "star.png")
    assert report("quantize", DEMO / "shapes.onnx", "--data", "pictures", "-o", "x.stretto")["error"] < 0.1

    Path("model.onnx").write_bytes(IDENTITY)
    for index, batch in enumerate(batches(4, 32, count=2)):
        Path(f"sets/{index}").mkdir(parents=True)
        for name in ("input_0", "output_0"):
            onnx.save_tensor(onnx.numpy_helper.from_array(batch["x"]), f"sets/{index}/{name}.pb")
    assert report("quantize", "model.onnx", "--data", "sets", "-o", "x.stretto")["batches"] == 2


def test_the_command_rounds_weights_without_data():
    Path("model.onnx").write_bytes(one_layer(normal(0, 256, 256)))
    narrow = report("quantize", "model.onnx", "--weights", "int8", "-o", "x.stretto")
    assert narrow["bytes"] < 0.3 * report("build", "model.onnx", "-o", "float.stretto")["bytes"]


def test_the_command_names_what_is_wrong(folder):
    def message(*arguments, status=1):
        return command("quantize", "model.onnx", "--quiet", *arguments, status=status)

    assert "expected --data" in message("-o", "x.stretto", status=2)
    assert "expected -o" in message("--data", folder, status=2)
    assert "need --data" in message("-o", "x.stretto", "--weights", "int8", "--max-error", "1", status=2)
    assert "--bgr need --data" in message("-o", "x.stretto", "--weights", "int8", "--mean", "127", status=2)
    Path("empty").mkdir()
    assert "empty: the calibration data is empty" in message("-o", "x.stretto", "--data", "empty")
    assert "absent" in message("-o", "x.stretto", "--data", "absent")
    np.save("data/2.npy", np.full(PICTURE, np.nan, np.float32))
    assert 'data/2.npy: calibration batch 3: input "x" holds a NaN' in message("-o", "x.stretto", "--data", folder)
    assert not Path("x.stretto").exists()
