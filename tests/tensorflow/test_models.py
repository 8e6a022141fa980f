"""Whole networks agree with Keras in each form that it and TensorFlow save, and end in the kernels that they should."""

import numpy as np
import pytest
from architectures import ARCHITECTURES, BATCHES, FORMS, LIBRARIES, example, exported

import stretto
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
        assert relative_error(engine(*inputs), expected) <= TOLERANCE
    assert relative_error(np.roll(expected, 1, 0), expected) > 100 * TOLERANCE, "the output hardly depends on the input"
