"""The list of rules, the dumps after each, the log, and the layers that are kept in float32."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stretto
from support import COMMAND, DEMO, FIXTURES, command, logged, make_model, model_bytes, report, save_model

pytestmark = pytest.mark.usefixtures("workspace")

SILU = "(float[n] x) => (float[n] y) { s = Sigmoid(x)  y = Mul(x, s) }"


def drawn(path: Path) -> dict:
    """What Graphviz makes of a file, without a complaint."""
    result = subprocess.run(["dot", "-Tjson", path], capture_output=True, check=True)
    assert not result.stderr
    return json.loads(result.stdout)


def lines_of(shape: dict) -> list[str]:
    return [step["text"] for step in shape.get("_ldraw_", []) if step["op"] == "T"]


def test_cli_lists_the_rules_and_each_can_be_switched_off():
    rules = stretto.rules()
    assert report("rules")["rules"] == command("passes").split() == rules
    assert "fuse-silu" in stretto.load(model_bytes(SILU)).summary(as_dict=True)["rewrites"]
    assert "fuse-silu" not in report("inspect", save_model(SILU), "--disable-rule", "fuse-silu")["rewrites"]
    assert stretto.load(model_bytes(SILU), disabled_rules=rules).summary(as_dict=True)["rewrites"] == {}


def test_cli_dumps_text_and_a_drawing_after_each_rule():
    command("inspect", save_model(SILU), "--dump", "dumps")
    texts, drawings = (sorted(Path("dumps").glob(pattern)) for pattern in ("*.txt", "*.dot"))
    assert [path.stem for path in texts] == [path.stem for path in drawings]
    assert drawings[-1].name.endswith("-fuse-silu.dot")
    first, last = drawn(drawings[0]), drawn(drawings[-1])
    assert [lines_of(shape)[0] for shape in first["objects"]] == ["input", "sigmoid", "mul", "output"]
    assert [lines_of(shape)[0] for shape in last["objects"]] == ["input", "silu", "output"]
    assert [(edge["tail"], edge["head"], *lines_of(edge)) for edge in last["edges"]] == [
        (0, 1, "f32[n]"),
        (1, 2, "f32[n]"),
    ]


def test_subgraphs_are_drawn_in_frames():
    stretto.load(FIXTURES / "version-1.stretto", dump_directory="dumps")
    frames = [shape for shape in drawn(Path("dumps/000-start.dot"))["objects"] if "nodes" in shape]
    assert [lines_of(frame) for frame in frames] == [["then"], ["else"]]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ('a"]; b [URL="x', None),
        ("<b>&amp;</b>{|}", None),
        ("\\N\\l\\", None),
        ("two\nlines\x1b", "two\\x0alines\\x1b"),
        ("é" * 20000, "é" * 80 + "..."),
    ],
    ids=range(5),
)
def test_names_stay_text_in_a_drawing(name, shown):
    model = make_model("(float[n] x) => (float[n] y) { y = Neg(x) }")
    model.graph.node[0].name = model.graph.node[0].input[0] = model.graph.input[0].name = name
    stretto.load(model.SerializeToString(), dump_directory="dumps")
    shapes = drawn(Path("dumps/000-start.dot"))["objects"]
    assert list(map(lines_of, shapes)) == [["input", shown or name], ["neg", shown or name], ["output", "y"]]


@pytest.mark.parametrize(
    ("level", "expected"),
    [("", set()), ("error", set()), ("INFO", {"info"}), ("debug", {"info", "debug"}), ("loud", {"warning"})],
)
def test_cli_logs_at_the_environments_level(level, expected):
    environment = os.environ | {"STRETTO_LOG": level}
    result = subprocess.run([COMMAND, "inspect", save_model(SILU)], env=environment, capture_output=True, check=True)
    assert {line.split(":")[0].removeprefix("stretto ") for line in result.stderr.decode().splitlines()} == expected


def test_the_callback_gets_failures_in_place_of_standard_error(capfd):
    with logged("error") as messages, pytest.raises(stretto.Error) as failure:
        stretto.load("absent.onnx")
    stretto.load(model_bytes(SILU))
    assert messages == [("error", str(failure.value))]
    assert capfd.readouterr().err == ""
    with pytest.raises(stretto.InvalidArgumentError, match="debug"):
        stretto.set_log_level("loud")


def test_a_failing_callback_stops_nothing(monkeypatch):
    lost = []
    monkeypatch.setattr(sys, "unraisablehook", lost.append)
    with logged("info"):
        stretto.set_log_callback(lambda level, message: 1 / 0)
        assert stretto.load(model_bytes(SILU))([0.0]) == 0
    assert lost[0].exc_type is ZeroDivisionError


def test_cli_and_python_refuse_to_keep_a_layer_that_is_not_there():
    # The first kind is fused away, and the second comes of that.
    stretto.load(model_bytes(SILU), keep_f32=["Sigmoid", "silu", "conv?"])
    with pytest.raises(stretto.InvalidArgumentError, match='"conv"'):
        stretto.load(model_bytes(SILU), keep_f32=["silu", "conv"])
    assert '"stem*"' in command("inspect", save_model(SILU), "--keep-f32", "stem*", status=2)


def test_working_memory_can_be_released():
    engine = stretto.load(DEMO / "shapes.onnx")
    image = np.ones((1, 3, 32, 32), np.float32)
    first = engine(image)
    assert engine.release_memory() > 0 == engine.release_memory()
    assert np.array_equal(engine(image), first)
