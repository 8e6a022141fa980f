"""Makes TorchScript files, and flattens PyTorch's results as Stretto does."""

import io
import warnings

import numpy as np
import torch

# The newest PyTorch no longer has these under their public names.
from torch.jit._freeze import freeze, optimize_for_inference
from torch.jit._script import interface, script
from torch.jit._serialization import load
from torch.jit._trace import trace

import stretto
from bench.suite import relative_error

__all__ = [
    "assert_agrees",
    "both",
    "flatten",
    "freeze",
    "interface",
    "load",
    "optimize_for_inference",
    "saved",
    "script",
    "scripted",
    "trace",
]

TOLERANCE = 1e-4


def saved(module, **options) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.jit._serialization.save(module, file, **options)
    return file.getvalue()


def both(compiled, **options):
    """Stretto's engine and PyTorch's module, each loaded from the same file."""
    content = saved(compiled)
    return stretto.load(content, **options), load(io.BytesIO(content))


def scripted(model, **options):
    return both(script(model.eval() if isinstance(model, torch.nn.Module) else model), **options)


def flatten(value) -> list[np.ndarray]:
    """Depth first, without the Nones. A list of numbers is one vector."""
    if value is None:
        return []
    if isinstance(value, torch.Tensor):
        return [value.detach().numpy().copy()]
    if isinstance(value, dict):
        return flatten(tuple(value.values()))
    if isinstance(value, tuple) or (isinstance(value, list) and not any(isinstance(x, int | float) for x in value)):
        return [array for item in value for array in flatten(item)]
    return [np.asarray(value)]


def assert_agrees(engine, model, *arguments) -> list[np.ndarray]:
    """Runs both once, and returns PyTorch's results."""
    feeds = dict(zip((port.name for port in engine.inputs), flatten(arguments), strict=True))
    with torch.no_grad():
        expected = flatten(model(*arguments))
    for ours, theirs in zip(engine.run(feeds).values(), expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert relative_error(ours, theirs) <= TOLERANCE
    return expected
