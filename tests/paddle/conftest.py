"""Keeps Paddle quiet. These tests run once with Paddle 2, for legacy programs, and once with Paddle 3, for JSON."""

import os

import pytest

os.environ.setdefault("GLOG_minloglevel", "2")

pytest.register_assert_rewrite("paddle_support")
