"""The command's arguments, reports and exit status."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stretto
from support import DEMO, SUM_AND_DIFFERENCE, command, identity, make_model, report, save_model

pytestmark = pytest.mark.usefixtures("workspace")

EMBEDDING = """
    (int64[batch, length] ids, int64[batch, length] attention_mask) => (float[batch, length] y) {
        sum = Mul(ids, attention_mask)
        y = Gather(table, sum)
    }"""


def classify(values, labels: bytes, *arguments, run=report):
    np.save("x.npy", np.float32(values))
    Path("labels.txt").write_bytes(labels)
    model = save_model(identity("float32", ", ".join("abcd"[: np.ndim(values)])))
    return run("run", model, "x.npy", "--labels", "labels.txt", *arguments)


def failing(*arguments):
    return command(*arguments, status=1)


@pytest.mark.parametrize(
    "subcommand", ["run", "inspect", "bench", "verify", "build", "export", "quantize", "devices", "rules"]
)
def test_help_has_examples(subcommand):
    assert "Examples:\n  stretto " in command("--help")
    assert f"Examples:\n  stretto {subcommand}" in command(subcommand, "--help")


def test_the_package_starts_the_command():
    beside_package = Path(stretto.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-m", "stretto", "--version"], cwd=beside_package, text=True)
    assert output == f"stretto {stretto.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "run, inspect, bench, verify"),
        ("frobnicate", "frobnicate"),
        ("run", "MODEL"),
        ("run model.onnx --colour", "--colour"),
        ("run model.onnx --top 3", "--labels"),
        ("run model.onnx --mean 127", "pictures"),
        ("inspect model.onnx --threads many", "many"),
        ("inspect model.onnx --backend abacus", "abacus"),
        ("inspect model.onnx --shape 1x2", "NAME=1x3x224x224"),
        ("inspect model.onnx --shape a=1x", "NAME=1x3x224x224"),
        ("inspect model.onnx --shape a=1x2 --shape a=1x2", "twice"),
        ("inspect model.onnx --shape c=1x2", '"c"'),
        ("inspect model.onnx --dot --json", "--dot needs a file"),
        ("bench model.onnx --runs 0", "--runs"),
        ("verify model.onnx --tolerance 1", "below 1"),
        ("verify model.onnx --tolerance -0.5", "negative"),
        ("verify model.onnx --tolerance nan", "below 1"),
    ],
)
def test_a_wrong_call_exits_with_2(arguments, cause):
    save_model(SUM_AND_DIFFERENCE)
    assert cause in command(*arguments.split(), status=2)


def test_inspect_follows_the_options():
    model = save_model(SUM_AND_DIFFERENCE)
    assert "float32 [n, 2]" in command("inspect", model)
    summary = report("inspect", "--shape", "a=7x2", model, "--cut-output", "difference", "--backend", "reference")
    assert summary["inputs"][0]["shape"] == [7, 2]
    assert report("inspect", model, "--shape", "a=?x2")["inputs"][0]["shape"] == ["n", 2]
    assert [port["name"] for port in summary["outputs"]] == ["difference"]


def test_run_shows_few_values_and_summarises_many():
    model = save_model(identity("float32", "n"))
    np.save("few.npy", np.float32([1.5, -2]))
    np.save("many.npy", np.float32([*range(101), np.nan]))
    assert "output y: float32 [2] = [1.5, -2]\n" in command("run", model, "few.npy")
    assert "output y: float32 [102]  min 0  max 100  mean 50  NaNs 1\n" in command("run", model, "many.npy")


def test_run_reports_large_integers_exactly():
    np.save("x.npy", np.int64([2**62 + 1]))
    assert report("run", save_model(identity("int64", "n")), "x.npy")["outputs"][0]["values"] == [2**62 + 1]


def test_run_shows_the_box_beside_the_best_score():
    graph = "(float[2, 9, 1] s, float[2, 9, 4] b) => (float[2, 9, 1] scores, float[2, 9, 4] boxes)"
    scores = np.zeros((2, 9, 1), np.float32)
    scores[1, 3] = 0.75
    np.savez("x.npz", scores, np.arange(72, dtype=np.float32).reshape(2, 9, 4))
    output = command("run", save_model(graph + "{ scores = Identity(s)  boxes = Identity(b) }"), "x.npz")
    assert "column 0 peaks at 0.75 in row [1, 3], where boxes = [48, 49, 50, 51]\n" in output


def test_names_cannot_steer_the_terminal():
    model = make_model(identity("float32", "1"))
    model.graph.node[0].output[0] = model.graph.output[0].name = "é\x1b[2J\u009b\u202e"
    Path("model.onnx").write_bytes(model.SerializeToString())
    np.save("x.npy", np.float32([1]))
    for arguments in (["run", "model.onnx", "x.npy"], ["inspect", "model.onnx"]):
        assert r"é\x1b[2J\xc2\x9b\xe2\x80\xae" in command(*arguments)
        assert command(*arguments, "--json").isascii()
    assert r"\x1b" in failing("inspect", "\x1b.onnx")


def test_demo_sees_a_star():
    classes = report("run", DEMO / "shapes.onnx", DEMO / "star.png", "--labels", DEMO / "labels.txt")["classes"]
    assert classes["rows"][0][0]["label"] == "star"
    assert classes["rows"][0][0]["probability"] > 0.99


@pytest.mark.parametrize(
    "labels",
    ["cat\ncafé\ndog", "cat\r\ncafé\r\ndog\r\n", "cat\rcafé\rdog\r", "\ufeffcat \n\tcafé\ndog\n\n \n"],
)
def test_labels_in_any_dress(labels):
    (row,) = classify([[0.3, 0.5, 0.2]], labels.encode())["classes"]["rows"]
    assert [entry["label"] for entry in row] == ["café", "cat", "dog"]
    assert [entry["probability"] for entry in row] == pytest.approx([0.5, 0.3, 0.2])


def test_a_blank_line_among_the_labels_is_a_class():
    (row,) = classify([[0.3, 0.2, 0.5]], b"cat\r\n\r\ndog\r\n\r\n")["classes"]["rows"]
    assert [(entry["index"], entry["label"]) for entry in row] == [(2, "dog"), (0, "cat"), (1, "")]


def test_logits_are_shown_after_softmax_for_each_row():
    logits = np.log([[1, 3, 4], [6, 1, 1]]).reshape(2, 3, 1, 1)
    output = classify(logits, b"a\nb\nc\n", "--top", "1", run=command)
    assert "after softmax\nrow 0\n   50.00%  c (class 2)\nrow 1\n   75.00%  a (class 0)\n" in output


@pytest.mark.parametrize(
    ("values", "labels", "cause"),
    [
        ([1, 2, 3], b"a\nb\n", '2 lines, but no output has as many classes: "y" is float32 [3]'),
        ([1, 2], "a\nb\n".encode("utf-16"), "not UTF-8"),
        ([1, 2], b"\n", "no labels"),
        ([1, np.nan], b"a\nb\n", "NaN"),
    ],
)
def test_labels_that_cannot_be_used(values, labels, cause):
    assert cause in classify(values, labels, run=failing)


def test_bench_makes_valid_tokens_and_profiles():
    model = save_model(EMBEDDING, table=np.float32([1, 2]))
    result = report("bench", model, "--shape", "ids=2x50", "--shape", "attention_mask=2x50", "--runs", "3", "--profile")
    assert [(entry["shape"], entry["origin"]) for entry in result["inputs"]] == [
        ([2, 50], "random 0s and 1s"),
        ([2, 50], "ones"),
    ]
    assert result["runs"] == result["profile"]["runs"] == 3
    assert result["min_ms"] <= result["median_ms"] <= result["p90_ms"]


def test_bench_takes_sizes_from_a_file_and_guesses_only_the_batch():
    model = save_model(EMBEDDING, table=np.float32([1, 2]))
    np.save("ids.npy", np.zeros((3, 5), np.int64))
    assert "attention_mask: int64 [3, 5] from ones" in command("bench", model, "ids.npy", "--seconds", "0")
    assert "--shape ids=" in command("bench", model, status=2)
    assert "a: float32 [1, 2]" in command("bench", save_model(SUM_AND_DIFFERENCE), "--runs", "1")
