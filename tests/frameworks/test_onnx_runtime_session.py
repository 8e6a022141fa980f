"""The drop-in for ONNX Runtime answers each call as ONNX Runtime does."""

import importlib
import queue
import warnings
from dataclasses import fields

import numpy as np
import pytest

from bench.suite import corpus_path
from stretto.compat import onnxruntime as drop_in
from support import make_model

real = importlib.import_module("onnxruntime")  # only now that bench has switched its telemetry off

FEEDS = {"a": np.arange(12, dtype=np.float32).reshape(2, 3, 2), "count": np.array(3), "flags": np.array([True])}


def described_model() -> bytes:
    model = make_model(
        """(float[n, ?, 2] a, int64 count, float[2] w, bool[1] flags)
           => (float[n, ?, 2] sum, float[?, ?] flat, int64 same, double[rows, columns] wide, bool[?] inverse) {
               sum = Add(a, w)
               flat = Flatten(a)
               same = Identity(count)
               wide = Cast<to = 11>(flat)
               inverse = Not(flags)
           }""",
        w=np.float32([1, 2]),
    )
    model.producer_name, model.producer_version, model.model_version = "a tool", "1.2", 3
    model.domain, model.doc_string, model.graph.doc_string = "example", "The model.", "The graph."
    for key, value in {"format": "the author's own", "café": "au\nlait"}.items():
        model.metadata_props.add(key=key, value=value)
    return model.SerializeToString()


def description(session) -> tuple:
    ports = [[(x.name, x.type, x.shape) for x in side] for side in (session.get_inputs(), session.get_outputs())]
    return ports, [getattr(session.get_modelmeta(), each.name) for each in fields(drop_in.ModelMetadata)]


@pytest.fixture(scope="module")
def sessions():
    return [module.InferenceSession(described_model()) for module in (drop_in, real)]


def assert_same_lists(ours, theirs) -> None:
    assert type(ours) is type(theirs)
    for own, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(own, expected, strict=True)


def test_description(sessions):
    ours, theirs = sessions
    assert description(ours) == description(theirs)
    assert (ours.get_providers(), ours.get_provider_options()) == (
        theirs.get_providers(),
        theirs.get_provider_options(),
    )


@pytest.mark.parametrize("names", [None, [], ["same", "sum"], ("flat",), ["same", "same"]])
def test_choice_of_outputs(sessions, names):
    assert_same_lists(*(session.run(names, FEEDS) for session in sessions))


def test_lists_as_inputs(sessions):
    assert_same_lists(*(session.run(None, FEEDS | {"a": [[[1, 2]]]}) for session in sessions))


def test_run_async(sessions):
    options, answers = real.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2  # ONNX Runtime needs a worker for this
    both = [sessions[0], real.InferenceSession(described_model(), options)]
    for session in both:
        session.run_async(["sum"], FEEDS, lambda *answer: answers.put(answer), "mine")
    first, second = answers.get(timeout=60), answers.get(timeout=60)
    assert_same_lists(first[0], second[0])
    assert first[1:] == second[1:] == ("mine", "")


@pytest.mark.parametrize(
    ("names", "feeds", "error", "cause"),
    [
        (None, {"a": FEEDS["a"]}, ValueError, "count"),
        ("sum", FEEDS, TypeError, "sum"),
        (["other"], FEEDS, Exception, "other"),
        (None, FEEDS | {"other": FEEDS["a"]}, Exception, "other"),
        (None, FEEDS | {"a": np.float64(FEEDS["a"])}, Exception, "float"),
        (None, FEEDS | {"a": FEEDS["a"][..., :1]}, Exception, "2"),
    ],
)
def test_both_refuse(sessions, names, feeds, error, cause):
    for session in sessions:
        with pytest.raises(error, match=cause):
            session.run(names, feeds)


def test_free_dimension_override():
    def describe(module):
        options = module.SessionOptions()
        options.add_free_dimension_override_by_name("n", 4)
        session = module.InferenceSession(described_model(), options)
        return [x.shape for x in session.get_inputs() + session.get_outputs()[:2]]

    assert describe(drop_in) == describe(real)


def test_missing_provider_is_passed_over():
    for module in (drop_in, real):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            session = module.InferenceSession(described_model(), providers=[("CoreMLExecutionProvider", {})])
        assert "CoreMLExecutionProvider" in str(caught[0].message)
        assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_defaults(name):
    ours, theirs = getattr(drop_in, name)(), getattr(real, name)()
    settings = [key for key in dir(theirs) if not key.startswith("_") and not callable(getattr(theirs, key))]
    for key in settings:
        own = getattr(ours, key)
        assert own == type(own)(getattr(theirs, key) if isinstance(own, str) else int(getattr(theirs, key))), key


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enumerations(name):
    assert getattr(drop_in, name).__members__ == {k: int(v) for k, v in getattr(real, name).__members__.items()}


def test_onnx_runtimes_own_options_serve():
    options = real.SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = 3, real.GraphOptimizationLevel.ORT_DISABLE_ALL
    summary = drop_in.InferenceSession(described_model(), options).engine.summary(as_dict=True)
    assert (summary["threads"], summary["rewrites"]) == (3, {})


@pytest.mark.parametrize("case", ["silero-vad", "ultraface", "yunet"])
def test_corpus_is_described_alike(case):
    """tests/python/test_corpus.py checks these models' results."""
    folder = corpus_path(f"onnx/{case}") or pytest.skip("STRETTO_CORPUS does not name the corpus folder")
    (path,) = folder.glob("*.onnx")
    ours, theirs = drop_in.InferenceSession(path), real.InferenceSession(path)
    assert description(ours) == description(theirs)
