"""Keeps Paddle quiet. These tests run once with Paddle 2, for legacy programs, and once with Paddle 3, for JSON."""

import os

import numpy as np
import pytest

os.environ.setdefault("GLOG_minloglevel", "2")

pytest.register_assert_rewrite("paddle_support")


@pytest.fixture(autouse=True)
def reseed():
    """Gives a test the same numbers whichever tests came before it."""
    from paddle_support import random

    random.bit_generator.state = np.random.PCG64(0).state
