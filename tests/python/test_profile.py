"""The profile: its figures, its trace and its page."""

import numpy as np

import stretto
from support import model_bytes

SOFTMAXES = "(float[n, 16] x) => (float[n, 16] z) { y = Softmax <axis = 0> (x)  z = Softmax <axis = 1> (y) }"


def test_the_arena_is_that_of_the_profiled_shapes():
    engine = stretto.load(model_bytes(SOFTMAXES), backend="reference")
    for rows in (1000, 10):
        x = np.ones((rows, 16), np.float32)
        assert engine.profile({"x": x}, runs=1, as_dict=True)["arena_bytes"] == x.nbytes  # y alone lies there
