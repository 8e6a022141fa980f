"""The passes and the kernels change no result, on a minute's worth of random graphs."""

import onnx
import pytest

import stretto
from differential.trial import Recipe, check, on_backend

SEEDS_IN_A_TEST = 1000


@pytest.mark.parametrize("first", range(0, 10_000, SEEDS_IN_A_TEST))
def test_cpu_agrees_with_the_unoptimised_reference(first):
    for seed in range(first, first + SEEDS_IN_A_TEST):
        assert (failure := check(seed, on_backend("cpu", threads=1 + seed % 2))) is None, failure


@pytest.mark.parametrize("seed", range(4))
def test_opencl_agrees_with_the_unoptimised_reference(seed):
    assert (failure := check(seed, on_backend("opencl"))) is None, failure


def test_the_graphs_are_valid_and_meet_the_fusions():
    used = set()
    for seed in range(300):
        model, _ = Recipe.of(seed).build()
        onnx.checker.check_model(model, full_check=True)
        used.update(stretto.load(model.SerializeToString()).summary(as_dict=True)["rewrites"])
    fusions = ("silu", "gelu", "gelu-tanh", "hard-swish", "softmax", "layer-norm", "attention", "residual", "chains")
    assert {"sink-transposes", "fold-padding", "split-projection", *(f"fuse-{name}" for name in fusions)} <= used


def test_a_failure_shrinks_and_names_its_seed():
    def with_wrong_tanh(content):
        model = onnx.load_from_string(content)
        for node in model.graph.node:
            node.op_type = node.op_type.replace("Tanh", "Sin")
        return on_backend("cpu")(model.SerializeToString())

    seed, failure = next((seed, failure) for seed in range(100) if (failure := check(seed, with_wrong_tanh)))
    assert failure.startswith(f"seed {seed}, shrunk to")
    assert "Tanh" in failure
    assert failure.count("\n   value") < len(Recipe.of(seed).build()[0].graph.node)
