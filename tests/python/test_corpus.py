"""Models that other people trained agree with the outputs that their own frameworks computed."""

import functools
import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import paddle_corpus
import stretto
from bench import paddle_models
from bench.suite import relative_error
from support import report, run_outputs

FORMATS = ["onnx", "torchscript", "graphdef", "savedmodel", "h5", "keras"]
CORPUS = Path(os.environ.get("STRETTO_CORPUS", "")).resolve()
CASES = [f"{folder}/{case.parent.name}" for folder in FORMATS for case in sorted(CORPUS.glob(f"{folder}/*/case.json"))]

# Stored outputs that are themselves further than the tolerance from the right answer. These are compared with ONNX's
# reference implementation instead, at the same tolerance.
# YuNet's obj_32 is a sigmoid that never exceeds 4.7e-4, and ONNX Runtime's is 7e-8 off: 1.4e-4 of that. ONNX Runtime
# itself is 1.9e-4 from the stored values once its layout optimisations are switched off.
INEXACT_OUTPUTS = {"yunet": [5]}

every_case = pytest.mark.parametrize("name", CASES or ["absent"])


def positional_arrays(path: Path) -> list[np.ndarray]:
    with np.load(path) as arrays:
        return [arrays[f"arr_{i}"] for i in range(len(arrays))]


def flags(inputs=(), outputs=(), signature=None) -> list[str]:
    """The command's form of a case's options."""
    cuts = [f"--cut-input={name}" for name in inputs] + [f"--cut-output={name}" for name in outputs]
    return [*cuts, f"--signature={signature}"] if signature else cuts


@functools.cache
def outputs_by_the_specification(model: Path) -> list[np.ndarray]:
    evaluator = ReferenceEvaluator(onnx.load(model))
    inputs = positional_arrays(model.parent / "inputs.npz")
    return evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True)))


def assert_agrees(outputs, folder: Path, case: dict) -> None:
    tolerance = case.get("tolerance", 1e-4)
    expected = positional_arrays(folder / "expected.npz")
    for index in INEXACT_OUTPUTS.get(folder.name, []):
        exact = outputs_by_the_specification(folder / case["model"])[index]
        assert relative_error(expected[index], exact) > tolerance, "the stored output is right now: use it"
        expected[index] = exact
    for actual, wanted in zip(outputs, expected, strict=True):
        assert actual.dtype == wanted.dtype
        assert relative_error(actual, wanted) <= tolerance


@every_case
@pytest.mark.parametrize("backend", stretto.backends())
def test_case_agrees(corpus, name, backend):
    case = json.loads((corpus / name / "case.json").read_text())
    engine = stretto.load(corpus / name / case["model"], backend=backend, **case.get("options", {}))
    inputs = zip(engine.inputs, positional_arrays(corpus / name / "inputs.npz"), strict=True)
    assert_agrees(engine.run({port.name: array for port, array in inputs}).values(), corpus / name, case)


@every_case
@pytest.mark.usefixtures("workspace")
def test_cli_case_agrees(corpus, name):
    case = json.loads((corpus / name / "case.json").read_text())
    outputs = run_outputs(
        corpus / name / case["model"], corpus / name / "inputs.npz", *flags(**case.get("options", {}))
    )
    assert_agrees(outputs.values(), corpus / name, case)


def test_cli_finds_the_astronauts_face(corpus):
    model, photo = corpus / "onnx/ultraface/version-RFB-320.onnx", corpus / "photos/astronaut.png"
    scores = report("run", model, photo, "--mean", "127", "--std", "128")["outputs"][0]
    _background, face = scores["peaks"]
    assert face["value"] > 0.999
    # From ONNX Runtime, on the picture as Pillow resizes it.
    assert face["beside"]["boxes"] == pytest.approx([0.3508, 0.1201, 0.5233, 0.3395], abs=0.005)


@pytest.mark.parametrize("name", paddle_models.MODELS)
def test_paddle_case_agrees_with_the_reference(corpus, tmp_path, name):
    """No outputs are stored for these. `make test-paddle` compares them with Paddle."""
    program, params = paddle_corpus.files(name, corpus / "paddle" / name, tmp_path)
    image = paddle_models.MODELS[name].image(corpus / "photos/astronaut.png", paddle_corpus.SIZES[name][0])
    engines = {backend: stretto.load(program, params=params, backend=backend) for backend in stretto.backends()}
    outputs = {backend: engine.run({engine.inputs[0].name: image}).values() for backend, engine in engines.items()}
    expected = outputs.pop("reference")
    for backend, own in outputs.items():
        for actual, wanted in zip(own, expected, strict=True):
            assert relative_error(actual, wanted) <= 1e-4, backend


def test_pyramidbox_finds_the_astronauts_face(corpus):
    image = paddle_models.MODELS["pyramidbox-lite"].image(corpus / "photos/astronaut.png", (512, 512))
    paddle_corpus.assert_finds_the_face(stretto.load(corpus / "paddle/pyramidbox-lite")(image)[0])
