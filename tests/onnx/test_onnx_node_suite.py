"""ONNX's own tests of single nodes and small models, on every back end, with the tolerances that they come with."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import stretto
from stretto import onnx_backend

# The tests that Stretto must refuse, and the words with which it does.
REFUSED = {
    "random": (r"bernoulli|training_dropout(_default)?(_mask)?$", "Bernoulli|RandomUniformLike|random"),
    "training": (r"adagrad|adam|momentum|gradient_of", "ai.onnx.preview.training::"),
    "classical machine learning": (r"ai_onnx_ml", "ai.onnx.ml::"),
    "image decoding": (r"image_decoder", "ImageDecoder"),
    "text": (r"tfidf|string|strnorm|regex", "String|Regex|TfIdf|type string"),
    "8-bit floats and types under 8 bits": (
        r"(?i)float[48]|int[24](?!\d)|e4m3|e5m2|e8m0",
        "type (float[48]|u?int[24])",
    ),
    "sequences and optionals as a model's inputs or outputs": (
        r"sequence_(insert|map)|split_to_sequence|identity_(sequence|opt)|(if|loop\d+)_(seq|opt)"
        r"|optional_(get_element_(optional|sequence)|has_element_(empty_)?optional|has_element_tensor)",
        "must be tensors",
    ),
    "tests that ONNX 1.24 answers differently": (
        r"maxunpool_export_with_output_shape|resize_downsample_scales_\w+_align_corners",
        "ambiguous",
    ),
}

# Where the exact answer is 0, these expect the 1.9e-7 that a float32 FFT leaves, to within 1e-7.
ROUNDING_NOISE = {"test_dft_inverse", "test_dft_inverse_opset19"}

CASES = {case.name: case for kind in ("node", "simple") for case in load_model_tests(kind=kind)}


def read_arrays(folder: Path, role: str) -> list[np.ndarray]:
    count = len(list(folder.glob(f"{role}_*.pb")))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{i}.pb")) for i in range(count)]


def run_case(name: str, backend: str) -> None:
    case = CASES[name]
    model = onnx_backend.prepare(onnx.load(Path(case.model_dir, "model.onnx")), backend=backend)
    for folder in Path(case.model_dir).glob("test_data_set_*"):
        actual = model.run(read_arrays(folder, "input"))
        Runner.assert_similar_outputs(read_arrays(folder, "output"), actual, case.rtol, case.atol)


def refusal(name: str) -> str | None:
    return next((reason for reason, (names, _) in REFUSED.items() if re.search(names, name)), None)


@pytest.mark.parametrize("backend", stretto.backends())
@pytest.mark.parametrize("name", sorted(name for name in CASES if not refusal(name)))
def test_case(name, backend, request):
    if name in ROUNDING_NOISE:
        request.applymarker(pytest.mark.xfail(reason="expects rounding noise", raises=AssertionError, strict=True))
    run_case(name, backend)


@pytest.mark.parametrize("name", sorted(filter(refusal, CASES)))
def test_refusal(name):
    with pytest.raises(stretto.UnsupportedError, match=REFUSED[refusal(name)][1]):
        run_case(name, "reference")


def test_the_backend_interface():
    model = onnx.load(Path(CASES["test_neg_example"].model_dir, "model.onnx"))
    x = np.float32([1, -2])
    assert onnx_backend.run_model(model, x)["y"].tolist() == [-1, 2]
    assert onnx_backend.prepare(model, "CPU:0").run({"x": x})[0].tolist() == [-1, 2]
    assert onnx_backend.is_compatible(model)
    assert not onnx_backend.is_compatible(onnx.load(Path(CASES["test_bernoulli"].model_dir, "model.onnx")))
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("TPU")
