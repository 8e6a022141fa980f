"""Whole networks agree with Keras in each form that it and TensorFlow save, and end in the kernels that they should."""

import re

import numpy as np
import pytest

import stretto
from architectures import ARCHITECTURES, BATCHES, FORMS, LIBRARIES, example, exported
from bench.suite import relative_error

TOLERANCE = 1e-4


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_agrees_with_keras(name, library, form):
    folder = exported(library, name)
    engine = stretto.load(folder / form)
    for batch in BATCHES:
        inputs, expected = example(folder, batch)
        # Freezing shuffles the inputs.
        (output,) = engine.run(dict(zip(sorted(port.name for port in engine.inputs), inputs, strict=True))).values()
        assert relative_error(output, expected) <= TOLERANCE
    assert relative_error(np.roll(expected, 1, 0), expected) > 100 * TOLERANCE, "the output hardly depends on the input"


# What does the work when the same network comes from ONNX.
KERNELS = {
    "resnet50": {"conv": 53, "pool": 1, "reduce": 1, "matmul": 1},
    "mobilenet_v2": {"conv": 52, "reduce": 1, "matmul": 1},
    "bert": {"matmul": 18, "attention": 3, "layer_norm": 7},
    "bilstm": {"recurrent": 2},
}
# Heads, embeddings, masks and the order of axes may differ. None of this grows with the depth.
MOST_OTHERS = {"resnet50": 2, "mobilenet_v2": 1, "bert": 8, "bilstm": 2}


@pytest.mark.parametrize("form", ["model.keras", "model.h5"])
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", KERNELS)
def test_keras_files_end_in_the_kernels_of_onnx(name, library, form):
    summary = stretto.load(exported(library, name) / form).summary()
    assert "Operators on reference" not in summary
    listing = summary.partition("Operators on cpu")[2].partition("Rewrites")[0]
    counts = {kernel: int(count) for count, kernel in re.findall(r"(\d+) +(\w+)", listing)}
    assert {kernel: counts.pop(kernel, 0) for kernel in KERNELS[name]} == KERNELS[name]
    assert sum(counts.values()) <= MOST_OTHERS[name], counts
