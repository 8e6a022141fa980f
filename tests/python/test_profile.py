"""The profile: its figures, its trace and its page."""

import itertools
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import stretto
from support import command, make_model, model_bytes, report, save_model

pytestmark = pytest.mark.usefixtures("workspace")

HOSTILE = "</title></text><script>alert(1)</script>\"'&amp;\\\x1b[2J\u202eé"
DENSE = "(float[n, 16] x) => (float[n, 8] y) { p = MatMul(x, w)  q = Add(p, b)  r = Relu(q)  y = Softmax(r) }"
SOFTMAXES = "(float[n, 16] x) => (float[n, 16] z) { y = Softmax <axis = 0> (x)  z = Softmax <axis = 1> (y) }"


def test_the_arena_is_that_of_the_profiled_shapes():
    engine = stretto.load(model_bytes(SOFTMAXES), backend="reference")
    for rows in (1000, 10):
        x = np.ones((rows, 16), np.float32)
        assert engine.profile({"x": x}, runs=1, as_dict=True)["arena_bytes"] == x.nbytes  # y alone lies there


def dense_layers(first: str = "encoder.dense") -> str:
    model = make_model(DENSE, w=np.ones((16, 8), np.float32), b=np.ones(8, np.float32))
    for node, name in zip(model.graph.node, (first, "bias", "relu", "head"), strict=True):
        node.name = name
    Path("model.onnx").write_bytes(model.SerializeToString())
    return "model.onnx"


def test_layers_have_their_own_names_and_their_figures_add_up():
    result = report("bench", dense_layers(), "--shape", "x=5x16", "--runs", "20", "--profile")
    profile = result["profile"]
    assert [(n["name"], n["operation"], n["shape"], n["flops"]) for n in profile["nodes"]] == [
        ("encoder.dense", "matmul + bias + relu", "[5, 8]", 2 * 5 * 16 * 8),
        ("head", "softmax", "[5, 8]", 0),
    ]
    dense = profile["nodes"][0]
    assert dense["gflops"] == pytest.approx(dense["flops"] / dense["ms"] / 1e6)
    assert dense["share"] == pytest.approx(dense["ms"] / sum(node["ms"] for node in profile["nodes"]))
    latencies = [result[f"{name}_ms"] for name in ("min", "median", "p90", "p95", "p99", "max")]
    assert latencies == sorted(latencies)
    assert result["p99_ms"] == result["max_ms"]  # the nearest rank among 20
    assert "encoder.dense (matmul + bias + relu)\n" in command("bench", "model.onnx", "--runs", "1", "--profile")


@pytest.mark.parametrize(("runs", "traced"), [(3, 3), (50, 10)])
def test_the_trace_has_each_call_within_its_run(runs, traced):
    command("bench", dense_layers(HOSTILE), "--runs", runs, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text("ascii"))["traceEvents"]
    wholes, calls = ([event for event in events if event.get("cat") == kind] for kind in ("run", "layer"))
    assert [event["name"] for event in wholes] == [f"run {i + 1}" for i in range(traced)]
    assert [event["name"] for event in calls] == [HOSTILE, "head"] * traced
    for i, call in enumerate(calls):
        whole = wholes[i // 2]
        assert call["ph"] == "X"
        assert whole["ts"] <= call["ts"] <= call["ts"] + call["dur"] <= whole["ts"] + whole["dur"]


class Page(HTMLParser):
    """Each element as its tag, its attributes and the text that follows its start."""

    def __init__(self, path: str):
        super().__init__()
        self.elements = []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, "text": "", **dict(attrs)})

    def handle_data(self, data):
        if self.elements:
            self.elements[-1]["text"] += data.strip()

    def all(self, tag: str) -> list[dict]:
        return [element for element in self.elements if element["tag"] == tag]


def test_the_page_stands_alone_and_names_stay_text():
    command("bench", dense_layers(), "--runs", "1", "--html", "plain.html")
    profile = report("bench", dense_layers(HOSTILE), "--runs", "1", "--html", "page.html")["profile"]
    page = Page("page.html")
    structure = [[(element["tag"], *element) for element in each.elements] for each in (page, Page("plain.html"))]
    assert structure[0] == structure[1]
    assert not any("src" in element or "href" in element for element in page.elements)
    shown = HOSTILE.replace("\x1b", r"\x1b").replace("\u202e", r"\xe2\x80\xae")
    assert [title["text"] for title in page.all("title")] == ["Stretto profile", "x", shown, "head", "y"]
    assert [cell["text"] for cell in page.all("td") if cell.get("class") == "text"][::2] == [shown, "head"]

    times = [node["ms"] for node in profile["nodes"]]
    heats = [float(box["style"].removeprefix("--heat:")) for box in page.all("g") if "style" in box]
    assert heats == pytest.approx([time / max(times) for time in times], abs=1e-3)


def test_the_page_draws_branches_and_loops_without_overlap():
    graph = """(float[4] x) => (float[4] y) {
        a = Softmax(x)  b = LogSoftmax(x)  c = CumSum(x, zero)
        d = Loop(three, , a) <body = body (int64 i, bool on, float[4] v) => (bool more, float[4] w) {
            more = Identity(on)
            w = Softmax(v)
        }>
        y = Concat <axis = 0> (b, c, d, x)
    }"""
    model = save_model(graph, zero=np.array(0), three=np.array(3))
    nodes = report("bench", model, "--runs", "2", "--html", "page.html")["profile"]["nodes"]
    assert {node["name"]: node["calls"] for node in nodes} == {"a": 1, "b": 1, "c": 1, "w": 3, "y": 1}
    page = Page("page.html")
    names = [title["text"] for title in page.all("title")[1:]]
    places = [tuple(map(int, re.findall(r"-?\d+", box["transform"]))) for box in page.all("g")]
    assert sorted(names) == [*"abcdwxyy"]
    downwards = [places[names.index(name)][1] for name in "xawdy"]
    assert downwards == sorted(set(downwards))
    width = int(page.all("rect")[0]["width"])
    assert all(a[1] != b[1] or abs(a[0] - b[0]) > width for a, b in itertools.combinations(places, 2))


def test_a_page_that_cannot_be_written_is_a_failure():
    assert "absent/page.html" in command("bench", dense_layers(), "--runs", "1", "--html", "absent/page.html", status=1)
