"""Keeps TensorFlow quiet, and on the processor."""

import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
# On some processors TensorFlow would take oneDNN's kernels, which refuse shapes that its own accept.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

pytest.register_assert_rewrite("tf_support")
