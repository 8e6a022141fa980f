"""Keeps TensorFlow quiet, and on the processor."""

import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")

pytest.register_assert_rewrite("tf_support")
