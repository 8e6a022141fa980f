"""A model runs as the same kernels whether it comes from ONNX, TorchScript or torch.export."""

import functools
import io

import pytest
import torch
from torch.jit._serialization import save
from torch.jit._trace import trace

import stretto
from bench.export import build, ensure_exported
from bench.suite import SUITE

pytestmark = pytest.mark.filterwarnings("ignore")

built = functools.cache(build)


def saved(name: str, form: str) -> bytes:
    free_axes = dict(enumerate(SUITE[name].free_axes))
    example = tuple(torch.from_numpy(array) for array in SUITE[name].feeds().values())
    file = io.BytesIO()
    with torch.no_grad():
        if form == "traced":
            save(trace(built(name), example, check_trace=False), file)
        else:
            # torch.export takes a size of 1 for a constant.
            example = tuple(torch.cat([tensor, tensor]) for tensor in example) if free_axes else example
            free = [dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC)] * len(example)
            program = torch.export.export(built(name), example, dynamic_shapes=free)
            torch.export.save(program.run_decompositions() if form == "decomposed" else program, file)
    return file.getvalue()


def kernels(model, name: str) -> dict:
    """How many nodes there are of each kind."""
    engine = stretto.load(model, threads=1)
    feeds = dict(zip((port.name for port in engine.inputs), SUITE[name].feeds().values(), strict=True))
    engine.run(feeds)
    counts = engine.summary(as_dict=True)["operators"]
    # Positions are counted once, with the plan. TorchScript cannot say that two inputs share a size, so it has more.
    counts["cpu"].pop("iota", None)
    return counts


@pytest.mark.parametrize("form", ["traced", "exported", "decomposed"])
@pytest.mark.parametrize("name", ["resnet50", "bert_base"])
def test_same_kernels_as_onnx(name, form):
    assert kernels(saved(name, form), name) == kernels(ensure_exported(name), name)
